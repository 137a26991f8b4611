"""Answers that are too easy to guess from their frequency, their letter or their length."""

from collections import Counter
from collections.abc import Callable, Sequence

from scipy.stats import binom

from overread.core.audit import Finding, found
from overread.reports.audit.record import NotCheckedError
from overread.reports.audit.subject import Row, Subject, grouped, one_per_patient

# The chance that one check warns of a fair benchmark, shared among its tests.
FALSE_ALARM = 0.001
# On many cases a trifle is significant, so the excess over chance must also be this large.
_CLASS_EXCESS, _OPTION_EXCESS = 0.2, 0.1


def classes(subject: Subject) -> list[Finding]:
    if not subject.classified:
        raise NotCheckedError("no answer is one of a few classes")
    lopsided = []
    for task, rows in subject.classified.items():
        label, count = Counter(row.label for row in rows).most_common(1)[0]
        chance = sum(1 / len(row.shown.options) for row in rows if row.shown.options) / len(rows)
        if not all(row.shown.options for row in rows):
            chance = 1 / max(2, len({row.label for row in rows}))
        apart = one_per_patient(rows)
        hits, tests = sum(row.label == label for row in apart), len(subject.classified) / chance
        if count / len(rows) >= chance + _CLASS_EXCESS and _beyond_chance(hits, len(apart), chance, tests):
            lopsided.append(f'{task}: "{label}" is {count:,} of {len(rows):,}')
    message = "In these tasks one class is far commoner than an even split, so accuracy flatters a constant answer."
    return found(
        "class_balance", "warning", lopsided, message, "Sample the classes evenly, or quote a balanced metric."
    )


def positions(subject: Subject) -> list[Finding]:
    rows = _choices(subject)
    # Where all of a task's cases list the same options in one order, position is only the class again.
    rows = [
        row
        for task in grouped(rows, lambda row: row.reference.task).values()
        if len({tuple(row.shown.options) for row in task}) > 1
        for row in task
    ]
    places = range(max((len(row.shown.options) for row in rows), default=0))
    picks = {f"option {place + 1}": lambda options, place=place: options[place : place + 1] for place in places}
    message = "The right option stands in one position more often than chance allows."
    return found("option_position", "warning", _favoured(rows, dict(picks)), message, "Shuffle the options.")


def lengths(subject: Subject) -> list[Finding]:
    def extreme(pick: Callable[..., int]) -> Callable[[Sequence[str]], Sequence[str]]:
        return lambda options: [option for option in options if len(option) == pick(map(len, options))]

    # The same holds for length, in whatever order the same options come.
    rows = [
        row
        for task in grouped(_choices(subject), lambda row: row.reference.task).values()
        if len({frozenset(row.shown.options) for row in task}) > 1
        for row in task
    ]
    favoured = _favoured(rows, {"the longest option": extreme(max), "the shortest option": extreme(min)})
    message = "An option's length tells whether it is right."
    return found("option_length", "warning", favoured, message, "Write wrong options as long as the right ones.")


def _choices(subject: Subject) -> list[Row]:
    rows = [row for row in subject.rows if row.shown.answer in row.shown.options]
    if not rows:
        raise NotCheckedError("no case has options")
    return rows


def _favoured(rows: Sequence[Row], picks: dict[str, Callable[[Sequence[str]], Sequence[str]]]) -> list[str]:
    """The ways of picking options that are right too often: over all cases, or else within a task."""
    tasks = grouped(rows, lambda row: row.reference.task)
    favoured = []
    for name, pick in picks.items():
        for task, own in [("all tasks", rows), *tasks.items()]:
            picked = [pick(row.shown.options) for row in own]
            hits = sum(row.shown.answer in chosen for row, chosen in zip(own, picked, strict=True))
            chance = sum(len(chosen) / len(row.shown.options) for row, chosen in zip(own, picked, strict=True))
            tests = len(picks) * (len(tasks) + 1)
            if (
                own
                and hits >= chance + _OPTION_EXCESS * len(own)
                and _beyond_chance(hits, len(own), chance / len(own), tests)
            ):
                favoured.append(
                    f"{task}: {name} is right in {hits:,} of {len(own):,}, where chance gives {chance:,.0f}"
                )
                if own is rows:
                    break
    return favoured


def _beyond_chance(hits: int, trials: int, chance: float, tests: float) -> bool:
    return bool(binom.sf(hits - 1, trials, chance) < FALSE_ALARM / tests)
