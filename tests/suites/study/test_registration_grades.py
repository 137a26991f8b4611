from types import SimpleNamespace

import numpy as np
import pytest

import overread
from overread.core.episode import CallStep, Episode, Shown
from overread.imaging.geometry import Grid, lattice
from overread.imaging.operations.registration import Transform
from overread.imaging.volume import Mask
from overread.suites.study.operations.workbench import MadeTransform
from overread.suites.study.registration_grades import graded_transforms
from overread.suites.study.types import StoredGrid, StudyCase, StudySeries
from tests.support.studies import import_studies, write_nifti

GRID = Grid((50, 50, 50), np.diag([2.0, 2, 2, 1]))
LESION = Mask(np.ones((2, 2, 2), bool), GRID.cropped((slice(10, 12),) * 3))


def shifted(r):
    matrix = np.eye(4)
    matrix[0, 3] = r
    return matrix


def grade(folder, last, *, fixed="now", truth=None, space=1, prior=False, earlier=0):
    moving, geometry = "then" if fixed == "now" else "now", StoredGrid.of(GRID)
    series = (
        StudySeries(name="now", file="a", space=0, geometry=geometry),
        StudySeries(name="then", file="b", space=space, geometry=geometry, prior=prior),
    )
    item = SimpleNamespace(
        case=StudyCase.model_construct(series=series, evidence_series="now"),
        reference=SimpleNamespace(true_transforms={} if truth is None else {"then": shifted(truth).tolist()}),
    )
    last = last if isinstance(last, Transform) else Transform(shifted(last))
    (folder / "t").write_bytes(last.to_bytes())
    landed = Transform(shifted(earlier)).to_moving(last.to_moving(lattice(GRID, 4))).tolist()
    made = MadeTransform(
        layer="t", method="rigid", fixed=fixed, moving=moving, base=fixed, origin=moving, landmarks_ras=landed
    )
    result = Shown.model_construct(text="", facts=made.as_facts(), artefacts={"t": "t"})
    episode = Episode(
        assignment="s", ending="no_answer", steps=(CallStep(turn=1, tool="register", arguments={}, result=result),)
    )
    [(_, found)] = graded_transforms(episode, item, LESION, SimpleNamespace(path=folder.joinpath))
    return found.grade, found.error_mm


@pytest.mark.parametrize(
    ("last", "given", "expected"),
    [
        (11, {"truth": 10}, ("right", 1)),
        (-11, {"truth": 10, "fixed": "then"}, ("right", 1)),
        (-10, {"truth": 10}, ("rough", 20)),
        (4, {"truth": 10, "earlier": 6}, ("right", 0)),
        (
            Transform(np.eye(4), np.ones((3, 50, 50, 50)) * [[[[10]]], [[[0]]], [[[3]]]], GRID),
            {"truth": 10},
            ("right", 3),
        ),
        (40, {"space": 0}, ("wrong", 40)),
        (40, {"space": 0, "prior": True}, ("not known", None)),
        (40, {}, ("not known", None)),
        (-40, {}, ("probably wrong", None)),
        (40, {"fixed": "then"}, ("probably wrong", None)),
    ],
)
def test_a_transform_is_graded_by_what_is_known(tmp_path, last, given, expected):
    assert grade(tmp_path, last, **given) == expected


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr("overread.suites.study.operations.workbench.isolated", lambda work, seconds: work())


def test_milestones_name_a_wrong_registration_even_if_the_answer_passed(tmp_path, in_process):
    for seed, name in enumerate("ab"):
        write_nifti(
            tmp_path / f"{name}.nii.gz",
            np.random.default_rng(seed).normal(size=(16,) * 3).astype("f4"),
            np.diag([5, 5, 5, 1]),
        )
    bench = import_studies(
        tmp_path, [{"id": "s", "label": "cyst", "a": "a.nii.gz", "b": "b.nii.gz"}], options=["cyst", "tumour"]
    )

    def agent(environment):
        def register(**points):
            return environment.call(
                "register", fixed="a", moving="b", **{f"{k}_points_ras_mm": v for k, v in points.items()}
            )

        assert "No transform was made" in register().text
        assert "Give each landmark in both" in register(fixed=[[9, 9, 9]]).text
        assert "lies outside b" in register(fixed=[[9, 9, 9]], moving=[[900, 9, 9]]).text
        assert "your points alone" in register(fixed=[[9, 9, 9]], moving=[[39, 9, 9]]).text
        environment.call("resample", transform="transform1")
        environment.call("fuse", series="a")
        environment.submit("cyst")

    table = overread.run(bench, agent=agent, out=tmp_path / "run", options={"track": "B"}).analyses["milestones"]
    assert table.columns[-4:] == ("outcome", "grade", "error (mm)", "answer passed")
    assert table.rows[0][-4:] == ("wrong registration", "wrong", 30, "yes")
