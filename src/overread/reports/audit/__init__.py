"""The audit, which looks for a benchmark's faults before anyone pays for a run. No check depends on a suite.

This module runs every check in turn, and holds those of file integrity and statistical power.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from statistics import NormalDist
from typing import get_args

from pydantic import Field

from overread.core.audit import Finding, Severity, found
from overread.core.benchmark import CASES, FILES, MANIFEST, REFERENCES, Manifest, read_manifest
from overread.core.disk import sha256_of
from overread.core.files import FileEntry
from overread.core.records import Stored
from overread.errors import InputError
from overread.reports.audit import leaks
from overread.reports.audit.benchmark import AuditedBenchmark, NotCheckedError
from overread.reports.audit.controls import ControlChecks
from overread.reports.audit.identifiers import identifier_findings, identifiers_in_text
from overread.reports.audit.overlap import OtherData, OverlapChecks, open_other
from overread.reports.audit.shown import answer_in_shown
from overread.tables import visible_files

_Check = Callable[[], list[Finding]]
_RESTORE = "Put the originals back, or import the benchmark again."
_DISAGREEMENT, _CORRELATION = 0.2, 0.5
_FEWEST_PATIENTS = 6  # The paired test swaps whole patients, and five give at best p = 2 / 2**5.
_Z = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)


class BenchmarkAudit(Stored):
    """The findings of an audit, errors first. `passed` names each check that gave no warning or error."""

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


def audit_benchmark(root: Path, against: Sequence[Path]) -> BenchmarkAudit:
    manifest = read_manifest(root)
    findings, passed, not_checked = _changed_lists(root, manifest), [], {}
    if findings:
        not_checked["all others"] = "the lists cannot be trusted"
    else:
        for name, check in _checks(AuditedBenchmark(root), [open_other(path) for path in against]).items():
            try:
                own = check()
            except NotCheckedError as reason:
                not_checked[name] = str(reason)
                continue
            except InputError as error:
                not_checked[name] = str(error)
                fix = "Mend the file that is named, and audit again."
                own = [Finding(check=name, severity="error", count=1, message=f"The check stopped: {error}", fix=fix)]
            findings += own
            if all(finding.severity == "info" for finding in own):
                passed.append(name)
    return BenchmarkAudit(
        benchmark=manifest.name,
        suite=manifest.suite,
        cases=manifest.cases,
        findings=tuple(sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))),
        passed=tuple(passed),
        not_checked=not_checked,
    )


def _checks(benchmark: AuditedBenchmark, others: Sequence[OtherData]) -> dict[str, _Check]:
    plan = benchmark.plan
    controls, overlap = ControlChecks(plan), OverlapChecks(benchmark)
    has_context = any(row.shown.context for row in benchmark.rows)

    def against() -> list[Finding]:
        if not others:
            raise NotCheckedError("give training data with --against")
        return [finding for other in others for finding in overlap.against(other)]

    def identifiers() -> list[Finding]:
        if not benchmark.public:
            raise NotCheckedError("the benchmark has no public files")
        in_files = identifier_findings(benchmark.files, list(benchmark.public), benchmark.case_of)
        return in_files + identifiers_in_text(benchmark.rows)

    return {
        "hashes": partial(_changed_files, benchmark),
        "stray_files": partial(_stray_files, benchmark),
        "oracle": controls.oracle,
        "blind": controls.blind,
        "shortcut": controls.shortcut,
        "class_balance": partial(leaks.class_balance, benchmark),
        "option_position": partial(leaks.option_position, benchmark),
        "option_length": partial(leaks.option_length, benchmark),
        "readable": overlap.unreadable,
        "blank_pictures": overlap.blank_pictures,
        "answer_in_id": partial(leaks.answer_in_id, benchmark),
        "answer_in_file": lambda: leaks.answer_in_file(benchmark, {n: s.size for n, s in overlap.signatures.items()}),
        "answer_in_header": partial(leaks.answer_in_header, benchmark),
        "answer_in_question": partial(leaks.answer_in_question, benchmark),
        **({"answer_in_shown": partial(answer_in_shown, benchmark)} if has_context else {}),
        "duplicates": overlap.duplicates,
        "splits": overlap.splits,
        "against": against,
        "identifiers": identifiers,
        f"{plan.suite.name}_suite": lambda: plan.suite.auditing().findings(list(plan.items.values()), benchmark.files),
        "power": partial(_power, benchmark),
    }


def _changed_lists(root: Path, manifest: Manifest) -> list[Finding]:
    changed = [
        name
        for name in (CASES, REFERENCES, FILES)
        if not (root / name).is_file() or sha256_of([root / name]) != manifest.hashes.get(name)
    ]
    return found(
        "hashes", "error", changed, f"Lists are missing, or do not match their hashes in {MANIFEST}.", _RESTORE
    )


def _changed_files(benchmark: AuditedBenchmark) -> list[Finding]:
    changed = [
        f"{entry.sources[0].path if entry.sources else entry.name}"
        + (f" (case {benchmark.case_of[entry.name]})" if entry.name in benchmark.case_of else "")
        for entry in benchmark.entries
        if not _intact(benchmark, entry)
    ]
    return found("hashes", "error", changed, "Files are missing, or have changed since the import.", _RESTORE)


def _intact(benchmark: AuditedBenchmark, entry: FileEntry) -> bool:
    try:
        paths = benchmark.files.paths(entry.name)
        # A run trusts the size and time of a file that was left in place. An audit does not.
        return not entry.sources or sha256_of(paths) == entry.sha256
    except (InputError, OSError):
        return False


def _stray_files(benchmark: AuditedBenchmark) -> list[Finding]:
    root = benchmark.plan.benchmark.root
    listed = {CASES, *(entry.name for entry in benchmark.entries)}
    present = (path.relative_to(root) for path in visible_files(root / "public", recursive=True))
    stray = [str(path) for path in present if Path(*path.parts[:3]).as_posix() not in listed]
    message = "The public folder holds files that the benchmark does not list. Whoever gets the folder gets them."
    return found("stray_files", "warning", stray, message, "Move them out.")


def detectable_difference(cases_per_patient: Collection[int], correlation: float = _CORRELATION) -> float:
    """The smallest difference in pass rates that a paired test detects, with 80% power at the 5% level.

    It uses the normal approximation with Kish's design effect.
    """
    if len(cases_per_patient) < _FEWEST_PATIENTS:
        return 1.0
    cases = sum(cases_per_patient)
    effective = cases / (1 + (sum(n * n for n in cases_per_patient) / cases - 1) * correlation)
    # Two agents cannot differ by more than they disagree, so on few cases the disagreement must be larger.
    return min(1.0, max(_Z * math.sqrt(_DISAGREEMENT / effective), _Z**2 / effective))


def _power(benchmark: AuditedBenchmark) -> list[Finding]:
    sizes = Counter(row.reference.group for row in benchmark.rows).values()
    least, likely, most = (100 * detectable_difference(sizes, correlation) for correlation in (0, _CORRELATION, 1))
    reach = f"can detect a difference of about {likely:.1f} points"
    reach = reach if likely < 100 else "are too few to detect any difference"
    message = (
        f"{len(benchmark.rows):,} cases from {len(sizes):,} patients {reach} between two agents' pass rates "
        f"(paired, two-sided 5%, 80% power), if the agents disagree on {max(_DISAGREEMENT, likely / 100):.0%} of cases"
    )
    if least < most:
        message += (
            f" and a patient's cases correlate at {_CORRELATION}; {least:.1f} with no correlation, {most:.1f} with full"
        )
    fix = "To detect half the difference, use four times the patients." if likely < 100 else "Add patients."
    return [Finding(check="power", severity="info", count=len(benchmark.rows), message=f"{message}.", fix=fix)]
