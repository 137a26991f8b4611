"""The order in which one reader gets the cases."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Mapping


def reading_order(patients: Mapping[str, str], seed: str) -> list[str]:
    """Shuffle the cases, which `patients` maps to their patients. The same seed always gives the same order.

    A patient's cases are spread evenly over the read, so that one is not answered from the memory of another.
    """

    def draw(*names: str) -> float:
        return int.from_bytes(hashlib.sha256(repr((seed, *names)).encode()).digest()[:6]) / 2**48

    cases_of: dict[str, list[str]] = defaultdict(list)
    for case in sorted(patients, key=draw):
        cases_of[patients[case]].append(case)
    places = {
        case: (position + draw("start", min(cases))) / len(cases)
        for cases in cases_of.values()
        for position, case in enumerate(cases)
    }
    return _without_neighbours(sorted(places, key=places.__getitem__), patients)


def _without_neighbours(cases: list[str], patients: Mapping[str, str]) -> list[str]:
    """Change the order just enough that no two cases in a row are one patient's, as far as that is possible."""
    waiting, left, order = deque(cases), Counter(patients.values()), list[str]()
    most = max(left.values(), default=0)
    while waiting:
        previous = patients[order[-1]] if order else None
        # A patient with more than half of the remaining cases needs every second place.
        crowding = [patient for patient in left if 2 * left[patient] > len(waiting)] if 2 * most > len(waiting) else []
        due = crowding[0] if crowding and crowding[0] != previous else None
        fitting = (case for case in waiting if (patients[case] == due if due else patients[case] != previous))
        order.append(case := next(fitting, waiting[0]))
        waiting.remove(case)
        left[patients[case]] -= 1
    return order
