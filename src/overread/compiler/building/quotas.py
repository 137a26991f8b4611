"""How many items each task gets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import floor

from overread.compiler.catalogue import catalogue
from overread.compiler.specification import Task


def quotas(tasks: Sequence[Task], capacity: Mapping[str, int], total: int) -> dict[str, int]:
    """By task id. Fixed counts come first, and the rest is shared over categories, then types, then tasks."""
    given = {task.id: min(task.items.count, capacity[task.id]) for task in tasks if task.items.count}
    tree: dict[str, dict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        if task.id not in given:
            tree[catalogue()[task.type].category][task.type].append(task)
    room = {
        category: {kind: sum(capacity[task.id] for task in members) for kind, members in kinds.items()}
        for category, kinds in tree.items()
    }
    rest = max(total - sum(given.values()), 0)
    for category, share in apportion(rest, {name: sum(kinds.values()) for name, kinds in room.items()}).items():
        for kind, count in apportion(share, room[category]).items():
            members = tree[category][kind]
            weights = {task.id: task.items.weight for task in members}
            given |= apportion(count, {task.id: capacity[task.id] for task in members}, weights)
    return {task.id: given[task.id] for task in tasks}


def apportion(total: int, capacity: Mapping[str, int], weights: Mapping[str, float] | None = None) -> dict[str, int]:
    """Split `total` by largest remainder. What one cannot hold goes to the others; a tie goes to the first name."""
    unfilled = {name: Fraction(str(weights[name])) if weights else Fraction(1) for name in sorted(capacity)}
    given: dict[str, int] = {}
    while True:
        rest, whole = total - sum(given.values()), sum(unfilled.values())
        exact = {name: rest * weight / whole for name, weight in unfilled.items()}
        full = [name for name in unfilled if capacity[name] <= exact[name]]
        if not full:
            break
        for name in full:
            given[name] = capacity[name]
            del unfilled[name]
    given |= {name: floor(share) for name, share in exact.items()}
    for name in sorted(exact, key=lambda name: -(exact[name] % 1))[: total - sum(given.values())]:
        given[name] += 1
    return given
