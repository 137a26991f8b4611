"""The form on which a person reads a study, and how its entries are read and scored."""

import re

import pytest

from overread.core.artefacts import Artefacts
from overread.core.benchmark import Benchmark
from overread.core.contract import Assignment
from overread.core.environment import Budget, Environment
from overread.core.reading import FormEntries
from overread.errors import InputError
from overread.runner.plan import Plan
from overread.suites.study.answers import read_submission
from overread.suites.study.options import StudyOptions
from overread.suites.study.response import read_sums, response_question
from overread.suites.study.suite import StudySuite
from overread.suites.study.types import StoredGrid, StudyCase, StudySeries, StudySettings
from tests.support.studies import AFFINE, IN_FOCI, IN_LARGE, findings_slides, one_study

QUESTION = {"key": "diagnosis", "text": "What is it?", "options": ["N", "T"], "meanings": {"T": "tumour"}}
GRID = StoredGrid(shape=(40, 40, 40), affine_ras=AFFINE.tolist())


def hooks(kind="volumes", *, disclosed=None, case=None, **settings):
    """The form of a case, and a function that gives what the scorer reads from some entries."""
    place = {"geometry": GRID} if kind == "volumes" else {"bounds_px": (0, 0, 512, 512)}
    names = ("old", "new") if settings.get("recist") else ("new",)
    series = [StudySeries(name=name, file=f"secret-{name}", space=0, prior=name == "old", **place) for name in names]
    assignment = Assignment(
        "a", (StudyCase(id="a", series=series, evidence_series="new", **case or {}),), disclosed or {}
    )
    settings = {"kind": kind, "questions": [QUESTION], "negative": ["N"]} | settings
    reading = StudySuite(settings, StudyOptions(by_person=True)).playing().reading

    def read(**entries):
        submission = reading.submission(assignment, FormEntries(**entries))
        return read_submission(submission, StudySettings(**settings).of(assignment.cases[0])), submission

    return reading.form(assignment), read


def test_the_form_tells_what_the_brief_tells_without_json_coordinates_or_files():
    form, read = hooks(
        questions=[response_question().model_dump(), QUESTION],
        negative=[],
        context="After two cycles.",
        recist=True,
        findings={"min_diameter_mm": 4, "max_marks": 12},
        case={"shown": {"Indication": "cough"}, "measurable_mm": 10},
        disclosed={"cue": [17.5, 3, 2]},
    )
    told = dict(form.information)
    assert list(told) == ["Background", "Indication", "Comparison", "Where to look"]
    assert all(words in told["Comparison"] for words in ('Earlier: "old"', "at least 10 mm", "20%", "at least 4 mm"))
    assert [(each.value, each.label) for each in form.questions[1].options] == [("N", "N"), ("T", "T (tumour)")]
    evidence = form.evidence
    assert (evidence.kind, evidence.most, evidence.sized) == ("findings", 12, True)
    assert evidence.negative == ("complete response",) and "under 4 mm" in evidence.instructions
    assert not re.search(r"JSON|RAS|[{\[_]|17\.5", " ".join([*told.values(), evidence.instructions]))
    assert form.images["cue"] == [17.5, 3, 2] and "secret" not in form.model_dump_json()
    assert [measure.key for measure in form.measures] == ["prior", "current"]
    assert read_sums(read(measures={"prior": 31.5, "current": 0})[1]) == (31.5, 0)
    assert read_sums(read(measures={"current": 8})[1]) == (None, 8)


@pytest.mark.parametrize("findings", [None, {"min_diameter_mm": 0, "max_marks": 3}])
def test_each_option_is_read_as_chosen_whatever_its_words(findings):
    options = ["B", "A", "Tis", "TIS", "point: 1, 2, 3", '{"answer": "A"}', "not A", "1A2B", "N/A", "<think>"]
    own = {"question": {"key": "diagnosis", "text": "Which?", "options": options}}
    form, read = hooks(case=own, findings=findings)
    assert form.questions[0].text == "Which?" and form.evidence.negative == ()
    for option in options:
        reading, _ = read(answers={"diagnosis": option})
        assert reading.answers == {"diagnosis": option} and not (reading.points_at_something or reading.unread)


def test_an_unanswered_question_takes_no_answer_from_another():
    _, read = hooks(questions=[QUESTION, QUESTION | {"key": "second"}])
    assert read(answers={"second": "T"})[0].answers == {"second": "T"}


