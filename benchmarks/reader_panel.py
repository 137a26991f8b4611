"""How often is a model wrongly called non-inferior to a panel? Run as `python -m benchmarks.reader_panel`.

As in Roe and Metz's model, an answer is right where a sum of normal variables falls below a threshold. The terms are
the reader's, the patient's, the case's, the reader's with the patient, and the reader's with the case. The model has no
reader's term. So the accuracy of the model, and that of readers in general, are known exactly. A patient has 1 to 3
cases. The interval is the product's own.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtri, stdtrit

from overread.metrics.readers import Floats, PanelMean, unseen_share

MARGIN = 0.05
READERS, PATIENTS, ACCURACIES = (2, 3, 5, 10), (10, 30, 100, 300), (0.3, 0.7, 0.85, 0.95)
SPREADS = (0.075, 0.3)  # Of the reader's term. At an accuracy of 0.7, readers differ by about 2.6 and 10 points.
SHARED = (0.5, 0.9)  # The share of the other terms' variance that is the patient's and the case's, for all alike.
_CHUNK = 250


@dataclass(frozen=True)
class Design:
    readers: int
    patients: int
    accuracy: float  # Of readers in general.
    spread: float
    shared: float


@dataclass(frozen=True)
class Rates:
    """The first four are of a model that is worse by exactly the margin, and should be at most 2.5%."""

    error: float  # It is called non-inferior.
    hillis: float  # The same, by Student's t on Hillis's degrees of freedom.
    naive: float  # The same, by a paired t test over patients that takes the readers as fixed.
    inferior: float  # It is called inferior.
    power: float  # A model as good as the readers is called non-inferior.
    coverage: float  # The panel's own interval holds the accuracy of readers in general.


def simulate(
    patients: int,
    shared: float,
    trials: int,
    *,
    readers: Sequence[int] = READERS,
    accuracies: Sequence[float] = ACCURACIES,
    spreads: Sequence[float] = SPREADS,
) -> dict[Design, Rates]:
    """The rates of several designs, which share their random draws."""
    generator = np.random.default_rng([patients, round(100 * shared)])
    sizes = 1 + np.arange(patients) % 3
    patient, starts, unseen = np.repeat(np.arange(patients), sizes), sizes.cumsum() - sizes, unseen_share(sizes[None])
    found: dict[Design, list[Floats]] = {}

    def normal(rows: int, columns: int, variance: float) -> Floats:
        return generator.standard_normal((_CHUNK, rows, columns)) * variance**0.5

    def jackknife(right: Floats) -> tuple[Floats, Floats]:
        sums = np.add.reduceat(right, starts, axis=-1, dtype=np.float64)
        totals = sums.sum(axis=-1)
        return totals / sizes.sum(), (totals[..., None] - sums) / (sizes.sum() - sizes)

    for _ in range(-(-trials // _CHUNK)):
        everyone = 1 + max(readers)
        of_patients = normal(1, patients, shared / 2) + normal(everyone, patients, (1 - shared) / 2)
        of_cases = normal(1, len(patient), shared / 2) + normal(everyone, len(patient), (1 - shared) / 2)
        hardness = of_patients[..., patient] + of_cases
        for accuracy, spread in product(accuracies, spreads):
            threshold = ndtri(accuracy) * (1 + spread**2) ** 0.5 + normal(max(readers), 1, spread**2)
            values, rest = jackknife(hardness[:, 1:] < threshold)
            models = [jackknife(hardness[:, :1] < ndtri(level)) for level in (accuracy - MARGIN, accuracy)]
            for count in readers:
                own = PanelMean.of(values[:, :count], rest[:, :count])
                worse, equal = (PanelMean.of(values[:, :count], rest[:, :count], model) for model in models)
                outcomes = _outcomes(worse, equal, own, accuracy, unseen)
                found.setdefault(Design(count, patients, accuracy, spread, shared), []).append(outcomes)
    return {design: Rates(*np.mean(chunks, axis=0)) for design, chunks in found.items()}


def _outcomes(worse: PanelMean, equal: PanelMean, own: PanelMean, accuracy: float, unseen: float) -> Floats:
    low, high = worse.interval(unseen)
    hillis = stdtrit(np.nan_to_num(worse.hillis_df, nan=1e6).clip(max=1e6), 0.975) * worse.standard_error
    naive = stdtrit(worse.patients - 1, 0.975) * np.sqrt(worse.fixed)
    passes = [end > -MARGIN for end in (low, worse.value - hillis, worse.value - naive)]
    least, most = own.interval(unseen)
    others = [high < -MARGIN, equal.interval(unseen)[0] > -MARGIN, (least <= accuracy) & (accuracy <= most)]
    return np.mean([*passes, *others], axis=1)


def summary(found: dict[Design, Rates]) -> Iterator[str]:
    """A Markdown table. An error is that of the worst design in its row, and power is at an accuracy of 0.85."""
    yield "| Readers | Patients | Error | At accuracy 0.3 | Hillis | Naive | Wrongly inferior | Power | Coverage |"
    yield "|---" * 9 + "|"
    for readers, patients in product(READERS, PATIENTS):
        row = {each: rates for each, rates in found.items() if (each.readers, each.patients) == (readers, patients)}
        usual = [rates for each, rates in row.items() if each.accuracy > 0.5]
        worst = [
            max(rates.error for rates in usual),
            max(rates.error for each, rates in row.items() if each.accuracy < 0.5),
            max(rates.hillis for rates in usual),
            max(rates.naive for rates in usual),
            max(rates.inferior for rates in row.values()),
        ]
        power = ", ".join(f"{row[Design(readers, patients, 0.85, spread, SHARED[0])].power:.0%}" for spread in SPREADS)
        coverage = min(rates.coverage for rates in row.values())
        yield f"| {readers} | {patients} | {' | '.join(f'{rate:.1%}' for rate in worst)} | {power} | {coverage:.1%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--each", action="store_true", help="Also print every design.")
    arguments, found = parser.parse_args(), dict[Design, Rates]()
    for patients, shared in product(PATIENTS, SHARED):
        found |= simulate(patients, shared, arguments.trials)
    print("\n".join(summary(found)))
    for design, rates in found.items() if arguments.each else ():
        print(design, " ".join(f"{name} {rate:.3f}" for name, rate in vars(rates).items()))


if __name__ == "__main__":
    main()
