"""Answers that can be had from something other than the image's content."""

import random
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from scipy.stats import binom

from overread.core.audit import Finding, Severity, found
from overread.reports.audit.balance import FALSE_ALARM
from overread.reports.audit.identifiers import header_texts
from overread.reports.audit.record import NotCheckedError
from overread.reports.audit.subject import Row, Subject, grouped, one_per_patient

# Agreement beyond chance (Cohen's kappa) at which a clue is worth a warning, and at which it settles the answer.
_TELLING, _DECISIVE = 0.4, 0.8
_ALTERNATIVES = re.compile(r"\b(or|versus|vs|either|between|whether)\b|\w ?/ ?\w", re.IGNORECASE)
_SAY_NOTHING = {"", "yes", "no", "true", "false", "none"}


def by_id(subject: Subject) -> list[Finding]:
    place = {row.reference.id: n for n, row in enumerate(subject.rows)}
    clues: dict[str, Callable[[Row], Any]] = {
        "public id": lambda row: row.reference.id,
        "public id's letters": lambda row: re.sub(r"\d", "", row.reference.id),
        "public id's ending": lambda row: row.reference.id[::-1],
        "place in the list": lambda row: place[row.reference.id],
    }
    fix = "Import the benchmark again, which gives opaque ids in an order that means nothing."
    return _predicting("answer_in_id", subject.classified, clues, "error", fix)


def by_file(subject: Subject, sizes: Mapping[str, tuple[int, ...]]) -> list[Finding]:
    """`sizes` holds each scan's dimensions."""
    clues: dict[str, Callable[[Row], Any]] = {
        "file's name": lambda row: [Path(scan).suffixes for scan in row.shown.scans],
        "file's size": lambda row: sum(p.stat().st_size for s in row.shown.scans for p in subject.public.get(s, ())),
        "image's dimensions": lambda row: [sizes.get(scan, ()) for scan in row.shown.scans],
    }
    fix = "The classes may come from different sources. Export all images in one way, at one size."
    return _predicting("answer_in_file", _with_scans(subject), clues, "warning", fix)


def by_header(subject: Subject) -> list[Finding]:
    tasks = _with_scans(subject)
    scans = {scan for rows in tasks.values() for row in rows for scan in row.shown.scans}
    texts = {scan: _words(header_texts(subject.public[scan])) for scan in scans & subject.public.keys()}

    def header(row: Row) -> str:
        return "".join(texts.get(scan, "") for scan in row.shown.scans)

    fix = "Remove the text from the files and import them again."
    named: list[Row] = []
    for rows in tasks.values():
        labels = {row.label for row in rows}
        # A word that stands in other classes' headers as well tells nothing.
        telling = [row for row in rows if _names_only(header(row), row, row.shown.options or labels)]
        for label, own in grouped(telling, lambda row: row.label).items():
            elsewhere = [_words(label) in header(row) for row in rows if row.label != label]
            if elsewhere and sum(elsewhere) / len(elsewhere) <= 0.1 * len(own) / (len(rows) - len(elsewhere)):
                named += own
    message = "A public file's header names the case's answer."
    # One question may well ask what a header is there to state, such as the modality.
    severity: Severity = "error" if len({row.label for row in named}) > 1 else "warning"
    return found("answer_in_header", severity, [row.name for row in named], message, fix) or _predicting(
        "answer_in_header", tasks, {"header's text": lambda row: re.sub(r"\b\w*\d\w*", "", header(row))}, "warning", fix
    )


def by_question(subject: Subject) -> list[Finding]:
    rows = [row for row in subject.rows if row.shown.question and row.shown.answer]
    if not rows:
        raise NotCheckedError("no case has both a question of its own and an answer in words")
    named = [
        row.name
        for row in rows
        if _names_only(_words(row.shown.question), row, row.shown.options)
        and not _ALTERNATIVES.search(row.shown.question)
    ]
    fix = "Reword the questions."
    findings = found("answer_in_question", "warning", named, "Questions name their answer and no alternative.", fix)
    # Questions with different options differ in their answers by design.
    alike = grouped(
        (row for row in rows if row.shown.categorical),
        lambda row: " / ".join([row.reference.task, *sorted(row.shown.options)]),
    )
    if alike:
        clue = {"question's wording": lambda row: row.shown.question.casefold()}
        findings += _predicting("answer_in_question", alike, clue, "warning", "Ask each wording of every class.")
    return findings


def _with_scans(subject: Subject) -> dict[str, list[Row]]:
    if not subject.case_of:
        raise NotCheckedError("no case has a picture, volume or slide")
    if not subject.classified:
        raise NotCheckedError("no answer is one of a few classes")
    return subject.classified


def _words(text: str) -> str:
    """Whole words between spaces, so that `in` finds no part of a word."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _names_only(words: str, row: Row, rivals: Sequence[str] | set[str]) -> bool:
    answer = _words(row.label)
    if row.label in _SAY_NOTHING or len(row.label) < 2 or row.label.isdigit() or answer not in words:
        return False
    return not any(_words(rival) in words for rival in rivals if _words(rival) not in answer)


def _predicting(
    check: str,
    tasks: Mapping[str, Sequence[Row]],
    clues: Mapping[str, Callable[[Row], Any]],
    worst: Severity,
    fix: str,
) -> list[Finding]:
    """A runs test: sorted by a clue that means nothing, neighbours share their answer only by chance."""
    if not tasks:
        raise NotCheckedError("no answer is one of a few classes")
    examples, strongest = [], 0.0
    for task, rows in tasks.items():
        apart = one_per_patient(rows)
        counts, pairs = Counter(row.label for row in apart), len(apart) - 1
        if len(counts) < 2:
            continue
        chance = sum(n * (n - 1) for n in counts.values()) / (len(apart) * pairs)
        random.Random(0).shuffle(apart)  # Ties must not keep the stored order, which is a clue of its own.
        for name, clue in clues.items():
            same = sum(a.label == b.label for a, b in pairwise(sorted(apart, key=clue)))
            kappa = (same / pairs - chance) / (1 - chance)
            if kappa >= _TELLING and binom.sf(same - 1, pairs, chance) < FALSE_ALARM / len(tasks) / len(clues):
                strongest = max(strongest, kappa)
                agreement = f"{same / pairs:.0%} of neighbours share their answer, where chance gives {chance:.0%}"
                examples.append(f"{task}: sorted by the {name}, {agreement}")
                break
    message = "In these tasks the answer can be predicted without reading the image."
    return found(check, worst if strongest >= _DECISIVE else "warning", examples, message, fix)