def test_a_mark_brings_its_key_slices_and_stays_beside_a_negative_answer():
    _, read = hooks()
    reading, _ = read(answers={"diagnosis": "N"}, marks=[{"point": (1.5, -2, 3e-7)}])
    assert reading.point == (1.5, -2, 3e-7) and reading.key_slices == {"sagittal": 1.5, "coronal": -2, "axial": 3e-7}
    assert read(answers={"diagnosis": "N"})[1] == {"answer": {"diagnosis": "N"}}


def test_ratings_are_spread_over_0_to_1_and_an_unrated_mark_is_certain():
    _, read = hooks("slides", findings={"min_diameter_mm": 0, "max_marks": 9})
    marks = [{"point": (n, 7), "confidence": n or None, "diameter_mm": n / 8 or None} for n in range(6)]
    findings = read(marks=marks)[0].findings
    assert [finding.confidence for finding in findings] == [1, 0, 0.25, 0.5, 0.75, 1]
    assert [finding.diameter_mm for finding in findings] == [None, 0.125, 0.25, 0.375, 0.5, 0.625]


def test_yes_no_fields_are_questions_and_no_mark_is_asked_for_without_outlines():
    form, read = hooks(fields=[{"key": "NEW", "text": "there is a new lesion"}, {"key": "OLD", "text": "one is left"}])
    assert form.evidence is None and form.questions[1].text == "Yes or no: there is a new lesion."
    reading, _ = read(answers={"diagnosis": "T", form.questions[1].key: "YES", form.questions[2].key: "NO"})
    assert (reading.answers, reading.fields) == ({"diagnosis": "T"}, {"NEW": True, "OLD": False})
    assert hooks(disclosed={"outlined": False})[0].evidence is None


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"answers": {"diagnosis": "tumour"}}, "not an option"),
        ({"marks": [{"point": (1, 2)}]}, "needs 3 coordinates"),
        ({"marks": [{"point": (1, 2, 3)}] * 2}, "2 marks, and this case takes 1"),
    ],
)
def test_entries_that_the_form_cannot_make_are_refused(entries, message):
    with pytest.raises(InputError, match=message):
        hooks()[1](**entries)


def scored(plan, views, entries, folder):
    """The episode and score of a person who looks at some views of the case "s"."""
    [planned] = (each for each in plan.episodes if plan.items_of(each)[0].reference.source_id == "s")
    referee = plan.referee(planned, Budget())
    environment = Environment(referee, planned.id)
    assert not any(shown.error for shown in (environment.brief, *(environment.call("show", **v) for v in views)))
    environment.submit(**plan.suite.playing().reading.submission(planned.assignment, FormEntries(**entries)))
    episode = referee.episode(planned.assignment.id, 0)
    return episode, plan.suite.score(episode, plan.items_of(planned), plan.benchmark.files, None, Artefacts(folder))[0]


def test_a_click_needs_no_conversion(tmp_path):
    plan = Plan(Benchmark(one_study(tmp_path)), {"by_person": True})
    plan.suite = StudySuite({**plan.benchmark.manifest.settings, "needs_conversion": True}, plan.suite.options)
    view = {"series": "CT", "plane": "axial", "centre_ras": IN_LARGE, "mm_per_pixel": 0.5, "size": 128}
    _, score = scored(plan, [view], {"answers": {"diagnosis": "tumour"}, "marks": [{"point": IN_LARGE}]}, tmp_path)
    assert (score.values["strict"], score.values["grounded"]) == (1, 1)


def test_a_field_is_shown_bare_and_the_same_whatever_came_before(tmp_path):
    plan = Plan(Benchmark(findings_slides(tmp_path)), {"by_person": True})
    views = [{"series": "HE", "centre_px": point, "downsample": 0.5, "size": 64} for point in (*IN_FOCI, IN_FOCI[0])]
    episode, _ = scored(plan, views, {}, tmp_path)
    _, first, second, third, again = (frame.sha256 for frame in episode.frames)
    # The first two foci are larger than the field, and have one colour. No label sets their frames apart.
    assert first == second == again != third
    assert episode.frames[1].view["tiles"][0]["view"] == {
        "x": 124,
        "y": 104,
        "downsample": 0.5,
        "size": 64,
        "bare": True,
    }
