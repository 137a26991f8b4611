"""Which tasks the fields could support, by rule alone."""

from collections import Counter
from collections.abc import Iterator, Mapping

from overread.compiler.catalogue import catalogue
from overread.compiler.knowledge.lookup import term_within
from overread.compiler.knowledge.meaning import Meaning, header_of
from overread.compiler.knowledge.options import is_code, options_of, spelled
from overread.compiler.knowledge.words import listed, mentioned, readable
from overread.compiler.planning.design import property_name
from overread.compiler.planning.proposal import Proposal
from overread.compiler.sources.annotations import Annotations, Field
from overread.compiler.specification import Requirement


def propose(annotations: Annotations, meanings: Mapping[str, Meaning], requirement: Requirement) -> list[Proposal]:
    """Proposals in the order in which they should claim a question: the better source of a label comes first."""
    regions = [field for field in annotations.fields.values() if field.marks == "findings"]
    names = _finding_names(annotations, meanings, requirement) if regions else None
    presences = sum(meaning.type == "finding_presence" for meaning in meanings.values())
    shared = Counter(meaning.subject for meaning in meanings.values() if meaning.type)
    proposals = []
    for field in sorted((annotations.fields[name] for name in meanings), key=lambda field: _rank(field, meanings)):
        meaning = meanings[field.name]
        if field is names and not meaning.type:
            meaning = Meaning("finding_type", subject="the type of finding", basis="its place beside the boxes")
        if meaning.type is None:
            continue
        # In a checklist of findings, pneumonia is one more thing seen, not a confirmed diagnosis.
        kind = "finding_presence" if meaning.binary and meaning.type == "diagnosis" and presences >= 2 else meaning.type
        if kind == "finding_presence" and mentioned(field.documentation, ["descriptor", "attribute"]):
            kind = "finding_attribute"
        qualified = shared[meaning.subject] > 1 and not meaning.binary and _qualified(field, requirement)
        proposals.append(
            Proposal(
                field=field.name,
                type=kind,
                subject=f"the {readable(header_of(field))}" if qualified else meaning.subject,
                region_field=regions[0].name if regions and _needs_pointing(field, kind, annotations) else None,
                reason=f"Recognised by {meaning.basis}.",
            )
        )
    kinds = Counter(proposal.type for proposal in proposals)
    proposals = [
        each.model_copy(update={"name": property_name(annotations.fields[each.field])})
        if kinds[each.type] > 1
        else each
        for each in proposals
    ]
    return [*proposals, *(proposal for region in regions for proposal in _localizations(region, names, annotations))]


def _rank(field: Field, meanings: Mapping[str, Meaning]) -> tuple[bool, bool, bool]:
    coded = all(is_code(cell) and spelled(field, cell) == cell for cell in field.counts)
    return meanings[field.name].binary, not mentioned(header_of(field), listed("final")), coded


def _qualified(field: Field, requirement: Requirement) -> bool:
    """Whether the header tells the field from another of its kind by a place or a finding, not by who labelled it."""
    header = header_of(field)
    if mentioned(header, field.counts):
        return False
    return bool(mentioned(header, [*listed("sides"), *listed("places")]) or term_within(header, requirement.modalities))


def _needs_pointing(field: Field, kind: str, annotations: Annotations) -> bool:
    """Whether a label of single findings would mostly be lost unless the question says which one is meant."""
    labelled = [unit for unit in annotations.units if unit.values(field.name)]
    several = sum(unit.findings > 1 for unit in labelled)
    return field.level == "lesion" and catalogue()[kind].of_finding and 2 * several > len(labelled)


def _finding_names(annotations: Annotations, meanings: Mapping[str, Meaning], requirement: Requirement) -> Field | None:
    """The field that says what is in each box."""
    for name, meaning in meanings.items():
        field = annotations.fields[name]
        if meaning.type == "finding_type" and not meaning.binary:
            return field
    for name, meaning in meanings.items():
        field = annotations.fields[name]
        labels = field.kind == "category" and mentioned(header_of(field), listed("heads")["finding_type"])
        options = options_of(field, meaning.concept, requirement.modalities).values() if labels else ()
        beside = field.level == "lesion" and meaning.type in (None, "diagnosis", "anatomy_identification")
        if beside and not meaning.hidden and options and not any(map(is_code, options)):
            return field
    return None


def _localizations(region: Field, names: Field | None, annotations: Annotations) -> Iterator[Proposal]:
    reason = "Its boxes are given." if region.kind == "box" else "Each box is the tight extent of its mask."
    subject = "the abnormality" if names else "the lesion"
    yield Proposal(field=region.name, type="detection", subject=subject, reason=reason)
    if names:
        yield Proposal(field=region.name, type="visual_grounding", target_field=names.name, reason=reason)
