"""Everything that a compiled benchmark holds, handed to its writer."""

from collections import Counter
from collections.abc import Sequence

from overread.compiler.building.instantiate import Instantiation
from overread.compiler.building.report import REPORT, SPECIFICATION, BuildReport, TaskReport
from overread.compiler.document import specification_text
from overread.compiler.locking import Lock
from overread.compiler.naming import Names, portable
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Sampling, Specification
from overread.core.benchmark import Description, Provenance
from overread.core.writer import BenchmarkWriter
from overread.errors import InputError, some


def assemble(
    spec: Specification, annotations: Annotations, lock: Lock, sampling: Sampling, writer: BenchmarkWriter
) -> tuple[Description, BuildReport]:
    """Add the items and the private records. `sampling` stands in for the specification's."""
    used = spec.model_copy(update={"sampling": sampling})
    if not lock.images:
        fix = "Give their folder as `images` under `sources`, or plan again with --images."
        raise InputError("no row has an image", fix=fix)
    faults: Counter[str] = Counter()
    if spec.suite == "study":
        from overread.compiler.studies import add_studies

        description = add_studies(used, annotations, writer)
        counts = Counter(reference.task for reference in writer.references)
        tasks = [
            TaskReport(id=task.id, type=task.type, items=counts[task.id], eligible=lock.eligible[task.id])
            for task in spec.tasks
        ]
        left_out = Counter(writer.left_out.values())
        notes = [f"Left out ({count}): {reason}" for reason, count in left_out.most_common()]
    else:
        made = Instantiation(used, annotations, lock.images)
        made.write(writer)
        description = Description(name=spec.name, suite="qa", provenance=Provenance(importer="compiler"))
        tasks = made.reports()
        faults.update(entry.fault for entry in made.quarantine.values())
        notes = _notes(tasks, sampling)
        if made.quarantine and not writer.references:
            first = next(iter(made.quarantine.values()))
            raise InputError(f"every item failed the audit, as {first.source_id} did: {first.reason}")
    if not writer.references:
        skipped = [f"{reason} ({count})" for task in tasks for reason, count in task.skipped.items()]
        raise InputError(f"no item can be made. {some(skipped or notes)}")
    names = Names(spec.sources)
    report = BuildReport(
        specification=lock.specification,
        sampling=sampling,
        items=len(writer.references),
        tasks=tuple(tasks),
        quarantined=faults.total(),
        faults=dict(sorted(faults.items())),
        rows_without_images=sum(len(unit.entries) for unit in annotations.units if unit.image is None),
        notes=tuple(names.scrubbed(note) for note in (*annotations.notes, *notes)),
    )
    writer.attach(SPECIFICATION, specification_text(portable(spec)))
    writer.attach(REPORT, report.model_dump_json(indent=1) + "\n")
    return description, report


def _notes(tasks: Sequence[TaskReport], sampling: Sampling) -> list[str]:
    notes = []
    built = sum(task.items for task in tasks)
    if built < sampling.items:
        notes.append(f"The data and the specification allow {built} of the {sampling.items} items that were asked for.")
    elif built > sampling.items:
        notes.append(f"The tasks' fixed counts make {built} items, where {sampling.items} were asked for.")
    if empty := [task.id for task in tasks if not task.items]:
        notes.append(f"No items: {some(empty, 20)}.")
    if constant := [task.id for task in tasks if len(task.classes) == 1 and task.type != "visual_grounding"]:
        notes.append(f"All items have the same answer in: {some(constant, 20)}.")
    return notes
