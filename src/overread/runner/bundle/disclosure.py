"""What a mode tells an agent of the references is taken out of a bundle, and put back from the owner's copy."""

from contextlib import suppress

from overread.core.environment import SUBMIT, Budget, EpisodeOver, Recorder, Referee
from overread.core.episode import CallStep, Episode, ReplyStep, Shown
from overread.runner.bundle.manifest import WITHHELD
from overread.runner.plan import Plan, Slot

_BLANK = Shown(text=WITHHELD)


def withheld(plan: Plan, slot: Slot, episode: Episode) -> Episode:
    if not any(slot.assignment.disclosed.values()):
        return episode
    steps = (step.model_copy(update={"result": _BLANK}) if _discloses(plan, step) else step for step in episode.steps)
    return episode.model_copy(update={"brief": episode.brief and _BLANK, "steps": tuple(steps)})


def restored(plan: Plan, slot: Slot, episode: Episode, recorder: Recorder) -> Episode:
    """The same parts as `withheld` blanks, made again whatever the bundle has in their place."""
    if not any(slot.assignment.disclosed.values()):
        return episode
    referee = Referee(plan.suite.scene(slot.assignment, plan.public), Budget(), recorder)
    blank = withheld(plan, slot, episode)
    brief, steps = blank.brief, list(blank.steps)
    with suppress(EpisodeOver):
        brief = brief and referee.brief().record
        for position, step in enumerate(steps):
            if isinstance(step, CallStep) and _discloses(plan, step):
                referee.begin_turn()
                result = referee.call(step.tool, step.arguments)
                steps[position] = step.model_copy(update={"result": result.record, "error": result.error})
    referee.episode(slot.assignment.id, slot.repeat)
    return episode.model_copy(update={"brief": brief, "steps": tuple(steps)})


def _discloses(plan: Plan, step: ReplyStep | CallStep) -> bool:
    if not isinstance(step, CallStep) or step.tool == SUBMIT:
        return False
    # The refusal of an unknown tool lists those on offer, which can be the reference's own.
    return step.error == "unknown_tool" or (step.error is None and plan.suite.results_from == "references")
