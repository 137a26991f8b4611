"""The rules on whether a label belongs to the very image or finding that a question shows."""

from collections.abc import Iterator

from overread.compiler.knowledge.meaning import header_of
from overread.compiler.knowledge.words import key, listed, mentioned, words
from overread.compiler.sources.annotations import Annotations, Field
from overread.compiler.specification import Requirement, Task
from overread.compiler.verifier.mapping import Fault


def scope_faults(task: Task, field: Field, annotations: Annotations, requirement: Requirement) -> Iterator[Fault]:
    header = header_of(field)
    if task.evidence.region_field and field.level != "lesion":
        yield "wrong_scope", f"It is a label of the {field.level}, and the question would ask it of one finding."
    several = len({unit.group for unit in annotations.units}) < len(annotations.units)
    if field.level in ("patient", "study") and several and mentioned(header, listed("whole_patient")):
        yield "wrong_scope", f"It is a label of the whole {field.level}, and need not hold for each of its images."
    if annotations.layout.medium == "picture" and _of_other_side(header, annotations, requirement):
        yield "wrong_scope", "It need not be the label of the side that the image shows."


def _side(text: str) -> str | None:
    sides = {side for side, names in listed("side_names").items() if set(words(text)) & set(map(key, names))}
    return sides.pop() if len(sides) == 1 else None


def _of_other_side(header: str, annotations: Annotations, requirement: Requirement) -> bool:
    side, shown = _side(header), _side(annotations.layout.image or "")
    if shown:
        return side != shown
    if side is None:
        return False
    one_sided = bool(requirement.modalities) and requirement.modalities <= set(listed("one_sided"))
    return one_sided or any(_tells_sides(other) for other in annotations.fields.values())


def _tells_sides(field: Field) -> bool:
    """Whether the field says, image by image, which side is shown."""
    return len(field.counts) == 2 and {_side(cell) for cell in field.counts} == {"left", "right"}
