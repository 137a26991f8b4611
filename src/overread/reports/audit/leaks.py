"""Checks for answers that can be guessed without the image, from their frequency, options, ids, files or questions."""

import random
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from scipy.stats import binom

from overread.core.audit import Finding, Severity, found
from overread.reports.audit.benchmark import AuditedBenchmark, AuditedCase, NotCheckedError, one_per_patient
from overread.reports.audit.identifiers import header_texts
from overread.reports.audit.shown import mentions, suggesting
from overread.runner.aggregation import grouped
from overread.text import words_of

# The chance that a check warns about a fair benchmark. It is divided among the check's tests.
_FALSE_ALARM = 0.001
# With many cases even a tiny excess is significant, so the excess over chance must also be this large.
_CLASS_EXCESS, _OPTION_EXCESS = 0.2, 0.1

# Agreement beyond chance (Cohen's kappa) at which a clue is worth a warning, and at which it settles the answer.
_WARNING_KAPPA, _DECISIVE_KAPPA = 0.4, 0.8
_ALTERNATIVES = re.compile(r"\b(or|versus|vs|either|between|whether)\b|(?!\br/o\b)\w ?/ ?\w", re.IGNORECASE)
_GENERIC_ANSWERS = {"", "yes", "no", "true", "false", "none"}

_Pick = Callable[[Sequence[str]], Sequence[str]]
"""A way to choose among a case's options without seeing its image."""


def class_balance(benchmark: AuditedBenchmark) -> list[Finding]:
    if not benchmark.classified:
        raise NotCheckedError("no answer is one of a few classes")
    lopsided = []
    for task, rows in benchmark.classified.items():
        label, count = Counter(row.label for row in rows).most_common(1)[0]
        chance = sum(1 / len(row.shown.options) for row in rows if row.shown.options) / len(rows)
        if not all(row.shown.options for row in rows):
            chance = 1 / max(2, len({row.label for row in rows}))
        independent = one_per_patient(rows)
        hits, tests = sum(row.label == label for row in independent), len(benchmark.classified) / chance
        if count / len(rows) >= chance + _CLASS_EXCESS and _beyond_chance(hits, len(independent), chance, tests):
            lopsided.append(f'{task}: "{label}" is {count:,} of {len(rows):,}')
    message = "In these tasks one class is far commoner than an even split, so accuracy flatters a constant answer."
    return found(
        "class_balance", "warning", lopsided, message, "Sample the classes evenly, or quote a balanced metric."
    )


def option_position(benchmark: AuditedBenchmark) -> list[Finding]:
    # Where all of a task's cases list the same options in one order, position is only the class again.
    rows = _with_varied_options(benchmark, tuple)
    places = range(max((len(row.shown.options) for row in rows), default=0))
    picks = {f"option {place + 1}": lambda options, place=place: options[place : place + 1] for place in places}
    message = "The right option stands in one position more often than chance allows."
    return found("option_position", "warning", _favoured(rows, dict(picks)), message, "Shuffle the options.")


def option_length(benchmark: AuditedBenchmark) -> list[Finding]:
    def extreme(pick: Callable[..., int]) -> _Pick:
        return lambda options: [option for option in options if len(option) == pick(map(len, options))]

    # Where all of a task's cases have the same options, in any order, length is only the class again.
    rows = _with_varied_options(benchmark, frozenset)
    favoured = _favoured(rows, {"the longest option": extreme(max), "the shortest option": extreme(min)})
    message = "An option's length tells whether it is right."
    return found("option_length", "warning", favoured, message, "Write wrong options as long as the right ones.")


def _with_varied_options(benchmark: AuditedBenchmark, key: Callable[[Sequence[str]], object]) -> list[AuditedCase]:
    """The multiple-choice cases of each task whose lists of options differ, when compared by `key`."""
    rows = [row for row in benchmark.rows if row.shown.answer in row.shown.options]
    if not rows:
        raise NotCheckedError("no case has options")
    tasks = grouped(rows, lambda row: row.reference.task).values()
    return [row for task in tasks if len({key(row.shown.options) for row in task}) > 1 for row in task]


