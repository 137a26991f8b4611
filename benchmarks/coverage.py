"""Do the 95% intervals cover, and does the paired test hold its level? Run as `python -m benchmarks.coverage`.

Each trial draws patients with one or more three-class cases. A system is right where a normal variable, shared in
part by a patient's cases and in part by all systems, falls below a threshold. So the true accuracy and macro-F1
are known exactly. For Dice, a case that is not right scores 0, and the others draw an overlap around 0.9. The balanced
mean has a rare class with a fifth of the patients. The metrics, intervals and test are the product's own.
"""

import argparse
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import hstack
from scipy.special import ndtri

from overread.core.score import Metric, Score
from overread.metrics.inference import Value, cluster_interval, interval_of_sums, sum_by_group
from overread.reports.comparison.pairs import contrast_of
from overread.runner.aggregation import interval_of, tally_matrix
from overread.suites.qa.scoring import METRICS, class_tally

SHARES = np.array([0.5, 0.3, 0.2])
GAP = 0.05  # How far the other system's accuracy lies from the first's, towards the middle.
OVERLAP = (27, 3)  # The beta distribution of Dice where the lesion was found. Its mean is 0.9.
AGREEMENT = 0.5  # The correlation between two systems' variables.


@dataclass(frozen=True)
class Design:
    metric: str
    patients: int
    most_cases: int  # A patient has from 1 to this many.
    correlation: float  # Between the variables of one patient's cases.
    accuracy: float
    repeats: int = 1


@dataclass(frozen=True)
class Rates:
    single: float
    difference: float
    false_positive: float
    width: float  # Of one run's interval, as a multiple of a bootstrap's.
    difference_width: float


DESIGNS = (
    Design("accuracy", 30, 1, 0.0, 0.5),
    Design("accuracy", 200, 1, 0.0, 0.7),
    Design("accuracy", 10, 4, 0.5, 0.7),
    Design("accuracy", 50, 8, 0.2, 0.7),
    Design("accuracy", 100, 8, 0.8, 0.5),
    Design("balanced", 50, 4, 0.5, 0.7),
    Design("macro_f1", 30, 8, 0.2, 0.8),
    # Near the ends.
    Design("accuracy", 10, 1, 0.0, 0.99),
    Design("accuracy", 30, 1, 0.0, 0.95),
    Design("accuracy", 200, 1, 0.0, 0.01),
    Design("accuracy", 10, 8, 0.9, 0.9),
    Design("accuracy", 50, 8, 0.5, 0.03),
    Design("accuracy", 200, 4, 0.5, 0.9),
    Design("accuracy", 30, 2, 0.5, 0.95, repeats=3),
    Design("balanced", 30, 4, 0.5, 0.95),
    Design("dice", 20, 1, 0.0, 0.95),
    Design("dice", 100, 2, 0.5, 0.98),
    Design("macro_f1", 30, 1, 0.0, 0.95),
)
_METRICS = {metric.key: metric for metric in METRICS} | {
    "balanced": Metric("balanced", "", "", balanced=True),
    "dice": Metric("dice", "", ""),
}


def truth(metric: str, accuracy: float) -> float:
    """A wrong answer names either other class equally often."""
    said = accuracy * SHARES + (1 - accuracy) * (1 - SHARES) / 2
    if metric == "macro_f1":
        return float(np.mean(2 * accuracy * SHARES / (SHARES + said)))
    return accuracy * OVERLAP[0] / sum(OVERLAP) if metric == "dice" else accuracy


def _other(accuracy: float) -> float:
    return accuracy - GAP if accuracy >= 0.5 else accuracy + GAP


