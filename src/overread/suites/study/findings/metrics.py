"""The metrics of a benchmark that asks for every lesion, and what one case adds to each."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from overread.core.score import Key, Metric, Tally, Totals
from overread.metrics.froc import Curve, RankedMarks, froc_score
from overread.suites.study.findings.matching import Matching

# FROC's keys. These two sort first, and each of the others is "hit" or "false" with a confidence.
_LESIONS, _CASES = ("", "all lesions"), ("", "cases")


def curve_of(keys: Sequence[Key]) -> Callable[[Totals], Curve | None]:
    """Given the sorted keys of FROC's tallies, makes the function from their totals to the curve, if there is one."""
    marks = RankedMarks([float(confidence) for _, confidence in keys[2:]], [kind == "hit" for kind, _ in keys[2:]])
    return lambda totals: marks.curve(totals[2:], lesions=totals[0], cases=totals[1]) if totals[0] else None


def _froc(keys: Sequence[Key]) -> Callable[[Totals], float]:
    curve = curve_of(keys)
    return lambda totals: froc_score(found) if (found := curve(totals)) else math.nan


FINDINGS_METRICS = (
    Metric(
        "lesion_recall",
        "Lesion recall",
        "Lesions with a mark inside, over all lesions; n counts their cases.",
        also_per_case=True,
    ),
    Metric(
        "false_marks",
        "False marks",
        "Marks in no lesion. Marking nothing gives none, so read it beside recall.",
        unit="per case",
        higher_is_better=False,
        best=0.0,
    ),
    Metric(
        "froc",
        "FROC",
        "Mean recall at 1/8, 1/4, 1/2, 1, 2, 4 and 8 false marks a case, taking marks by confidence.",
        pool=_froc,
        first_key_weighs=True,
    ),
    Metric(
        "diameter_error_mm",
        "Diameter error",
        "Mean over all lesions. One that is missed or has no size costs its whole diameter, and none costs more.",
        unit="mm",
        also_per_case=True,
        higher_is_better=False,
        best=0.0,
    ),
    Metric("complete_read", "Complete read", "The right answer, every lesion, and no false mark."),
    Metric(
        "grounded_recall",
        "Grounded recall",
        "Lesions that were marked, and visible in a frame before the answer.",
        also_per_case=True,
    ),
)


def over_lesions(total: float, lesions: int) -> Tally:
    """One case's part in a mean over all cases' lesions."""
    return [(("", "sum"), float(total)), (("", "cases"), float(lesions))]


def mark_values(matching: Matching) -> dict[str, float | Tally]:
    """One case's values for the metrics that depend on its findings alone."""
    counted, found, false = matching.counted, matching.found, matching.false
    marks = Counter(("hit", repr(float(finding.confidence))) for finding in found.values())
    marks.update(("false", repr(float(finding.confidence))) for finding in false)
    froc: Tally = [(_LESIONS, float(len(counted))), (_CASES, 1.0)]
    froc += [(key, float(count)) for key, count in sorted(marks.items())]
    values: dict[str, float | Tally] = {"false_marks": float(len(false)), "froc": froc}
    if counted:
        values["lesion_recall"] = over_lesions(len(found), len(counted))
    if true_sizes := {n: size for n in counted if (size := matching.lesions[n].diameter_mm) is not None}:
        said = {n: finding.diameter_mm or 0.0 for n, finding in found.items()}
        errors = [min(abs(said.get(n, 0.0) - size), size) for n, size in true_sizes.items()]
        values["diameter_error_mm"] = over_lesions(math.fsum(errors), len(errors))
    return values
