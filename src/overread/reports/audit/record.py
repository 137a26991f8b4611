"""The outcome of an audit, and how it reads in a terminal."""

from pydantic import Field

from overread.core.audit import Finding
from overread.core.records import Stored


class NotCheckedError(Exception):
    """The benchmark lacks what a check needs. The message says what."""


class Audit(Stored):
    """Errors come first. Each check that ran without a warning or an error is in `passed`."""

    benchmark: str
    suite: str
    cases: int
    findings: tuple[Finding, ...]
    passed: tuple[str, ...] = ()
    not_checked: dict[str, str] = Field(default={}, description="The reason, for each check that could not run.")

    @property
    def errors(self) -> int:
        return sum(finding.severity == "error" for finding in self.findings)

    def __str__(self) -> str:
        lines = [f"{self.benchmark} ({self.suite}, {self.cases:,} cases)", ""]
        for finding in self.findings:
            lines += [f"{finding.severity.upper()} {finding.check} ({finding.count:,})", f"  {finding.message}"]
            if finding.examples:
                lines.append(f"  For example: {'; '.join(finding.examples[:5])}")
            lines += [f"  Fix: {finding.fix}", ""] if finding.fix else [""]
        lines.append(f"Passed: {', '.join(self.passed) or 'none'}")
        lines += [f"Not checked: {check} ({reason})" for check, reason in self.not_checked.items()]
        warnings = sum(finding.severity == "warning" for finding in self.findings)
        return "\n".join([*lines, f"Errors: {self.errors}. Warnings: {warnings}."])
