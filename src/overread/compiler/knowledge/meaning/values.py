"""What a field's values say by themselves."""

from collections import Counter
from collections.abc import Set

from overread.compiler.knowledge.concepts import kind_of, vocabulary
from overread.compiler.knowledge.meaning.base import Meaning, of_concept
from overread.compiler.knowledge.options import fit, known_option, spelled
from overread.compiler.knowledge.words import key, keys
from overread.compiler.sources.annotations import Field
from overread.compiler.specification import TaskType

_TYPE_OF_KIND: dict[str, TaskType] = {
    "disease": "diagnosis",
    "finding": "finding_type",
    "region": "anatomy_identification",
}


def from_values(field: Field, modalities: Set[str]) -> Meaning:
    """The values tell by themselves only if they are words of one concept, or mostly diseases, findings or regions."""
    parts = Counter[str]()
    for cell, count in list(field.counts.items())[:200]:
        parts.update({spelled(field, part): count for part in field.parts(cell)})
    common = keys("severity") | keys("yes") | keys("no") | keys("sides") | keys("normal") | keys("undecided")
    telling = [part for part in parts if key(part) not in common and len(part) > 1 and not part[0].isdigit()]
    if not telling or field.kind != "category":
        return Meaning()
    kinds = Counter[str | None]()
    for part in telling:
        kinds[kind_of(part, modalities)] += parts[part]
    fitting = [
        (fit(field, name), bool(modalities & set(concept.modalities)), -len(concept.values), name)
        for name, concept in vocabulary().concepts.items()
        if concept.values
        and not of_concept(name, modalities, "").shown_by
        and len({known_option(name, part) for part in telling} - {None}) >= min(2, len(telling) + (len(telling[0]) < 5))
    ]
    if fitting and max(fitting)[0] >= 0.9:
        return of_concept(max(fitting)[-1], modalities, "its values")
    named = {kind: count for kind, count in kinds.items() if kind}
    if sum(named.values()) < 0.6 * kinds.total():
        return Meaning()
    kind = max(named, key=lambda kind: named[kind])
    subject = {"disease": "the diagnosis", "finding": "the type of finding", "region": "the anatomical site"}[kind]
    return Meaning(_TYPE_OF_KIND[kind], subject=subject, basis="its values")
