"""The rules on a whole task: its form, its scope, what it yields, and how it stands to the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from overread.compiler.catalogue import METRICS, catalogue
from overread.compiler.knowledge.meaning import is_prose, meaning_of
from overread.compiler.knowledge.words import key
from overread.compiler.resolve import Skipped, resolve
from overread.compiler.sources.annotations import Annotations
from overread.compiler.specification import Rejection, Requirement, Task
from overread.compiler.verifier.fields import field_faults
from overread.compiler.verifier.mapping import Fault, mapping_faults
from overread.compiler.verifier.scope import scope_faults
from overread.compiler.verifier.wording import wording_faults

# Two labels can agree on fewer images than this by chance.
_ENOUGH_TO_COMPARE = 20
# Per usable image. Beyond this, the few images with one finding are more likely annotated in part.
_MOST_AMBIGUOUS = 9


def verify(
    task: Task, annotations: Annotations, *, others: Sequence[Task], requirement: Requirement
) -> list[Rejection]:
    """Every rule that the task breaks and the user has not waived. `others` are the tasks that stand already."""
    evidence = task.evidence
    for name in (evidence.answer_field, evidence.target_field, evidence.region_field):
        if name is not None and name not in annotations.fields:
            return [Rejection(field=name, rule="wrong_kind", reason="The data has no such field.")]
    field = annotations.fields[evidence.target_field or evidence.answer_field]
    meaning = meaning_of(field, requirement.modalities)
    of_field = [] if evidence.target_field else field_faults(field, meaning, annotations)
    faults = [
        *((each.rule, each.reason) for each in of_field),
        *_form(task, annotations),
        *mapping_faults(task, field, meaning, requirement.modalities),
        *scope_faults(task, field, annotations, requirement),
        *_yield(task, annotations),
        *wording_faults(task, field, meaning, annotations),
        *_repeats(task, [other for other in others if other is not task], annotations),
    ]
    kept = dict.fromkeys(fault for fault in faults if fault[0] not in task.waived)
    return [Rejection(field=evidence.answer_field, rule=rule, reason=reason) for rule, reason in kept]


def _form(task: Task, annotations: Annotations) -> Iterator[Fault]:
    evidence, response, options = task.evidence, task.protocol.response, task.items.options
    field, entry = annotations.fields[evidence.answer_field], catalogue()[task.type]
    if response not in entry.responses:
        yield "wrong_kind", f"{task.type} is answered by {' or '.join(entry.responses)}, not by {response}."
    elif tuple(task.protocol.metrics) != METRICS[response]:
        yield "wrong_kind", f"A {response} task is scored by {' and '.join(METRICS[response])}."
    if (response == "box") != (field.kind in ("box", "mask") and field.marks != "feature"):
        yield "wrong_kind", f"{task.type} needs {entry.needs}, and this field is of the kind {field.kind}."
    if (task.type == "visual_grounding") != bool(evidence.target_field):
        yield "wrong_kind", "Visual grounding, and no other task, needs a target_field that names each finding."
    if response == "text" and not is_prose(field):
        yield "wrong_kind", "It holds labels. Padded into prose, they would pass for an expert's text."
    if response == "text" and annotations.layout.medium != "picture":
        yield "wrong_kind", "The study suite scores labels and their evidence, not prose."
    if response in ("choice", "yes_no") and field.kind == "prose":
        yield "wrong_kind", "It holds prose, not classes."
    offered = ("yes", "no") if response == "yes_no" else options
    if response in ("choice", "yes_no") and (strays := sorted(set(evidence.values.values()) - set(offered))):
        yield "wrong_kind", f'"{strays[0]}" is an answer but not among the options.'
    if len({key(option) for option in options}) < len(options):
        yield "duplicate", "Two of its options are the same."
    if len(options) > len(ascii_uppercase):
        yield "wrong_kind", f"It has {len(options)} options, and there are {len(ascii_uppercase)} letters."
    if evidence.region_field and response == "box":
        yield "leaking", "Its region would tell the model the box that it is asked for."


def _yield(task: Task, annotations: Annotations) -> Iterator[Fault]:
    outcomes = [each for each in resolve(task, annotations) if not each.unit.problem]
    found = [each for each in outcomes if not isinstance(each, Skipped)]
    reasons = Counter(each.reason for each in outcomes if isinstance(each, Skipped))
    if reasons["several findings"] + reasons["conflicting values"] > _MOST_AMBIGUOUS * len(found):
        yield "wrong_scope", "Nearly all its images have several findings, and nothing would say which one is meant."
    elif not found:
        yield "constant", "No image yields an item" + (f" ({', '.join(reasons)})." if reasons else ".")
    elif task.protocol.response != "box" and len(answers := {each.answer for each in found}) < 2:
        yield "constant", f'Every item would have the answer "{answers.pop()[:60]}".'


def _repeats(task: Task, others: Sequence[Task], annotations: Annotations) -> Iterator[Fault]:
    mine = _answers(task, annotations)
    for other in others:
        theirs, named = other.evidence.answer_field, f'the task {other.id} (from "{other.evidence.answer_field}")'
        if other.id == task.id:
            yield "duplicate", f"Two tasks have the id {task.id}."
        elif theirs == task.evidence.answer_field and (task.protocol.response != "box" or task.type == other.type):
            yield "duplicate", f"It has the same answer field as {named}."
        elif set(other.items.templates) & set(task.items.templates) and _alike(task.items.options, other.items.options):
            yield "duplicate", f"It asks the same question as {named}."
        elif mine and theirs in annotations.fields:
            pairs = [
                (answer, also) for item, also in _answers(other, annotations).items() if (answer := mine.get(item))
            ]
            follows = _determines([pair[::-1] for pair in pairs])
            if follows and _determines(pairs):
                yield "duplicate", f"It repeats {named}, image for image."
            elif task.type == "finding_presence" and other.protocol.response == "choice" and follows:
                yield "duplicate", f"It follows from {named}, which asks more."


def _alike(options: Sequence[str], others: Sequence[str]) -> bool:
    """One question over other options, such as frontal or lateral and then AP or PA, is another question."""
    return not options or bool(set(map(key, options)) & set(map(key, others)))


def _answers(task: Task, annotations: Annotations) -> dict[tuple[str, str], str]:
    if task.protocol.response not in ("choice", "yes_no"):
        return {}
    return {
        (each.unit.id, each.part): each.answer for each in resolve(task, annotations) if not isinstance(each, Skipped)
    }


def _determines(pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether the first of each pair fixes the second, on enough images to rule out chance."""
    following: dict[str, set[str]] = defaultdict(set)
    for first, second in pairs:
        following[first].add(second)
    counts = Counter(second for _, second in pairs)
    varied = len(pairs) - max(counts.values(), default=0) >= 4
    return len(pairs) >= _ENOUGH_TO_COMPARE and varied and all(len(seconds) == 1 for seconds in following.values())
