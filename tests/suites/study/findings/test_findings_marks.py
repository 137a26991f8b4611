import numpy as np
import pytest

import overread
from overread.agents.mcp_server import AgentSession
from overread.core.artefacts import Artefacts
from overread.core.benchmark import Benchmark
from overread.core.image_limits import ImageLimits
from overread.runner.episodes import EpisodeHost
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from tests.support.benchmarks import episodes_of
from tests.support.studies import (
    IN_LARGE,
    IN_SMALL,
    SMALL,
    drive,
    findings_benchmark,
    findings_slides,
    import_studies,
    lesions,
    one_study,
    write_nifti,
)

GREEN, BLUE = (0, 230, 0), (70, 90, 255)
# The volume spans 80 mm, with the patient's right and front at the frame's left and top: (40 + 27) / 80.
ON_SMALL = {"x": 837.5, "y": 837.5}
ACROSS_SMALL = {"x1": 800, "y1": 837.5, "x2": 875, "y2": 837.5}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return findings_benchmark(tmp_path_factory.mktemp("marks"), {"t": (SMALL,)})


def drawn(shown, colour=GREEN):
    """The x and y of each pixel of this colour."""
    return np.argwhere((np.asarray(shown.frames[0].image) == colour).all(axis=-1))[:, ::-1]


def played(bench, agent, limits=None, **options):
    """The values that an agent scores on the first case."""
    plan = Plan(Benchmark(bench), {"image_size": 128} | options)
    plan.image_limits, planned = limits, plan.episodes[0]
    referee = plan.referee(planned, overread.Budget())
    agent(overread.Environment(referee, planned.assignment.id))
    episode, artefacts = referee.episode(planned.assignment.id, 0), Artefacts(bench.parent / "none", lambda _: None)
    return plan.suite.score(episode, plan.items_of(planned), plan.benchmark.files, None, artefacts)[0].values


def test_marks_are_placed_changed_and_removed(bench):
    def agent(environment):
        environment.call("jump", point_ras_mm=IN_SMALL)
        first = environment.call("mark", **ON_SMALL, confidence=0.5)
        assert not first.frames and first.facts == {"findings": [{"point_ras_mm": list(IN_SMALL), "confidence": 0.5}]}
        environment.call("mark", point_ras_mm=IN_LARGE)
        changed = environment.call("mark", number=1, diameter_mm=7)
        assert changed.data["marks"][0] == {"number": 1, **first.facts["findings"][0], "diameter_mm": 7}
        assert environment.call("unmark", number=1).facts == {"findings": [{"point_ras_mm": list(IN_LARGE)}]}
        assert "Marks that stand: 2-3 (2 of at most 50)" in environment.call("mark", point_ras_mm=IN_SMALL).text
        bad = [{}, {"x": 5}, {"number": 1}, {"point_ras_mm": [41, 0, 0]}, {**ON_SMALL, "point_ras_mm": IN_SMALL}]
        assert {environment.call("mark", **arguments).error for arguments in bad} == {"tool_error"}
        results = [environment.call("mark", point_ras_mm=[0, 0, 0]) for _ in range(49)]
        assert not results[-2].error and "allows 50 marks" in results[-1].text
        assert not environment.call("mark", number=2, point_ras_mm=IN_SMALL).error

    drive(bench, agent, image_size=128)


def test_a_mark_on_another_image_is_refused(tmp_path):
    write_nifti(tmp_path / "ct.nii", 20 + 200 * lesions(SMALL).astype(np.int16))
    write_nifti(tmp_path / "mr.nii", np.arange(8**3, dtype=np.int16).reshape(8, 8, 8), np.diag([3.0, 3, 3, 1]))
    write_nifti(tmp_path / "mask.nii", lesions(SMALL))
    row = {"id": "s", "label": "tumour", "CT": "ct.nii", "MR": "mr.nii", "mask": "mask.nii", "mask_series": "CT"}

    def agent(environment):
        assert len({series["space"] for series in environment.brief.data["series"]}) == 2
        environment.call("select_series", series="MR")
        assert "Show CT with select_series" in environment.call("mark", x=500, y=500).text
        assert "not the coordinates of MR" in environment.call("mark", point_ras_mm=[12, 12, 12]).text
        assert not len(drawn(environment.call("jump", point_ras_mm=[12, 12, 12])))

    drive(import_studies(tmp_path, [row], ask="findings"), agent, image_size=128)


def test_a_ring_is_drawn_on_the_slices_that_hold_the_mark_and_leaves_3_mm_clear(bench):
    def agent(environment):
        environment.call("mark", point_ras_mm=IN_SMALL)
        ring = drawn(environment.call("jump", point_ras_mm=IN_SMALL))
        nearest = np.linalg.norm(ring + 0.5 - 0.8375 * 256, axis=1).min() * 80 / 256
        assert 3 < nearest < 4.5
        assert len(drawn(environment.call("side_by_side", series="CT"))) == 2 * len(ring)
        assert len(drawn(environment.call("contact_sheet", start_mm=-20, end_mm=-14, slices=3)))
        assert not len(drawn(environment.call("scroll", slices=1)))
        environment.call("unmark", number=1)
        assert not len(drawn(environment.call("scroll", slices=-1)))

    drive(bench, agent, image_size=256)


def test_a_measurement_shows_its_line_only_where_that_is_asked_for_or_free(bench, tmp_path):
    def agent(environment):
        environment.call("jump", point_ras_mm=IN_SMALL)
        measured = environment.call("measure", **ACROSS_SMALL)
        later = environment.call("scroll", slices=0)
        return len(measured.frames), measured.facts, bool(len(drawn(later, BLUE)))

    line = {"series": "CT", "ends": [[-24, -27, -17], [-30, -27, -17]], "length_mm": pytest.approx(6)}
    assert drive(bench, agent, image_size=128) == (1, {"line": line}, True)
    ordinary = one_study(tmp_path)
    assert drive(ordinary, agent, image_size=128) == (0, {}, True)
    assert drive(ordinary, agent, image_size=128, viewer_version=1) == (0, {}, False)
    assert "mark" not in drive(ordinary, lambda environment: [tool.name for tool in environment.tools])


