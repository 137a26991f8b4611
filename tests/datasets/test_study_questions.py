import logging

import numpy as np
import pytest

import overread
from overread.core.benchmark import Benchmark
from overread.errors import InputError
from overread.suites.study.types import StudyCase, StudyReference
from tests.support.studies import drive, import_studies, write_nifti


@pytest.fixture
def made(tmp_path):
    """Imports a case for each cell of the columns that are given, and returns the items by their ids."""

    def make(columns, /, **options):
        rows = []
        for n, cells in enumerate(zip(*columns.values(), strict=True)):
            scan = write_nifti(tmp_path / f"{n}.nii", np.full((4, 4, 4), 100 + n, np.int16))
            rows.append({"id": f"s{n}", "CT": scan.name, **dict(zip(columns, cells, strict=True))})
        items = Benchmark(import_studies(tmp_path, rows, **options)).items(StudyCase, StudyReference)
        return {item.reference.source_id: item for item in items}

    return make


def test_only_the_columns_that_are_named_reach_the_brief(made, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    columns = {"label": ["cyst", "scar"], "Indication": ["Pain\nat night"] * 2, "age": ["", ""], "site": ["Oslo"] * 2}
    made(columns, show=["indication", "age"])
    assert "shown to the agent: Indication, age. Kept private: site." in caplog.text
    brief = drive(tmp_path / "bench", lambda environment: environment.brief)
    assert "\nIndication: Pain at night\n" in brief.text
    assert brief.data["shown"] == {"Indication": "Pain at night"}
    assert "Oslo" not in (tmp_path / "bench/public/cases.jsonl").read_text()


@pytest.mark.parametrize("column", ["label", "id", "patient", "mask", "roi", "CT", "report", "nowhere"])
def test_columns_with_a_role_or_with_paths_cannot_be_shown(made, column):
    columns = {"label": ["cyst"], "patient": ["p1"], "mask": [""], "roi": [""], "report": ["cysts/1.pdf"]}
    with pytest.raises(InputError, match=f'"{column}"'):
        made(columns, show=[column])


@pytest.mark.parametrize(
    ("header", "cell", "options", "asked"),
    [
        ("Question", "What is it?", {}, True),
        ("question", "Q17", {}, False),
        ("query", "Sarcoma?", {}, False),
        ("question", "What is it?", {"columns": {"question": ""}}, False),
        ("question", "What is it?", {"private": ["question"]}, False),
        ("ask", "Name it.", {"columns": {"question": "ask"}}, True),
    ],
)
def test_a_column_is_the_question_only_on_evidence(made, header, cell, options, asked):
    items = made({"label": ["cyst", "scar"], header: [cell, ""]}, **options)
    own = items["s0"].case.question
    assert (own and (own.text, own.options)) == ((cell, ("cyst", "scar")) if asked else None)
    assert (header in items["s0"].reference.subgroups) != asked
    assert items["s1"].case.question is None


def test_questions_with_their_own_options_are_tasks_with_their_own_floors(made, tmp_path):
    columns = {
        "label": ["left"] * 3 + ["right"] * 2 + ["high"] * 4 + ["low"],
        "question": ["Which side?"] * 5 + ["Which grade?"] * 5,
        "options": ["Left|right"] * 5 + ["low|high"] * 5,
    }
    items = made(columns)
    assert (items["s0"].reference.task, items["s0"].case.question.options) == ("left / right", ("left", "right"))
    results = overread.run(tmp_path / "bench", agent="oracle", options={"track": "C"}, out=tmp_path / "run")
    assert (results.metrics["task"].value, results.controls.blind["task"]) == (1, pytest.approx((3 + 4) / 10))


def test_a_label_must_be_among_its_rows_options(made):
    with pytest.raises(InputError, match='the label "cyst" is none of the options'):
        made({"label": ["cyst"], "question": ["Which side?"], "options": ["left|right"]})
