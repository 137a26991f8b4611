"""Speed beside peers. Each other module here has `rows()`, which checks that the values agree and then times both."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    """`peer / ours` should reach `target`. Both are seconds, unless `unit` says otherwise."""

    work: str
    peer_name: str
    ours: float
    peer: float
    target: float | None = None
    unit: str = "s"

    def __str__(self) -> str:
        ratio = self.peer / self.ours
        verdict = "" if self.target is None else f"{self.target:.3g}×, {'met' if ratio >= self.target else 'missed'}"
        amounts = (f"{amount:.3g} {self.unit}" for amount in (self.ours, self.peer))
        return f"| {' | '.join([self.work, self.peer_name, *amounts, f'{ratio:.3g}×', verdict])} |"


def race(*contestants: Callable[[], object], rounds: int = 5, clock: Callable[[], float] = time.perf_counter) -> list:
    """Each one's median time. They take turns, so that a change in the machine's load falls on all alike."""
    times = [[] for _ in contestants]
    for _ in range(rounds):
        for contestant, own in zip(contestants, times, strict=True):
            start = clock()
            contestant()
            own.append(clock() - start)
    return [median(own) for own in times]
