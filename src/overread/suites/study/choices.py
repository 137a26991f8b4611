"""Reading which option was chosen for each of a case's questions."""

import re
from collections.abc import Mapping, Sequence

from overread.core.submission import answer_text
from overread.metrics.answers import Extracted, extract_choice, extract_text
from overread.metrics.answers.phrases import CORRECTION
from overread.metrics.answers.statements import read_reply
from overread.metrics.grading import same_answer
from overread.suites.study.types import StudyQuestion

# The JSON keys under which MedFlowBench's pathology answers name their class.
LABEL_KEYS = ("wsi_label", "largest_metastasis")
_EXPLICIT = ("final_answer", "answer_label", "answer_tag", "boxed")
_CONFLICT: Extracted[str] = Extracted(None, "conflict", "ambiguous")
# One slot of a numbered answer: "2B", "2. B (T2)" or, in a list, "2. B - T2". Neither "2. a node" nor "2A/B" is one.
_SLOT = re.compile(
    r"Q?(?P<number>[1-9])(?!\W{1,3}(?-i:[aAI] [a-z]))[.:)=\s-]{0,4}\(?"
    r"(?P<letter>[A-Z])(?![A-Z]|(?:/| or )[A-Z]\b|/[A-Z])\)?"
    r"(?: ?\((?P<gloss>[^()\n]{0,200})\)|(?:[.:]| -|(?<=\))) [A-Z][^\n]{0,200}(?=\n\s{0,4}\d))?",
    re.I,
)
_BETWEEN = re.compile(r"[\s,;.|/-]{0,8}")

_Slots = tuple[tuple[int, str, str], ...]
"""A numbered answer such as `1A2B (T2)`. Each slot has a question's number, a letter and any text in brackets."""


def read_options(
    given: Mapping[str, object], after: str, questions: Sequence[StudyQuestion]
) -> dict[str, Extracted[str]]:
    """The option chosen for each question, under its key, in a numbered answer such as `1A2C`, or as plain text.

    An explicit answer in the text `after` the reply's JSON object replaces the object's.
    """
    text = answer_text(given)
    slots = _numbered(text, questions)
    numbered = _chosen(slots, questions)
    counted = [question.key for question in questions if question.counts]
    found = {}
    for number, question in enumerate(questions, start=1):
        keys = [question.key, f"{question.key}_option"]
        keys += [str(number)] if len(questions) > 1 else ["selected_option", *LABEL_KEYS]
        stated = [answer_text({"answer": given[key]}) for key in keys if given.get(key) is not None]
        if stated:
            found[question.key] = _agreed([_read_option(said, question) for said in stated])
        elif question.key in numbered or slots.failure == "ambiguous":
            found[question.key] = numbered.get(question.key, _CONFLICT)
        elif counted == [question.key] and not numbered:
            found[question.key] = _read_option(text, question)
        else:
            found[question.key] = Extracted(None, "no_answer", extract_text(text).failure or "unparseable")
    if (last := _numbered(after, questions)).value:
        later = _chosen(last, questions) if last.rule in _EXPLICIT else {}
    else:
        said = {question.key: _read_option(after, question) for question in questions if counted == [question.key]}
        later = {key: option for key, option in said.items() if option.rule in _EXPLICIT}
    return found | later


def _numbered(text: str, questions: Sequence[StudyQuestion]) -> Extracted[_Slots]:
    """The numbered answer that is marked as the final one, or else the longest ones if they agree."""

    def read(part: str, explicit: bool) -> Extracted[_Slots] | None:
        sequences = _slot_sequences(part, len(questions))
        if not sequences:
            return None
        if explicit and not CORRECTION.search(part):
            line = part.partition("\n")[0]
            sequences = (_slot_sequences(line, len(questions)) if " or " in line else []) or sequences[:1]
        longest = [slots for slots in sequences if len(slots) == max(map(len, sequences))]
        if len({tuple(slot[:2] for slot in slots) for slots in longest}) > 1:
            return Extracted(None, "conflict", "ambiguous")
        return Extracted(longest[0], "numbered")

    return read_reply(text, read) if len(questions) > 1 else Extracted(None, "no_answer", "unparseable")


def _slot_sequences(text: str, count: int) -> list[_Slots]:
    """Every sequence of two or more slots with rising numbers. A slot that is missing or unreadable is skipped."""
    sequences: list[list[tuple[int, str, str]]] = []
    end = 0
    for slot in _SLOT.finditer(text):
        number, gap, before = int(slot["number"]), text[end : slot.start()], text[slot.start() - 1 : slot.start()]
        if number > count or (gap and before.isalpha()):
            continue
        skipped = number - sequences[-1][-1][0] - 1 if sequences else -1
        rest = _BETWEEN.sub("", gap, count=1)
        if skipped < 0 or (rest and not (rest[0].isdigit() and len(rest) <= 40 * skipped)):
            if before.isalnum():
                continue
            sequences.append([])
        sequences[-1].append((number, slot["letter"].upper(), slot["gloss"] or ""))
        end = slot.end()
    return [tuple(slots) for slots in sequences if len(slots) > 1]


def _chosen(slots: Extracted[_Slots], questions: Sequence[StudyQuestion]) -> dict[str, Extracted[str]]:
    """The option that each slot chooses. A slot is ambiguous if its letter and its brackets name different options."""
    chosen = {}
    for number, letter, gloss in slots.value or ():
        question = questions[number - 1]
        named = [Extracted(option, "option_text") for option in question.options if gloss == option]
        chosen[question.key] = _agreed([_read_option(letter, question), *named])
    return chosen


def _replace_aliases(said: str, question: StudyQuestion) -> str:
    """Replace each alias by its option. Longer names match first, so an alias within an option's name is kept."""
    if not question.aliases:
        return said
    names = {
        name.lower(): option for option in question.options for name in (option, *question.aliases.get(option, ()))
    }
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w-])(?:{pattern})(?!\w)", lambda name: names.get(name[0].lower(), name[0]), said, flags=re.I)


def _read_option(said: str, question: StudyQuestion) -> Extracted[str]:
    options = question.options
    # Two options may differ only in their letter case.
    for option in sorted(options, key=lambda option: option != said):
        if said.strip().casefold() in (option.casefold(), question.worded(option).casefold()):
            return Extracted(option, "option_text")
    said = _replace_aliases(said, question)
    if not question.letters:
        words = extract_text(said)
        matching = [option for option in options if words.value and same_answer(words.value, option)]
        if len(matching) == 1:
            return Extracted(matching[0], words.rule)
        return Extracted(None, words.rule, words.failure or "unparseable")
    wordings = dict.fromkeys([options, tuple(question.meanings.get(option, option) for option in options)])
    choices = (extract_choice(said, wording) for wording in wordings)
    return _agreed([Extracted(None if c.value is None else options[c.value], c.rule, c.failure) for c in choices])


def _agreed(readings: Sequence[Extracted[str]]) -> Extracted[str]:
    """The option on which all readings that found one agree, or a conflict if they differ."""
    values = {reading.value for reading in readings} - {None}
    if len(values) > 1 or any(reading.failure == "ambiguous" for reading in readings):
        return _CONFLICT
    return next((reading for reading in readings if reading.value is not None), readings[0])