def grounded(bench, level, side, *calls):
    """The number of lesions that count as seen, after these calls in a window 400 wide."""

    def agent(environment):
        for tool, arguments in (("window", {"width": 400, "level": level}), *calls):
            assert not environment.call(tool, **arguments).error
        environment.submit("tumour")

    limits = side and ImageLimits(image_bytes=10**6, request_bytes=10**7, longest_side=side)
    return dict(played(bench, agent, limits, image_size=256)["grounded_recall"])["", "sum"]


MARK, JUMP = (("mark", {"point_ras_mm": IN_SMALL}), ("jump", {"point_ras_mm": IN_SMALL}))


@pytest.mark.parametrize("side", [None, 200, 100])
def test_drawings_neither_make_a_lesion_visible_nor_hide_it(bench, side):
    # The ring and the number of this mark cross the lesion.
    across = ("mark", {"point_ras_mm": (-23, -29, -17)}), MARK, JUMP, ("measure", ACROSS_SMALL)
    assert [grounded(bench, level, side, *across) for level in (5000, -5000)] == [0, 0]
    assert grounded(bench, 120, side, MARK, JUMP) == 1


def test_drawings_that_blend_into_a_red_overlay_are_no_contrast(tmp_path):
    write_nifti(tmp_path / "ct.nii", 20 + 200 * lesions(SMALL).astype(np.int16))
    write_nifti(tmp_path / "pet.nii", 5 + lesions(np.s_[:2, :2, :2]))
    write_nifti(tmp_path / "mask.nii", lesions(SMALL))
    row = {"id": "s", "label": "tumour", "CT": "ct.nii", "PET": "pet.nii", "mask": "mask.nii", "mask_series": "CT"}
    red = ("window", {"series": "PET", "width": 300, "level": 55}), ("fuse", {"series": "PET", "opacity": 1})
    rings = [("mark", {"point_ras_mm": (r, a, -17)}) for r, a in ((-31, -24), (-21, -21), (-32, -29), (-32, -26))]
    assert grounded(import_studies(tmp_path, [row], ask="findings"), 5000, 90, *red, *rings, MARK, JUMP) == 0


def test_marks_count_only_with_an_answer(bench):
    assert played(bench, lambda environment: environment.call("mark", point_ras_mm=IN_SMALL)) == played(bench, id)


def test_a_slide_is_marked_in_level_0_pixels(tmp_path):
    def agent(environment):
        assert '"findings": [{"point_px": [<x>, <y>], "diameter_mm"' in environment.brief.text
        assert environment.call("mark", x=32, y=64).facts == {"findings": [{"point_px": [128, 256]}]}
        assert "outside the image" in environment.call("mark", point_px=[513, 0]).text
        shown = environment.call("measure", x1=10, y1=10, x2=60, y2=10)
        assert shown.data["length_mm"] == 2 and len(drawn(shown, BLUE))
        assert 5 < np.linalg.norm(drawn(shown) - (32, 64), axis=1).min() < 8

    drive(findings_slides(tmp_path), agent, image_size=128, positions="pixels")


def test_an_mcp_client_is_offered_the_marks_and_has_turns_for_them(bench, tmp_path):
    plan = Plan(Benchmark(bench), {"image_size": 128})
    assert plan.suite.playing().default_turns == 220
    session = AgentSession(EpisodeHost(plan, RunFolder(tmp_path), overread.Budget()), lambda: None)
    schemas = {tool.name: tool.input_schema["properties"] for tool in session.tools}
    assert list(schemas["submit"]) == ["answer", "findings"] and list(schemas["unmark"]) == ["number"]
    assert session.call("next_case", {}).data["findings"] == {"min_diameter_mm": 3, "max_marks": 50}
    session.call("mark", {"point_ras_mm": IN_SMALL})
    assert not session.call("submit", {"answer": "tumour"}).error
    [episode] = episodes_of(tmp_path)
    assert episode["submission"] == {"answer": "tumour"}
    assert episode["steps"][0]["result"]["facts"] == {"findings": [{"point_ras_mm": list(IN_SMALL)}]}


def test_track_c_is_briefed_on_findings_without_the_tools(bench):
    text, tools = drive(bench, lambda environment: (environment.brief.text, environment.tools), track="C")
    assert "at most 50 findings" in text and "under 3 mm" in text
    assert not tools and "unmark" not in text and "key_slices" not in text


def test_a_point_is_asked_for_in_every_case_or_in_none(tmp_path):
    write_nifti(tmp_path / "ct.nii", lesions(SMALL))
    write_nifti(tmp_path / "mask.nii", lesions(SMALL))
    rows = [{"id": name, "label": name, "CT": "ct.nii"} for name in ("a", "b")]

    def asks(bench, **options):
        plan = Plan(Benchmark(bench), {"image_size": 128} | options)
        return {"point" in plan.suite.scene(each, plan.public).brief().text for each in plan.assignments}

    unmasked = import_studies(tmp_path, rows)
    assert (asks(unmasked), asks(unmasked, viewer_version=1)) == ({False}, {True})
    (tmp_path / "masked").mkdir()
    rows = [row | {"CT": "../ct.nii", "mask": mask} for row, mask in zip(rows, ("", "../mask.nii"), strict=True)]
    assert asks(import_studies(tmp_path / "masked", rows)) == {True}