def _favoured(rows: Sequence[AuditedCase], picks: dict[str, _Pick]) -> list[str]:
    """The ways of picking options that are right too often: over all cases, or else within a task."""
    tasks = grouped(rows, lambda row: row.reference.task)
    favoured, tests = [], len(picks) * (len(tasks) + 1)
    for name, pick in picks.items():
        if excess := _excess(rows, pick, tests):
            favoured.append(f"all tasks: {name} {excess}")
        else:
            favoured += [f"{task}: {name} {text}" for task, own in tasks.items() if (text := _excess(own, pick, tests))]
    return favoured


def _excess(rows: Sequence[AuditedCase], pick: _Pick, tests: int) -> str | None:
    """Say how often `pick` finds the right option, if that is well beyond chance."""
    picked, count = [(row.shown, pick(row.shown.options)) for row in rows], len(rows)
    hits = sum(shown.answer in chosen for shown, chosen in picked)
    chance = sum(len(chosen) / len(shown.options) for shown, chosen in picked)
    if rows and hits >= chance + _OPTION_EXCESS * count and _beyond_chance(hits, count, chance / count, tests):
        return f"is right in {hits:,} of {count:,}, where chance gives {chance:,.0f}"
    return None


def _beyond_chance(hits: int, trials: int, chance: float, tests: float) -> bool:
    return bool(binom.sf(hits - 1, trials, chance) < _FALSE_ALARM / tests)


def answer_in_id(benchmark: AuditedBenchmark) -> list[Finding]:
    place = {row.reference.id: n for n, row in enumerate(benchmark.rows)}
    clues: dict[str, Callable[[AuditedCase], Any]] = {
        "public id": lambda row: row.reference.id,
        "public id's letters": lambda row: re.sub(r"\d", "", row.reference.id),
        "public id's ending": lambda row: row.reference.id[::-1],
        "place in the list": lambda row: place[row.reference.id],
    }
    fix = "Import the benchmark again, which gives opaque ids in an order that means nothing."
    return _predictable_from("answer_in_id", benchmark.classified, clues, "error", fix)


def answer_in_file(benchmark: AuditedBenchmark, sizes: Mapping[str, tuple[int, ...]]) -> list[Finding]:
    """`sizes` holds each scan's dimensions."""
    clues: dict[str, Callable[[AuditedCase], Any]] = {
        "file's name": lambda row: [Path(scan).suffixes for scan in row.shown.scans],
        "file's size": lambda row: sum(p.stat().st_size for s in row.shown.scans for p in benchmark.public.get(s, ())),
        "image's dimensions": lambda row: [sizes.get(scan, ()) for scan in row.shown.scans],
    }
    fix = "The classes may come from different sources. Export all images in one way, at one size."
    return _predictable_from("answer_in_file", _with_scans(benchmark), clues, "warning", fix)


def answer_in_header(benchmark: AuditedBenchmark) -> list[Finding]:
    tasks = _with_scans(benchmark)
    scans = {scan for rows in tasks.values() for row in rows for scan in row.shown.scans}
    texts = {scan: _spaced_words(header_texts(benchmark.public[scan])) for scan in scans & benchmark.public.keys()}

    def header(row: AuditedCase) -> str:
        return "".join(texts.get(scan, "") for scan in row.shown.scans)

    fix = "Remove the text from the files and import them again."
    named: list[AuditedCase] = []
    for rows in tasks.values():
        labels = {row.label for row in rows}
        # A word that stands in other classes' headers as well tells nothing.
        naming = [row for row in rows if _names_only(header(row), row, row.shown.options or labels)]
        for label, own in grouped(naming, lambda row: row.label).items():
            elsewhere = [_spaced_words(label) in header(row) for row in rows if row.label != label]
            if elsewhere and sum(elsewhere) / len(elsewhere) <= 0.1 * len(own) / (len(rows) - len(elsewhere)):
                named += own
    message = "A public file's header names the case's answer."
    # One question may well ask what a header is there to state, such as the modality.
    severity: Severity = "error" if len({row.label for row in named}) > 1 else "warning"
    return found("answer_in_header", severity, [row.name for row in named], message, fix) or _predictable_from(
        "answer_in_header", tasks, {"header's text": lambda row: re.sub(r"\b\w*\d\w*", "", header(row))}, "warning", fix
    )


