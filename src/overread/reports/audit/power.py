"""The smallest difference between two agents that the benchmark can detect."""

import math
from collections import Counter
from collections.abc import Collection
from statistics import NormalDist

from overread.core.audit import Finding
from overread.reports.audit.subject import Subject

_DISAGREEMENT, _CORRELATION = 0.2, 0.5
_FEWEST_PATIENTS = 6  # The paired test swaps whole patients, and five give at best p = 2 / 2**5.
_Z = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)


def detectable_difference(cases_per_patient: Collection[int], correlation: float = _CORRELATION) -> float:
    """For a paired test of two pass rates, by the normal approximation with Kish's design effect."""
    if len(cases_per_patient) < _FEWEST_PATIENTS:
        return 1.0
    cases = sum(cases_per_patient)
    effective = cases / (1 + (sum(n * n for n in cases_per_patient) / cases - 1) * correlation)
    # Two agents cannot differ by more than they disagree, so on few cases the disagreement must be larger.
    return min(1.0, max(_Z * math.sqrt(_DISAGREEMENT / effective), _Z**2 / effective))


def power(subject: Subject) -> list[Finding]:
    sizes = Counter(row.reference.group for row in subject.rows).values()
    least, likely, most = (100 * detectable_difference(sizes, correlation) for correlation in (0, _CORRELATION, 1))
    reach = f"can detect a difference of about {likely:.1f} points"
    reach = reach if likely < 100 else "are too few to detect any difference"
    message = (
        f"{len(subject.rows):,} cases from {len(sizes):,} patients {reach} between two agents' pass rates "
        f"(paired, two-sided 5%, 80% power), if the agents disagree on {max(_DISAGREEMENT, likely / 100):.0%} of cases"
    )
    if least < most:
        message += (
            f" and a patient's cases correlate at {_CORRELATION}; {least:.1f} with no correlation, {most:.1f} with full"
        )
    fix = "To detect half the difference, use four times the patients." if likely < 100 else "Add patients."
    return [Finding(check="power", severity="info", count=len(subject.rows), message=f"{message}.", fix=fix)]
