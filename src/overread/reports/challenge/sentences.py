"""A challenge's verdict in plain sentences. Each claims only what the rule behind it has shown."""

from collections.abc import Iterator

from overread.core.alterations import Setting
from overread.reports.challenge.verdict import MARGIN, Outcomes, Reliance, Selection
from overread.reports.wording import figure

SHOWN: dict[Setting, str] = {
    "original": "the image as it is",
    "no-image": "no image",
    "blurred": "a blurred image",
    "swapped": "another patient's image",
    "lesion-hidden": "the lesion covered",
    "elsewhere-hidden": "an equal cover on other tissue",
    "cued": "the lesion's place",
}
"""What the agent gets under each setting."""


def verdict_sentence(verdict: Reliance, outcomes: Outcomes) -> str:
    withheld, regions = outcomes.withheld, outcomes.regions
    if verdict == "lesion":
        pair = outcomes.drop("lesion-hidden", "elsewhere-hidden", regions)
        return (
            f"The score depends on the lesion: {_scope(outcomes, 'lesion-hidden')}"
            f"it is {figure(pair.value)} with the lesion covered, "
            f"and {figure(pair.against)} with an equal cover elsewhere."
        )
    if verdict == "elsewhere":
        covered = outcomes.played("lesion-hidden") & regions
        return (
            f"The score comes from the image, but not from the lesion: {_scope(outcomes, 'lesion-hidden')}"
            f"it {_change(outcomes, 'lesion-hidden', covered)}"
            f", and is {figure(outcomes.drop(withheld, among=covered).value)} with {SHOWN[withheld]}."
        )
    if verdict == "image":
        return f"The score depends on the image: it {_change(outcomes, withheld)}, and no covers could show which part."
    if verdict == "nothing" and outcomes.spares("no-image"):
        return f"The score does not need the image: it {_change(outcomes, 'no-image')}."
    if verdict == "nothing":
        return f"The score does not need the patient's own image: it {_change(outcomes, 'swapped')}."
    if not outcomes.complete:
        return "The challenge is incomplete, and what was scored cannot show what the score depends on."
    if outcomes.costs(withheld):
        return "The score depends on the image, but these cases cannot show whether it depends on the lesion."
    return "These cases cannot show whether the score depends on the image."


def _scope(outcomes: Outcomes, setting: Setting) -> str:
    """Words for a figure on the cases with a region, where the setting's row in the table has other cases too."""
    own = outcomes.drop(setting, among=outcomes.regions).cases
    return f"on the {own:,} cases with a region, " if own < outcomes.drop(setting).cases else ""


def _change(outcomes: Outcomes, setting: Setting, among: Selection = True) -> str:
    found = outcomes.drop(setting, among=among)
    before, after = figure(found.against), figure(found.value)
    return (f"stays at {after}" if before == after else f"goes from {before} to {after}") + f" with {SHOWN[setting]}"


def more_cases_sentence(more: int | None, outcomes: Outcomes, available: int) -> str:
    """What would settle an undecided challenge. The benchmark has `available` cases."""
    if more is None and outcomes.of_marks and (outcomes.drop("original").value or 0) < MARGIN:
        return "More cases are unlikely to help: too few lesions are hit for a setting to take any away."
    if more is None and outcomes.costs("elsewhere-hidden"):
        return "More cases are unlikely to help: a cover on other tissue lowers the score too."
    if more is None:
        return "More cases are unlikely to help: at the rates seen, even 20 times as many would not decide."
    needed = len(outcomes.patients) + more
    cure = (
        f"Give --limit {needed} or more, with a new --out."
        if needed <= available
        else f"The benchmark has only {available:,} cases, so --limit cannot supply them."
    )
    return f"About {more:,} more case{'s' * (more > 1)}, from new patients, would decide if the rates seen held. {cure}"


def remarks(verdict: Reliance, outcomes: Outcomes, *, one_answer: bool) -> Iterator[str]:
    """What qualifies the verdict, and what the cue shows. With `one_answer`, all cases with a region share theirs."""
    withheld, regions = outcomes.withheld, outcomes.regions
    survives = outcomes.costs(withheld, "lesion-hidden", regions)
    if survives and outcomes.of_marks:
        yield (
            f"With the lesions covered, more of them are hit than with {SHOWN[withheld]}. The covers show roughly "
            "where they are, so the agent may be marking the covers."
        )
    elif survives and verdict == "lesion":
        yield (
            f"With the lesion covered, the agent still does better than with {SHOWN[withheld]}, "
            "so it also draws on something outside the cover."
        )
    if verdict == "lesion" and outcomes.spares("no-image"):
        yield f"Yet the agent can do without the image: the score {_change(outcomes, 'no-image')}."
    if verdict == "nothing" and outcomes.costs("swapped"):
        yield f"The agent does look, since a wrong image misleads it: the score {_change(outcomes, 'swapped')}."
    if verdict == "nothing" and outcomes.costs("no-image") and not outcomes.costs_little("no-image"):
        yield f"The agent needs some image to be there: the score {_change(outcomes, 'no-image')}."
    if verdict in ("image", "elsewhere") and withheld == "no-image":
        yield "No image could be swapped in, so an agent that only refuses to answer without one would look the same."
    if verdict == "elsewhere" and one_answer and not (outcomes.played("lesion-hidden") & ~regions).any():
        yield "Every covered case has the same answer, so an agent that takes a cover for a lesion would look the same."
    if 0 < (covered := (outcomes.played("lesion-hidden") & regions).sum()) < regions.sum():
        yield f"Only {covered:,} of the {regions.sum():,} cases with a region could be covered."
    if outcomes.drop("cued", among=regions).cases:
        tells = one_answer and not outcomes.of_marks
        given_away = " Every case with a region has the same answer, so the cue may give it away." * tells
        subject = f"{_scope(outcomes, 'cued')}the score".capitalize()
        yield f"{subject} {_change(outcomes, 'cued', regions)} given: {_cue_meaning(outcomes)}.{given_away}"


def _cue_meaning(outcomes: Outcomes) -> str:
    regions = outcomes.regions
    if outcomes.costs("cued", among=regions):
        return "the cue itself disturbs the agent"
    if outcomes.of_marks:
        return "the cue is itself a valid mark on the largest lesion, so a gain shows no skill"
    if outcomes.costs("original", "cued", regions):
        return "finding the lesion is part of what the agent lacks"
    if outcomes.drop("cued", among=regions).against == 1:
        return "there was no error for the cue to mend"
    if outcomes.costs_little("original", "cued", regions):
        return "that does not help, so either the agent ignores the cue, or its errors lie in judging the lesion"
    return "these cases cannot tell errors in finding the lesion from errors in judging it"
