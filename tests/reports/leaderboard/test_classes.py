import pytest

from overread.core.score import Score
from overread.reports.leaderboard import sections_of
from overread.reports.stored import StoredRun
from overread.suites.study.scoring import first_classes
from overread.suites.study.types import StudyQuestion, StudyReference, StudySettings
from tests.support.studies import IN_LARGE, at, one_study, score_one


@pytest.mark.parametrize(("answer", "column"), [("tumour", "Said tumour"), ("cyst", "Said cyst"), ("", "No answer")])
def test_a_study_is_ranked_by_strict_and_classed_by_its_answer_alone(tmp_path, answer, column):
    score_one(one_study(tmp_path), answer, at(IN_LARGE))
    [section] = sections_of([StoredRun.open(tmp_path / "run")], ())
    [table] = section.confusions[0].tables
    assert section.board.lead.key == "strict" and "track C" in section.board.conditions
    assert table.rows[-1][0].text == "tumour" and table.rows[-1][table.columns.index(column)].value == 1


@pytest.mark.parametrize(("described", "said"), [("no, yes", "no"), ("no", ""), ("no, unsure, yes", "no, unsure")])
def test_a_later_questions_answer_is_not_taken_for_the_firsts(described, said):
    questions = [
        StudyQuestion(key="a", text="?", options=("yes", "no", "no, unsure")),
        StudyQuestion(key="b", text="?", options=("yes", "no")),
    ]
    reference = StudyReference(id="c", source_id="c", group="c", task="t", answers={"a": "yes", "b": "yes"})
    score = Score(case="c", passed=False, values={"task_a": 0.0}, answer=described)
    assert first_classes(reference, score, StudySettings(kind="volumes", questions=questions)) == ("yes", said)
