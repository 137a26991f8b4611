"""Checks of the text that a case shows beside its images: whether it names the answer, or predicts it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from scipy.stats import binom

from overread.core.audit import Finding, Flaw, findings_of
from overread.core.texts import data_of
from overread.metrics.findings import asserted
from overread.metrics.guessing import guess_labels
from overread.metrics.shortcuts import text_features
from overread.reports.audit.benchmark import AuditedBenchmark, AuditedCase, one_per_patient
from overread.runner.aggregation import grouped
from overread.text import fold_label, words_of

_RULES = data_of("overread.reports.audit", "shown.toml")
_FALSE_ALARM = 0.01
# Agreement beyond the commonest answer at which a column settles the answer.
_DECISIVE_KAPPA = 0.8
# An option that other classes' texts state at least this often, relative to its own class's, tells little.
_ELSEWHERE = 0.25


def answer_in_shown(benchmark: AuditedBenchmark) -> list[Finding]:
    flaws: list[Flaw] = []
    rows = [row for row in benchmark.rows if row.shown.categorical and len(row.shown.options) > 1]
    for alike in grouped(rows, lambda row: row.reference.task).values():
        for column in dict.fromkeys(column for row in alike for column in row.shown.context):
            flaws += _column_flaws(alike, column)
    return findings_of(flaws, _RULES["findings"])


def _column_flaws(rows: Sequence[AuditedCase], column: str) -> Iterator[Flaw]:
    def text_of(row: AuditedCase) -> str:
        # In a request, "?sarcoma" and "sarcoma?" are suspicions.
        return re.sub(r"(?<![\w)])\?(?=\w)|(?<![^.,;])(?=[^.,;?]+\?)", " possible ", row.shown.context.get(column, ""))

    detail, naming = f'"{column}"', _stating(rows, text_of) + suggesting(rows, text_of)
    check = "shown_gives_answer" if len({row.label for row in naming}) > 1 else "shown_names_answer"
    yield from (Flaw(check, row.name, detail) for row in naming)
    labels = [row.label for row in rows]
    features = [text_features(column, row.shown.context.get(column, "")) for row in rows]
    guesses = guess_labels(features, labels, [row.reference.group for row in rows])
    if guesses.clue:
        right = [row for row, guess in zip(rows, guesses.labels, strict=True) if guess == row.label]
        blind = max(Counter(labels).values())
        decisive = len(right) - blind >= _DECISIVE_KAPPA * (len(rows) - blind)
        detail += f" ({len(right):,} of {len(rows):,}, against {blind:,} by the commonest answer)"
        yield from (Flaw("shown_predicts_answer" if decisive else "shown_hints_answer", r.name, detail) for r in right)


def mentions(text: str, options: Sequence[str]) -> dict[str, bool]:
    """The options that the text names, each with whether it is asserted, and not denied or only suspected."""
    text, keys = re.sub(_RULES["suspicion"], " possible ", fold_label(text)), {}
    # The longest goes first and is replaced, so that "no lesion" is not also read as a denied "lesion".
    for n, option in enumerate(sorted(options, key=len, reverse=True)):
        if re.fullmatch(_RULES["generic"], fold_label(option)) or not all(word in text for word in words_of(option)):
            continue
        sign = re.escape(option[len(option.rstrip("+-")) :])  # It tells "HER2+" from "HER2-".
        phrase = r"[\W_]+".join(map(re.escape, words_of(option))) + (sign or "(?:e?s)?")
        text, count = re.subn(rf"(?<![^\W_]){phrase}(?![^\W_])", f" option{n}x ", text)
        if count:
            keys[option] = f"option{n}x"
    return {option: asserted(text, key) for option, key in keys.items()}


def _stating(rows: Sequence[AuditedCase], text_of: Callable[[AuditedCase], str]) -> list[AuditedCase]:
    """The cases whose text asserts their answer and no other, unless the other classes' texts assert it too."""
    stated = [
        [fold_label(option) for option, sure in mentions(text_of(row), row.shown.options).items() if sure]
        for row in rows
    ]
    found: list[AuditedCase] = []
    for answer in dict.fromkeys(fold_label(row.shown.answer) for row in rows):
        pairs = [(row, said == [answer]) for row, said in zip(rows, stated, strict=True)]
        own = [(row, says) for row, says in pairs if fold_label(row.shown.answer) == answer]
        naming = [row for row, says in own if says]
        elsewhere = (sum(says for _, says in pairs) - len(naming)) / max(len(rows) - len(own), 1)
        if elsewhere <= _ELSEWHERE * len(naming) / len(own):
            found += naming
    return found


def suggesting(rows: Sequence[AuditedCase], text_of: Callable[[AuditedCase], str]) -> list[AuditedCase]:
    """The cases whose text only raises their answer, as "rule out X" does, if the one raised is right too often."""
    raised = {}
    for row in rows:
        named = mentions(text_of(row), row.shown.options)
        if len(named) == 1 and not any(named.values()):
            raised[row.name] = next(iter(named))
    independent = one_per_patient(row for row in rows if row.name in raised)
    if not independent:
        return []
    classes = Counter(row.shown.answer for row in rows)
    chance = sum(classes[raised[row.name]] for row in independent) / len(rows) / len(independent)
    hits = sum(raised[row.name] == row.shown.answer for row in independent)
    if hits < (1 + chance) / 2 * len(independent) or binom.sf(hits - 1, len(independent), chance) > _FALSE_ALARM:
        return []
    return [row for row in rows if raised.get(row.name) == row.shown.answer]