def answer_in_question(benchmark: AuditedBenchmark) -> list[Finding]:
    rows = [row for row in benchmark.rows if row.shown.question and row.shown.answer]
    if not rows:
        raise NotCheckedError("no case has both a question of its own and an answer in words")
    plain = [row for row in rows if not _ALTERNATIVES.search(row.shown.question)]
    # "Rule out sarcoma" and "There is no sarcoma" do not state that option, though always asking so gives it away.
    named = [
        row.name
        for row in plain
        if _names_only(_spaced_words(row.shown.question), row, row.shown.options)
        and mentions(row.shown.question, row.shown.options).get(row.shown.answer, True)
    ]
    for task in grouped(plain, lambda row: row.reference.task).values():
        named += [row.name for row in suggesting(task, lambda row: row.shown.question)]
    fix = "Reword the questions."
    findings = found("answer_in_question", "warning", named, "Questions name their answer and no alternative.", fix)
    # Questions with different options differ in their answers by design.
    alike = grouped(
        (row for row in rows if row.shown.categorical),
        lambda row: " / ".join([row.reference.task, *sorted(row.shown.options)]),
    )
    if alike:
        clue = {"question's wording": lambda row: row.shown.question.casefold()}
        findings += _predictable_from("answer_in_question", alike, clue, "warning", "Ask each wording of every class.")
    return findings


def _with_scans(benchmark: AuditedBenchmark) -> dict[str, list[AuditedCase]]:
    if not benchmark.case_of:
        raise NotCheckedError("no case has a picture, volume or slide")
    if not benchmark.classified:
        raise NotCheckedError("no answer is one of a few classes")
    return benchmark.classified


def _spaced_words(text: str) -> str:
    """The words of `text` with a space on each side, so that `in` matches only whole words."""
    return " ".join(["", *words_of(text), ""])


def _names_only(words: str, row: AuditedCase, rivals: Sequence[str] | set[str]) -> bool:
    """Whether `words` holds the case's answer and none of the rival answers."""
    answer = _spaced_words(row.label)
    if row.label in _GENERIC_ANSWERS or len(row.label) < 2 or row.label.isdigit() or answer not in words:
        return False
    return not any(_spaced_words(rival) in words for rival in rivals if _spaced_words(rival) not in answer)


def _predictable_from(
    check: str,
    tasks: Mapping[str, Sequence[AuditedCase]],
    clues: Mapping[str, Callable[[AuditedCase], Any]],
    worst: Severity,
    fix: str,
) -> list[Finding]:
    """Find clues that predict the answer, by a runs test.

    When cases are sorted by a clue that means nothing, neighbours share their answer only by chance.
    """
    if not tasks:
        raise NotCheckedError("no answer is one of a few classes")
    examples, strongest = [], 0.0
    for task, rows in tasks.items():
        independent = one_per_patient(rows)
        counts, pairs = Counter(row.label for row in independent), len(independent) - 1
        if len(counts) < 2:
            continue
        chance = sum(n * (n - 1) for n in counts.values()) / (len(independent) * pairs)
        random.Random(0).shuffle(independent)  # Ties must not keep the stored order, which is a clue of its own.
        for name, clue in clues.items():
            same = sum(a.label == b.label for a, b in pairwise(sorted(independent, key=clue)))
            kappa = (same / pairs - chance) / (1 - chance)
            if kappa >= _WARNING_KAPPA and binom.sf(same - 1, pairs, chance) < _FALSE_ALARM / len(tasks) / len(clues):
                strongest = max(strongest, kappa)
                agreement = f"{same / pairs:.0%} of neighbours share their answer, where chance gives {chance:.0%}"
                examples.append(f"{task}: sorted by the {name}, {agreement}")
                break
    message = "In these tasks the answer can be predicted without reading the image."
    return found(check, worst if strongest >= _DECISIVE_KAPPA else "warning", examples, message, fix)
