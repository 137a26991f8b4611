"""What an audit finds, and what it needs to know of a case in any suite."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import Field

from overread.core.records import Record

Severity = Literal["error", "warning", "info"]

_MOST_EXAMPLES = 10


class Finding(Record):
    """An error makes scores wrong or data unsafe to share. A warning makes scores easy to misread."""

    check: str
    severity: Severity
    count: int
    message: str
    examples: tuple[str, ...] = Field(default=(), description="Cases, by their names in the source.")
    fix: str


def found(check: str, severity: Severity, examples: Sequence[str], message: str, fix: str) -> list[Finding]:
    """One finding that counts all of `examples`, or none if there are none."""
    shown = tuple(examples[:_MOST_EXAMPLES])
    finding = Finding(check=check, severity=severity, count=len(examples), message=message, examples=shown, fix=fix)
    return [finding] if examples else []


@dataclass(frozen=True)
class Exposure:
    """A case as the checks that are common to all suites see it."""

    scans: Sequence[str] = ()  # The public pictures, volumes and slides, by their names in the benchmark.
    question: str = ""  # The case's own public text, without its options.
    options: Sequence[str] = ()
    answer: str = ""  # The reference in words, where it has that form.
    categorical: bool = False  # Whether the answer is one of a few classes.
    context: Mapping[str, str] = field(default_factory=dict)  # What else the agent is told of the case, by column.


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
