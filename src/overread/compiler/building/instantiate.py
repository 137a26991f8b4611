"""Drawing, wording and auditing until a whole draw passes, then writing it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from overread.compiler.building.drawing import draw
from overread.compiler.building.images import bare
from overread.compiler.building.pools import Pool
from overread.compiler.building.quotas import quotas
from overread.compiler.building.report import EVIDENCE, QUARANTINE, ItemEvidence, Quarantined, TaskReport
from overread.compiler.building.wording import Wording
from overread.compiler.checking import Audit, Claim
from overread.compiler.naming import Names
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Specification
from overread.core.writer import BenchmarkWriter, opaque_id
from overread.datasets.questions import Questions

# After this many failed draws, all candidates of the failing tasks are audited at once, which keeps the time linear.
_REDRAWS = 3


class Instantiation:
    """The items of a `qa` specification. `image_hashes` are those of the images' files, by unit."""

    def __init__(self, spec: Specification, annotations: Annotations, image_hashes: Mapping[str, str]) -> None:
        self._spec = spec
        self._names = Names(spec.sources)
        self._pools = [Pool.of(task, annotations) for task in spec.tasks]
        self._audit = Audit(spec)
        self._wording = Wording(spec, annotations, self._audit.size_of)
        self.quarantine: dict[str, Quarantined] = {}
        # Copies of one file are all audited, since the one that is drawn could contradict one that is not.
        copies = Counter(image_hashes.values())
        twins = {unit for unit, sha256 in image_hashes.items() if copies[sha256] > 1}
        for pool in self._pools:
            self._passes(pool, (name for name, found in pool.candidates.items() if found.unit.id in twins))
        self._drawn = self._settled()

    def _settled(self) -> dict[str, list[Claim]]:
        """A failed item is replaced by drawing anew without it, so that every balance holds in what is published."""
        failed_draws = 0
        while True:
            before = len(self.quarantine)
            drawn = draw(self._pools, self._spec.sampling, barred=self.quarantine)
            passed = {pool.task.id: self._passes(pool, drawn[pool.task.id]) for pool in self._pools}
            if len(self.quarantine) == before:
                return passed
            failed_draws += 1
            for pool in self._pools:
                if failed_draws >= _REDRAWS and len(passed[pool.task.id]) < len(drawn[pool.task.id]):
                    self._passes(pool, pool.candidates.keys() - self.quarantine.keys())

    def _passes(self, pool: Pool, source_ids: Iterable[str]) -> list[Claim]:
        # In the order of their ids, an image's items follow each other, and its rows are read once.
        claims = list(self._wording.claims(pool, sorted(source_ids)))
        for claim, fault in self._audit.faults(claims):
            question = claim.question
            self.quarantine[question.source_id] = Quarantined(
                source_id=question.source_id,
                task=question.task,
                fault=fault.kind,
                reason=self._names.scrubbed(fault.reason),
                image=self._names.of(claim.image),
                question=question.text,
                answer=str(list(question.box)) if question.box else question.answer,
            )
        return [claim for claim in claims if claim.question.source_id not in self.quarantine]

    def write(self, writer: BenchmarkWriter) -> None:
        claims = sorted((c for drawn in self._drawn.values() for c in drawn), key=lambda c: c.question.source_id)
        by_image = defaultdict(list)
        for claim in claims:
            by_image[claim.image].append(claim.question)
        questions = Questions(writer, copy=True)
        with TemporaryDirectory(prefix="overread-") as folder:
            for number, (image, asked) in enumerate(by_image.items()):
                copy = Path(folder, str(number))
                copy.write_bytes(bare(image, self._audit.pixels_of(image)))
                for question in asked:
                    questions.add(replace(question, images=(copy,)))
                copy.unlink()
        writer.attach(EVIDENCE, self._evidence(claims))
        writer.attach(QUARANTINE, (self.quarantine[name] for name in sorted(self.quarantine)))

    def _evidence(self, claims: Sequence[Claim]) -> Iterable[ItemEvidence]:
        for claim in claims:
            source_id = claim.question.source_id
            readings = tuple(
                reading.model_copy(update={"file": self._names.of(reading.file)})
                for reading in self._audit.readings(claim)
            )
            image = self._names.of(claim.image)
            yield ItemEvidence(id=opaque_id(source_id), source_id=source_id, image=image, readings=readings)

    def reports(self) -> list[TaskReport]:
        tasks, total = self._spec.tasks, self._spec.sampling.items
        shares = quotas(tasks, {task.id: task.items.count or total for task in tasks}, total)
        quarantined = Counter(entry.task for entry in self.quarantine.values())
        reports = []
        for pool in self._pools:
            drawn = self._drawn[pool.task.id]
            classes = Counter(filter(None, (pool.label(claim.question.source_id) for claim in drawn)))
            reports.append(
                TaskReport(
                    id=pool.task.id,
                    type=pool.task.type,
                    items=len(drawn),
                    eligible=len(pool.candidates),
                    shortfall=max(shares[pool.task.id] - len(drawn), 0),
                    quarantined=quarantined[pool.task.id],
                    classes=dict(sorted(classes.items())),
                    skipped=dict(sorted(pool.skipped.items())),
                )
            )
        return reports
