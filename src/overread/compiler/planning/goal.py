"""Reading the goal: the modality, and which tasks it asks for."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from overread.compiler.knowledge.concepts import term_within, vocabulary
from overread.compiler.knowledge.meaning import Meaning, header_of, meaning_of
from overread.compiler.knowledge.words import joined, key, keys, listed, mentioned, spans, words
from overread.compiler.sources.annotations import Annotations, Field
from overread.compiler.specification import Requirement, Task, catalogue

_CLAUSES = re.compile(
    r"[.;:!?](?:\s|$)|\bbut\b|\s[-–—]\s|[()]|,\s*(?=only\b|just\b|and (?:only|just)\b)", re.IGNORECASE
)
_NO_NEGATION = re.compile(
    r"\bor not\b|\bwith (?:and|or) without\b|\bnot only\b|\bnot just\b|\byes or no\b", re.IGNORECASE
)


def requirement_of(goal: str, annotations: Annotations) -> Requirement:
    modalities = _stated_modalities(goal) or _inferred_modality(goal, annotations)
    term = term_within(goal, frozenset(modalities))
    disease = term[0].phrase if term and term[0].kind == "disease" else None
    return Requirement(goal=goal, modality=", ".join(modalities) or None, disease=disease)


def _stated_modalities(text: str) -> list[str]:
    def stated(name: str) -> bool:
        pictured = (f"{name} {picture}" for picture in listed("pictures"))
        return key(name) not in keys("also_answers") or bool(mentioned(text, pictured))

    named = {each: list(filter(stated, mentioned(text, it.names))) for each, it in vocabulary().modalities.items()}
    longer = [name for names in named.values() for name in names if " " in name]
    # "Fundus photograph" names one modality, though "photograph" alone is another.
    return [
        each
        for each, names in named.items()
        if any(" " in name or not mentioned(" ; ".join(set(longer) - set(names)), [name]) for name in names)
    ]


def _inferred_modality(goal: str, annotations: Annotations) -> list[str]:
    """The modality that the headers name, or else the one that most of the fields belong to."""
    texts = [
        Path(annotations.layout.table).stem,
        *(f"{field.name} {field.documentation}" for field in annotations.fields.values()),
    ]
    votes = Counter[str]()
    for text in texts:
        votes.update(_stated_modalities(text) * 3)
    for field in annotations.fields.values():
        concept = meaning_of(field, frozenset()).concept
        votes.update(vocabulary().concepts[concept].modalities if concept else ())
    votes.update(each for each, modality in vocabulary().modalities.items() if mentioned(goal, modality.names))
    return [each for each, count in votes.items() if 2 * count >= max(votes.values())]


def goal_words(name: str) -> list[str]:
    found: list[str] = listed("goal")[name]
    return found


def sides_of(goal: str) -> tuple[str, str]:
    """What the goal asks for, and what it rules out."""
    wanted, unwanted = [], []
    for clause in _CLAUSES.split(_NO_NEGATION.sub(" ", goal)):
        said = words(clause)
        excluding = set(map(joined, goal_words("excluding")))
        start = next((place[0] for run, place in spans(said) if run in excluding), len(said))
        start = 0 if mentioned(clause, goal_words("unwanted")) else start
        wanted.append(" ".join(said[:start]))
        unwanted.append(" ".join(said[start:]))
    return " ; stop ".join(wanted), " ; stop ".join(unwanted)


def names_field(text: str, field: Field, meaning: Meaning) -> bool:
    """Whether the text names this field, by its header or by a name of what it records."""
    generic = keys("filler") | {key(head) for heads in listed("heads").values() for head in heads}
    generic |= {key(word) for word in goal_words("weak")}
    own = [word for word in words(header_of(field)) if word not in keys("filler") and not word.isdigit()]
    names = [" ".join(own), meaning.subject.removeprefix("the ")]
    if own and own[-1] in map(key, [*listed("heads")["severity_grading"], "category", "type"]):
        names.append(" ".join(own[:-1]))
    if meaning.concept:
        concept = vocabulary().concepts[meaning.concept]
        names += [] if concept.needs_values else concept.names
    attribute = {key(head) for head in listed("heads")["finding_attribute"]} - {
        key(word) for word in goal_words("weak")
    }
    return bool(mentioned(text, [name for name in names if len(name) > 1 and key(name) not in generic - attribute]))


def types_named(text: str) -> dict[str, list[str]]:
    """The words of the text that ask for task types, each with its types."""
    named: dict[str, list[str]] = {}
    for name, entry in catalogue().items():
        for word in entry.goal_words:
            if mentioned(text, [word, *([f"{word.removesuffix('e')}ing"] if word.endswith(("e", "t", "y")) else [])]):
                named.setdefault(word, []).append(name)
    return named


@dataclass(frozen=True)
class Narrowing:
    asked_for: tuple[str, ...]
    left_out: Mapping[str, str]  # By task id, the reason.


def narrow(requirement: Requirement, tasks: Sequence[Task], annotations: Annotations) -> Narrowing:
    """A goal narrows the plan if it says "only", or names tasks or fields without also asking for breadth."""
    wanted, unwanted = sides_of(requirement.goal)
    fields = {task.id: annotations.fields[task.evidence.answer_field] for task in tasks}
    meanings = {name: meaning_of(field, requirement.modalities) for name, field in fields.items()}
    labelled = [task for task in tasks if task.protocol.response != "box"]

    def named_in(text: str) -> list[Task]:
        return [task for task in labelled if names_field(text, fields[task.id], meanings[task.id])]

    def chosen_by(text: str) -> set[str]:
        named, types = named_in(text), types_named(text)
        ids = {task.id for task in named}
        telling = [word for word in types if word not in goal_words("light")]
        for word, names in types.items():
            names = (
                [*names, "assessment_category"]
                if "severity_grading" in names and not any(task.type in names for task in tasks)
                else names
            )
            fitting = [task for task in tasks if task.type in names]
            # "Grade the effusion" asks for one grade, and "descriptors such as shape" for all descriptors.
            singled = any(task in named for task in fitting) and not mentioned(text, goal_words("others"))
            if word in goal_words("light") and (telling or named) and not _stands_alone(word, text, telling):
                continue
            ids |= {
                task.id
                for task in fitting
                if not singled or (task.type not in {each.type for each in named} and word not in goal_words("weak"))
            }
        return ids

    strong = [word for word in types_named(wanted) if word not in goal_words("weak")]
    # The disease that a benchmark is about is often a column too, so naming it asks for nothing in particular.
    specific = [
        task
        for task in named_in(wanted)
        if not (
            meanings[task.id].binary
            or task.type in ("diagnosis", "severity_grading", "finding_type", "modality_identification")
        )
    ]
    several = len(named_in(wanted)) > 1
    only = bool(mentioned(wanted, goal_words("only")))
    narrows = only or ((strong or specific or several) and not _is_broad(wanted))
    kept = chosen_by(wanted) if narrows and (types_named(wanted) or named_in(wanted)) else set(fields)
    # In "attributes, but not the margin" the name counts. In "attributes, but no other structures" the request does.
    ruled_out = chosen_by(unwanted) - (chosen_by(wanted) if narrows else set()) | {
        task.id for task in named_in(unwanted)
    }
    ruled_out -= {task.id for task in named_in(wanted)}
    left_out = {name: "The goal does not ask for it." for name in fields if name not in kept}
    left_out |= {name: "The goal rules it out." for name in fields if name in ruled_out}
    asked = tuple(dict.fromkeys(task.type for task in tasks if task.id not in left_out)) if left_out else ()
    return Narrowing(asked, left_out)


def _is_broad(wanted: str) -> bool:
    spanning = re.search(r"\bfrom (?:\w+ing\b.* to \w+ing|.* (?:through|up|all the way) to)\b", wanted)
    return bool(spanning or mentioned(re.sub(r"\benough to \w+", "", wanted), goal_words("broad")))


def _stands_alone(word: str, text: str, telling: Sequence[str]) -> bool:
    """Whether a word such as "classify" is a request of its own, as in "classify and locate", not "classify views"."""
    if word in goal_words("objects"):
        return False
    alone = [f"{word} and", f"lesion {word}", *(f"{other} and {word}" for other in telling)]
    alone += [f"{word} {thing}" for thing in goal_words("things")]
    return word == "type" or bool(mentioned(text, alone))
