"""Which of the candidates become items."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence

from overread.compiler.building.pools import Pool, in_turn
from overread.compiler.building.quotas import quotas
from overread.compiler.specification import Sampling


def draw(pools: Sequence[Pool], sampling: Sampling, *, barred: Container[str] = ()) -> dict[str, list[str]]:
    """The source ids of each task's items. A task that runs out, if only of room on its images, passes its share on."""
    by_id = {pool.task.id: pool for pool in sorted(pools, key=lambda pool: pool.task.id)}
    load: Counter[str] = Counter()
    drawn: dict[str, list[str]] = {task: [] for task in by_id}

    def free(pool: Pool, queue: Sequence[str]) -> Iterator[str]:
        for source_id in queue:
            if source_id not in barred and load[pool.candidates[source_id].unit.id] < sampling.per_image:
                yield source_id

    supply = {task: in_turn([free(pool, queue) for queue in pool.queue(sampling)]) for task, pool in by_id.items()}
    capacity = {task: sum(name not in barred for name in pool.candidates) for task, pool in by_id.items()}

    def take(task: str, wanted: Mapping[str, int]) -> Iterator[str]:
        while len(drawn[task]) < wanted[task]:
            if (source_id := next(supply[task], None)) is None:
                capacity[task] = len(drawn[task])
                return
            drawn[task].append(source_id)
            load[by_id[task].candidates[source_id].unit.id] += 1
            yield source_id

    while True:
        wanted = quotas([pool.task for pool in pools], capacity, sampling.items)
        # The tasks take turns, so that none finds every image full. Fixed counts go before the others.
        for fixed in (True, False):
            list(in_turn(take(task, wanted) for task, pool in by_id.items() if bool(pool.task.items.count) == fixed))
        if all(len(drawn[task]) >= count for task, count in wanted.items()):
            # Sharing anew can move a remainder, and so lower a quota that was met already.
            return {task: drawn[task][:count] for task, count in wanted.items()}
