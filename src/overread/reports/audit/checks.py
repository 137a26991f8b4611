"""Every check, run in turn."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from overread.core.audit import Finding, Severity
from overread.core.benchmark import read_manifest
from overread.errors import InputError
from overread.reports.audit import balance, giveaways, integrity
from overread.reports.audit.controls import ControlChecks
from overread.reports.audit.identifiers import identifying
from overread.reports.audit.overlap import Other, Overlap, open_other
from overread.reports.audit.power import power
from overread.reports.audit.record import Audit, NotCheckedError
from overread.reports.audit.subject import Subject

Check = Callable[[], list[Finding]]


def audit_benchmark(root: Path, against: Sequence[Path]) -> Audit:
    manifest = read_manifest(root)
    findings, passed, not_checked = integrity.changed_lists(root, manifest), [], {}
    if findings:
        not_checked["all others"] = "the lists cannot be trusted"
    else:
        for name, check in _checks(Subject(root), [open_other(path) for path in against]).items():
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
    return Audit(
        benchmark=manifest.name,
        suite=manifest.suite,
        cases=manifest.cases,
        findings=tuple(sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))),
        passed=tuple(passed),
        not_checked=not_checked,
    )


def _checks(subject: Subject, others: Sequence[Other]) -> dict[str, Check]:
    plan = subject.plan
    controls, overlap = ControlChecks(plan), Overlap(subject)

    def against() -> list[Finding]:
        if not others:
            raise NotCheckedError("give training data with --against")
        return [finding for other in others for finding in overlap.against(other)]

    def identifiers() -> list[Finding]:
        if not subject.public:
            raise NotCheckedError("the benchmark has no public files")
        return identifying(subject.files, list(subject.public), subject.case_of)

    return {
        "hashes": partial(integrity.changed_files, subject),
        "stray_files": partial(integrity.stray_files, subject),
        "oracle": controls.oracle,
        "blind": controls.blind,
        "class_balance": partial(balance.classes, subject),
        "option_position": partial(balance.positions, subject),
        "option_length": partial(balance.lengths, subject),
        "readable": overlap.unreadable,
        "answer_in_id": partial(giveaways.by_id, subject),
        "answer_in_file": lambda: giveaways.by_file(subject, {n: s.size for n, s in overlap.signatures.items()}),
        "answer_in_header": partial(giveaways.by_header, subject),
        "answer_in_question": partial(giveaways.by_question, subject),
        "duplicates": overlap.duplicates,
        "splits": overlap.splits,
        "against": against,
        "identifiers": identifiers,
        f"{plan.suite.name}_suite": lambda: plan.suite.audit(list(plan.items.values()), subject.files),
        "power": partial(power, subject),
    }
