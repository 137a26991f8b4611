"""The rules behind `relies_on`, on values that are written down."""

from dataclasses import replace

import pytest

from overread.reports.challenge.sentences import more_cases_sentence, remarks, verdict_sentence
from overread.reports.challenge.verdict import Outcomes, more_cases, relies_on

RIGHT, WRONG, HALF, OTHER_HALF = [1], [0], [1, 0], [0, 1]


def outcomes(cases=200, *, each=1, regions=(True,), **patterns):
    """Each setting repeats its pattern over the cases. None is unscored, "-" is left out, and a tuple holds repeats."""
    plays = {}
    for name, pattern in {"original": RIGHT, "no_image": HALF, "swapped": HALF, **patterns}.items():
        if pattern:
            values = {str(n): pattern[n % len(pattern)] for n in range(cases)}
            plays[name.replace("_", "-")] = {
                n: v if isinstance(v, tuple) else (v,) for n, v in values.items() if v != "-"
            }
    marked = {str(n) for n in range(cases) if regions[n % len(regions)]}
    return Outcomes.of(plays, {str(n): str(n // each) for n in range(cases)}, marked)


def covered(lesion, elsewhere, **more):
    return {"lesion_hidden": lesion, "elsewhere_hidden": elsewhere, **more}


# The even cases are the positives of a presence task.
PRESENCE = {"regions": (True, False), "swapped": [1, 1, 0, 0]}
SCENARIOS = {
    "reads the lesion": (covered(HALF, RIGHT), "lesion"),
    "reads a marker": (covered(RIGHT, RIGHT), "elsewhere"),
    "has no regions": ({"regions": (False,)}, "image"),
    "has regions that cannot be covered": ({}, "image"),
    "cannot be swapped": ({"swapped": None}, "image"),
    "guesses": (covered(HALF, HALF, original=HALF), "nothing"),
    "refuses without an image, and ignores it": (covered(RIGHT, RIGHT, no_image=WRONG, swapped=RIGHT), "nothing"),
    "is only misled by a wrong image": (covered(RIGHT, RIGHT, no_image=RIGHT), "nothing"),
    "breaks under any cover": (covered(HALF, OTHER_HALF), "undecided"),
    "gains from the cover elsewhere": (covered(HALF, RIGHT, original=HALF, no_image=WRONG, swapped=WRONG), "elsewhere"),
    "finds the lesion": (covered(OTHER_HALF, RIGHT, **PRESENCE), "lesion"),
    "finds a marker": (covered(RIGHT, RIGHT, **PRESENCE), "elsewhere"),
    "takes any cover for a lesion": (covered(HALF, HALF, **PRESENCE), "undecided"),
    "denies a lesion under any cover": (covered(OTHER_HALF, OTHER_HALF, **PRESENCE), "undecided"),
    "needs the image only where no region is": (covered(RIGHT, RIGHT, regions=(True, False)), "undecided"),
    "is covered on half the cases": (covered(["-", "-", 1, 0], ["-", "-", 1, 1]), "lesion"),
    "has few patients": (covered(RIGHT, RIGHT, each=20), "undecided"),
    "has one patient": (covered(HALF, RIGHT, each=200), "undecided"),
    "scores much alike on few cases": ({"cases": 10, "original": [1, 0.9], "no_image": [1, 0.9]}, "undecided"),
    "is unscored wherever it might fail": (covered([1, None], RIGHT), "undecided"),
    "is unscored without the lesion": (covered([None], RIGHT), "undecided"),
    "is unscored too seldom to matter": (covered([None, *HALF * 20], RIGHT), "lesion"),
}


@pytest.mark.parametrize(("given", "verdict"), SCENARIOS.values(), ids=SCENARIOS)
def test_the_verdict_on_an_agent_that(given, verdict):
    found = outcomes(**given)
    assert relies_on(found) == verdict
    assert "–" not in " ".join([verdict_sentence(verdict, found), *remarks(verdict, found, one_answer=False)])


def test_a_drop_averages_repeats_and_leaves_out_what_is_unscored():
    drop = outcomes(8, original=[1, 0, 1, 1], no_image=[(1, 0), "-", None, (0, None)]).drop("no-image")
    assert (drop.against, drop.value, drop.drop, drop.cases, drop.unscored) == (1, 0.25, 0.75, 4, 4)


def test_the_cases_that_are_said_to_be_missing_do_decide():
    more = more_cases(few := outcomes(30, **covered(RIGHT, RIGHT)))
    assert [relies_on(outcomes(30 + n, **covered(RIGHT, RIGHT))) for n in (more - 1, more)] == [
        "undecided",
        "elsewhere",
    ]
    assert 30 + more == pytest.approx(3 / 0.05, abs=3)  # By the rule of three, for no loss in so many patients.
    assert f"--limit {30 + more}" in more_cases_sentence(more, few, 500)
    assert "has only 40 cases" in more_cases_sentence(more, few, 40)


def test_more_cases_do_not_help_where_any_cover_breaks_the_agent():
    broken = outcomes(**covered(HALF, OTHER_HALF))
    assert more_cases(broken) is None and "cover on other tissue" in more_cases_sentence(None, broken, 500)


@pytest.mark.parametrize(
    ("cued", "words"),
    [(RIGHT, "finding the lesion is part"), (HALF, "does not help"), (WRONG, "disturbs"), (OTHER_HALF, "cannot tell")],
)
def test_the_cue_tells_finding_from_judging(cued, words):
    assert words in " ".join(remarks("undecided", outcomes(original=HALF, cued=cued), one_answer=False))


def test_a_figure_that_differs_from_its_settings_row_names_its_cases():
    presence = outcomes(**covered(OTHER_HALF, RIGHT, cued=HALF, **PRESENCE))
    assert presence.drop("lesion-hidden").value == presence.drop("cued").value == 0.5
    assert "on the 100 cases with a region, it is 0.000 with" in verdict_sentence("lesion", presence)
    *_, cue = remarks("lesion", presence, one_answer=False)
    assert cue.startswith("On the 100 cases with a region, the score stays at 1.000")
    assert "region" not in verdict_sentence("lesion", outcomes(**covered(HALF, RIGHT)))


FEW = [1] + [0] * 49


@pytest.mark.parametrize(
    ("patterns", "verdict", "words"),
    [
        (covered(WRONG, RIGHT), "lesion", ""),
        (covered(RIGHT, RIGHT), "image", "may be marking the covers"),
        (covered(HALF, RIGHT), "lesion", "may be marking the covers"),
        (covered(HALF, HALF, original=HALF, swapped=HALF), "nothing", ""),
        (covered(WRONG, WRONG, original=WRONG), "undecided", ""),
        (covered(RIGHT, WRONG, original=WRONG), "undecided", "may be marking the covers"),
        ({"original": FEW}, "image", ""),  # It loses all that it had, though that is less than the margin.
        ({"original": HALF, "cued": RIGHT}, "image", "a gain shows no skill"),
    ],
)
def test_marks_that_survive_a_cover_or_hardly_hit_get_no_false_verdict(patterns, verdict, words):
    marks = replace(outcomes(1000, **{"no_image": WRONG, "swapped": WRONG} | patterns), of_marks=True)
    assert relies_on(marks) == verdict and words in " ".join(remarks(verdict, marks, one_answer=True))
