"""Do the 95% intervals cover, and does the paired test hold its level? Run as `python -m benchmarks.coverage`.

Each trial draws patients with one or more three-class cases. A system is right where a normal variable, shared in
part by a patient's cases and in part by all systems, falls below a threshold. So the true accuracy and macro-F1
are known exactly. The metrics, intervals and test are the product's own.
"""

import argparse
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from overread.core.score import Score
from overread.metrics.inference import interval_of_sums, paired_contrast, sum_by_group, swap_test
from overread.runner.aggregation import tally_matrix
from overread.suites.qa.scoring import METRICS, class_tally

SHARES = np.array([0.5, 0.3, 0.2])
GAP = 0.08  # How far the weaker system's accuracy lies below the stronger's.
AGREEMENT = 0.5  # The correlation between two systems' variables.


@dataclass(frozen=True)
class Design:
    metric: str
    patients: int
    most_cases: int  # A patient has from 1 to this many.
    correlation: float  # Between the variables of one patient's cases.
    accuracy: float


@dataclass(frozen=True)
class Rates:
    single: float
    difference: float
    false_positive: float
    disagreement: float  # The difference's interval excludes zero or p is below 0.05, but not both.


DESIGNS = (
    Design("accuracy", 200, 1, 0.0, 0.7),
    Design("accuracy", 200, 4, 0.5, 0.9),
    Design("accuracy", 100, 8, 0.8, 0.5),
    Design("accuracy", 50, 8, 0.2, 0.7),
    Design("accuracy", 50, 4, 0.5, 0.9),
    Design("accuracy", 20, 8, 0.5, 0.7),
    Design("macro_f1", 100, 4, 0.5, 0.7),
    Design("macro_f1", 30, 8, 0.2, 0.8),
    # The limits: very few patients, and very few errors.
    Design("accuracy", 10, 4, 0.5, 0.7),
    Design("accuracy", 30, 1, 0.0, 0.95),
)


def truth(metric: str, accuracy: float) -> float:
    """A wrong answer names either other class equally often."""
    said = accuracy * SHARES + (1 - accuracy) * (1 - SHARES) / 2
    return accuracy if metric == "accuracy" else float(np.mean(2 * accuracy * SHARES / (SHARES + said)))


def _answers(design: Design, generator: np.random.Generator) -> tuple[list[str], list[np.ndarray]]:
    """Each case's patient, and as 3 * truth + answer the cases of two equal systems and a weaker one."""
    patient = np.repeat(np.arange(design.patients), generator.integers(1, design.most_cases + 1, design.patients))

    def variable() -> np.ndarray:
        of_patient, of_case = generator.normal(size=design.patients)[patient], generator.normal(size=len(patient))
        return math.sqrt(design.correlation) * of_patient + math.sqrt(1 - design.correlation) * of_case

    true, difficulty, systems = generator.choice(3, len(patient), p=SHARES), variable(), []
    for accuracy in (design.accuracy, design.accuracy, design.accuracy - GAP):
        right = math.sqrt(AGREEMENT) * difficulty + math.sqrt(1 - AGREEMENT) * variable() < ndtri(accuracy)
        systems.append(3 * true + np.where(right, true, (true + generator.integers(1, 3, len(true))) % 3))
    return list(map(str, patient)), systems


def simulate(design: Design, *, trials: int, resamples: int, seed: int = 0) -> Rates:
    outcomes = [
        Score(case="", passed=a == b, values={"accuracy": float(a == b), "macro_f1": class_tally("", a, b)})
        for a in "012"
        for b in "012"
    ]
    matrix, value = tally_matrix(next(metric for metric in METRICS if metric.key == design.metric), outcomes)
    tallies, generator, found = matrix.toarray(), np.random.default_rng(seed), []
    strong, weak = (truth(design.metric, accuracy) for accuracy in (design.accuracy, design.accuracy - GAP))
    for trial in range(trials):
        patients, systems = _answers(design, generator)
        one, equal, weaker = (sum_by_group(tallies[answers], patients) for answers in systems)
        low, high = interval_of_sums(one, value, resamples=resamples, seed=trial)
        contrast = paired_contrast(one, weaker, value, resamples=resamples, seed=trial)
        least, most = contrast.interval
        p = swap_test(one, equal, value, swaps=5 * resamples, seed=trial)[0]
        disagree = (least > 0 or most < 0) != (contrast.p < 0.05)
        found.append((low <= strong <= high, least <= strong - weak <= most, p < 0.05, disagree))
    return Rates(*np.mean(found, axis=0).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--resamples", type=int, default=300, help="The product takes 2,000.")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    print(f"{asked.trials} trials a row: a rate near 5% or 95% has a standard error of ", end="")
    print(f"{100 * math.sqrt(0.05 * 0.95 / asked.trials):.1f} points.\n")
    print(
        "| Metric | Patients | Cases each | Correlation | Accuracy | One run | Difference | False positive | Disagree |"
    )
    print("|---" * 9 + "|")
    for d in DESIGNS:
        rates = simulate(d, trials=asked.trials, resamples=asked.resamples, seed=asked.seed)
        cases = f"1 to {d.most_cases}" if d.most_cases > 1 else "1"
        cells = [d.metric, d.patients, cases, d.correlation, d.accuracy, *(f"{r:.1%}" for r in vars(rates).values())]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
