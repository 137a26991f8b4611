"""From drawn candidates to questions: the template, the order of the options, and the private subgroups."""

import re
from collections.abc import Callable, Iterator, Sequence
from math import ceil, log10
from pathlib import Path

from overread.compiler.building.pools import Pool, rank
from overread.compiler.checking import Claim
from overread.compiler.resolve import Candidate
from overread.compiler.sources.annotations import Annotations, Field
from overread.compiler.specification import Specification
from overread.core.texts import data_of
from overread.datasets.questions import Question
from overread.metrics.boxes import Box

_SLOT = re.compile(r"\{(target|region)\}")
_LONGEST_SUBGROUP = 60
# Rounding moves a region's edge by no more than this share of its side.
_REGION_ERROR = 0.05

Size = tuple[int, int]


class Wording:
    def __init__(self, spec: Specification, annotations: Annotations, size_of: Callable[[Path], Size | None]) -> None:
        self._seed = spec.sampling.seed
        self._size_of = size_of
        rejected = {rejection.field for rejection in spec.rejected}
        self._kept = [
            field
            for field in annotations.fields.values()
            if field.kind in ("category", "number") and rejected & {field.name, *field.columns}
        ]

    def claims(self, pool: Pool, source_ids: Sequence[str]) -> Iterator[Claim]:
        """These items of one task, as they would be published together."""
        task, seed = pool.task, self._seed
        options = task.items.options if task.protocol.response == "choice" else ()
        # Each class goes through the templates in turn, so the wording says nothing of the answer.
        by_class = sorted(source_ids, key=lambda name: (pool.label(name), rank(seed, "template", name)))
        templates = _dealt(by_class, len(task.items.templates), seed, f"template of {task.id}")
        shuffled = sorted(source_ids, key=lambda name: rank(seed, "position", name))
        positions = _dealt(shuffled, len(options) or 1, seed, f"position in {task.id}")
        for source_id in source_ids:
            candidate = pool.candidates[source_id]
            image = candidate.unit.image
            assert image is not None
            order = sorted(set(options) - {candidate.answer}, key=lambda option: rank(seed, source_id, option))
            if candidate.answer in options:
                order.insert(positions[source_id], candidate.answer)
            question = Question(
                source_id=source_id,
                type=task.protocol.response,
                text=self._filled(task.items.templates[templates[source_id]], candidate, image),
                images=(image,),
                answer=candidate.answer,
                options=tuple(order),
                box=candidate.box,
                task=task.id,
                patient=candidate.unit.group,
                subgroups={field.name: cell for field in self._kept if (cell := _subgroup(field, candidate))},
            )
            yield Claim(question, image, candidate.entry.origins, target=candidate.target, region=candidate.region)

    def _filled(self, template: str, candidate: Candidate, image: Path) -> str:
        # A broken image has no size, and the audit removes its items.
        size = candidate.region and self._size_of(image)
        region = _region(candidate.region, size) if candidate.region and size else ""
        values = {"target": candidate.target, "region": region}
        return _SLOT.sub(lambda slot: values[slot[1]] or slot[0], template)


def _dealt(source_ids: Sequence[str], hands: int, seed: int, purpose: str) -> dict[str, int]:
    """A number below `hands` for each, in turn. The seed decides which numbers get the remainder."""
    order = sorted(range(hands), key=lambda hand: rank(seed, purpose, str(hand)))
    return {source_id: order[index % hands] for index, source_id in enumerate(source_ids)}


def _region(box: Box, size: Size) -> str:
    left, top, right, bottom = (100 * side / whole for side, whole in zip(box, size * 2, strict=True))
    step = max(min(right - left, bottom - top), 1e-3) * _REGION_ERROR * 2
    digits = max(ceil(-log10(step)), 0)
    edges = {"left": left, "top": top, "right": right, "bottom": bottom}
    text: str = data_of(__package__, "words.toml")["region"]
    return text.format(**{name: f"{edge:.{digits}f}" for name, edge in edges.items()})


def _subgroup(field: Field, candidate: Candidate) -> str:
    own = candidate.entry.cells.get(field.name)
    cells = [own] if own and candidate.part else candidate.unit.values(field.name)
    single = len(cells) == 1 and len(field.parts(cells[0])) == 1
    return cells[0] if single and len(cells[0]) <= _LONGEST_SUBGROUP else ""
