"""The requirement role: what the goal says, beyond the words that the rules know."""

from pydantic import Field

from overread.compiler.agents.material import task_types
from overread.compiler.asking import ask
from overread.compiler.catalogue import catalogue
from overread.compiler.knowledge.concepts import vocabulary
from overread.compiler.specification import Requirement
from overread.core.model import Model
from overread.core.records import Record
from overread.core.texts import text_of


class Mention(Record):
    name: str
    words: str = Field(pattern=r"\w")


class Reading(Record):
    modality: Mention | None = None
    disease: str | None = None
    asked_for: tuple[Mention, ...]
    beyond: tuple[str, ...] = ()


async def read_goal(known: Requirement, model: Model) -> Requirement:
    """`known` with its gaps filled. The model can widen what is asked for, but not narrow it."""
    modalities = vocabulary().modalities

    def in_goal(words: str | None) -> bool:
        return bool(words and words.strip() and words.casefold() in known.goal.casefold())

    def faults(said: Reading) -> list[str]:
        modality = [said.modality] if said.modality else []
        quotes = [said.disease, *said.beyond, *(mention.words for mention in (*modality, *said.asked_for))]
        return [
            *(f'the goal does not say "{words}".' for words in quotes if words and not in_goal(words)),
            *(f'"{one.name}" is no listed modality.' for one in modality if one.name not in modalities),
            *(f'"{one.name}" is no listed task type.' for one in said.asked_for if one.name not in catalogue()),
        ]

    material = {"goal": known.goal, "modalities": list(modalities), "task_types": task_types()}
    said = await ask(model, text_of(__package__, "requirement.jinja"), material, Reading, faults=faults)
    named = said.modality and said.modality.name in modalities and in_goal(said.modality.words)
    asked = [one.name for one in said.asked_for if one.name in catalogue() and in_goal(one.words)]
    reported = " ".join(known.unsupported).casefold()
    beyond = [words for words in dict.fromkeys(said.beyond) if in_goal(words) and words.casefold() not in reported]
    return Requirement(
        goal=known.goal,
        modality=known.modality or (said.modality.name if said.modality and named else None),
        disease=known.disease or (said.disease if in_goal(said.disease) else None),
        asked_for=known.asked_for and tuple(dict.fromkeys([*known.asked_for, *asked])),
        unsupported=(*known.unsupported, *(f'"{words}": the model finds no task type for it.' for words in beyond)),
    )