def _scores(design: Design, generator: np.random.Generator) -> tuple[list[str], list[list[Score]]]:
    """Each play's patient, and the scores of two equal systems and another. Repeats share their case's difficulty."""
    of_case = np.repeat(np.arange(design.patients), generator.integers(1, design.most_cases + 1, design.patients))
    case = np.repeat(np.arange(len(of_case)), design.repeats)
    patient = of_case[case]

    def variable(unit: np.ndarray) -> np.ndarray:
        shared, own = generator.normal(size=design.patients)[patient], generator.normal(size=len(case))[unit]
        return math.sqrt(design.correlation) * shared + math.sqrt(1 - design.correlation) * own

    def score(true: int, said: int, overlap: float, rare: bool) -> Score:
        value = float(true == said) * (overlap if design.metric == "dice" else 1)
        values = {design.metric: class_tally("", str(true), str(said)) if design.metric == "macro_f1" else value}
        return Score(case="", passed=true == said, values=values, stratum=str(rare))

    true, difficulty, systems = generator.choice(3, len(of_case), p=SHARES)[case], variable(case), []
    for accuracy in (design.accuracy, design.accuracy, _other(design.accuracy)):
        latent = math.sqrt(AGREEMENT) * difficulty + math.sqrt(1 - AGREEMENT) * variable(np.arange(len(case)))
        said = np.where(latent < ndtri(accuracy), true, (true + generator.integers(1, 3, len(true))) % 3)
        columns = true, said, generator.beta(*OVERLAP, len(true)), patient % 5 == 0
        systems.append(list(map(score, *(column.tolist() for column in columns))))
    return list(map(str, patient)), systems


def _gap(value: Value, totals: np.ndarray) -> float:
    return value(totals[: len(totals) // 2]) - value(totals[len(totals) // 2 :])


def simulate(design: Design, *, trials: int, resamples: int, seed: int = 0) -> Rates:
    """The widths come from the first twentieth of the trials, since the bootstrap is slow."""
    metric, generator, found, widths = _METRICS[design.metric], np.random.default_rng(seed), [], []
    true, other_true = (truth(design.metric, accuracy) for accuracy in (design.accuracy, _other(design.accuracy)))
    for trial in range(trials):
        patients, systems = _scores(design, generator)
        matrix, value = tally_matrix(metric, [score for scores in systems for score in scores])
        one, equal, other = (matrix.tocsr()[n * len(patients) : (n + 1) * len(patients)] for n in range(3))
        low, high = interval_of(metric, systems[0], patients, resamples=resamples)
        least, most = contrast_of(metric, one.T, other.T, value, patients, resamples=resamples).interval
        p = contrast_of(metric, one.T, equal.T, value, patients, resamples=resamples, interval=False).p
        found.append((low <= true <= high, least <= true - other_true <= most, p < 0.05))
        if trial <= trials // 20:
            single = cluster_interval(one, patients, value, seed=trial)
            both = sum_by_group(hstack([one, other]), patients)
            paired = interval_of_sums(both, partial(_gap, value), resamples=2000, seed=trial, skewed=False)
            widths.append((high - low, most - least, np.ptp(single), np.ptp(paired)))
    ours, bootstrap = np.split(np.sum(widths, axis=0), 2)
    return Rates(*np.mean(found, axis=0).tolist(), *(ours / np.maximum(bootstrap, 1e-9)).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--resamples", type=int, default=300, help="The product takes 2,000.")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    print(f"{asked.trials} trials a row: a rate near 5% or 95% has a standard error of ", end="")
    print(f"{100 * math.sqrt(0.05 * 0.95 / asked.trials):.1f} points.\n")
    print("| Metric | Patients | Cases each | Correlation | Accuracy | One run | Difference | False positive | Width |")
    print("|---" * 9 + "|")
    for d in DESIGNS:
        r = simulate(d, trials=asked.trials, resamples=asked.resamples, seed=asked.seed)
        cases = (f"1 to {d.most_cases}" if d.most_cases > 1 else "1") + f", {d.repeats} repeats" * (d.repeats > 1)
        rates = (f"{rate:.1%}" for rate in (r.single, r.difference, r.false_positive))
        width = f"{r.width:.2f}, {r.difference_width:.2f}"
        cells = [d.metric, d.patients, cases, d.correlation, d.accuracy, *rates, width]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
