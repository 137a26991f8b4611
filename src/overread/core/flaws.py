"""From flaws seen case by case to an audit's findings, whose wording is in data files."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from overread.core.audit import Finding, found

_MOST_DETAILS = 8


class Flaw(NamedTuple):
    check: str
    example: str
    detail: str = ""


def findings_of(flaws: Iterable[Flaw], wording: Mapping[str, Any]) -> list[Finding]:
    """One finding per check, which counts its distinct examples.

    `wording` has each check's `severity`, `message` and `fix`. A message may list its flaws' `{details}`.
    """
    by_check: dict[str, list[Flaw]] = defaultdict(list)
    for flaw in flaws:
        by_check[flaw.check].append(flaw)
    findings = []
    for check, alike in sorted(by_check.items()):
        details, words = sorted({flaw.detail for flaw in alike} - {""}), wording[check]
        listed = ", ".join(details[:_MOST_DETAILS]) + (" and more" if details[_MOST_DETAILS:] else "")
        examples = sorted({flaw.example for flaw in alike})
        findings += found(check, words["severity"], examples, words["message"].format(details=listed), words["fix"])
    return findings
