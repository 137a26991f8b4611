"""Every item that each task could have, in the order in which they are drawn."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from overread.compiler.resolve import Candidate, Skipped, resolve
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Sampling, Task

NO_IMAGE = "no image"


def rank(seed: int, *names: str) -> bytes:
    """A seeded place in a random order. It depends on nothing else, so new data moves no old item past another."""
    return hashlib.sha256("\0".join((str(seed), *names)).encode()).digest()


@dataclass(frozen=True)
class Pool:
    task: Task
    candidates: dict[str, Candidate]  # By source id.
    skipped: Counter[str]

    @classmethod
    def of(cls, task: Task, annotations: Annotations) -> "Pool":
        pool = cls(task, {}, Counter())
        for found in resolve(task, annotations):
            if found.unit.problem or found.unit.image is None:
                pool.skipped[NO_IMAGE if found.unit.image is None else "unusable image or mask"] += 1
            elif isinstance(found, Skipped):
                pool.skipped[found.reason] += 1
            else:
                pool.candidates["/".join(filter(None, (task.id, found.unit.id, found.part)))] = found
        return pool

    def label(self, source_id: str) -> str:
        """The class of an item: its option or its target. Texts and unnamed boxes have none."""
        candidate = self.candidates[source_id]
        return "" if self.task.protocol.response == "text" else candidate.answer or candidate.target

    def queue(self, sampling: Sampling) -> list[list[str]]:
        """The source ids in seeded order: one list for each class if they are to be balanced, else one in all."""
        classes = defaultdict(list)
        for source_id in sorted(self.candidates, key=lambda source_id: rank(sampling.seed, "draw", source_id)):
            classes[self.label(source_id) if sampling.balance else ""].append(source_id)
        return [classes[name] for name in sorted(classes, key=lambda name: rank(sampling.seed, self.task.id, name))]


def in_turn(queues: Iterable[Iterable[str]]) -> Iterator[str]:
    """One from each queue, round after round. A queue is asked only when its turn has come."""
    active = [iter(queue) for queue in queues]
    while active:
        remaining = []
        for queue in active:
            if (name := next(queue, None)) is not None:
                remaining.append(queue)
                yield name
        active = remaining
