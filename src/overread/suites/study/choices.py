"""Reading which option was chosen for each of a case's questions."""

import re
from collections.abc import Mapping, Sequence

from overread.core.submission import answer_text
from overread.metrics.answers import Extracted, extract_choice, extract_text
from overread.metrics.answers.statements import CORRECTION, read_reply
from overread.metrics.grading import same_answer
from overread.suites.study.types import Question

# Under which MedFlowBench's pathology answers name their class.
LABEL_KEYS = ("wsi_label", "largest_metastasis")
_EXPLICIT = ("final_answer", "answer_label", "answer_tag", "boxed")
_CONFLICT: Extracted[str] = Extracted(None, "conflict", "ambiguous")
# "2B", "2. B (T2)" or, in a list, "2. B - T2". Neither "2. a node" nor "2A/B" chooses.
_SLOT = re.compile(
    r"Q?(?P<number>[1-9])(?!\W{1,3}(?-i:[aAI] [a-z]))[.:)=\s-]{0,4}\(?"
    r"(?P<letter>[A-Z])(?![A-Z]|(?:/| or )[A-Z]\b|/[A-Z])\)?"
    r"(?: ?\((?P<gloss>[^()\n]{0,200})\)|(?:[.:]| -|(?<=\))) [A-Z][^\n]{0,200}(?=\n\s{0,4}\d))?",
    re.I,
)
_BETWEEN = re.compile(r"[\s,;.|/-]{0,8}")

Run = tuple[tuple[int, str, str], ...]
"""Each slot's question number, its letter, and what follows in brackets."""


def read_options(given: Mapping[str, object], after: str, questions: Sequence[Question]) -> dict[str, Extracted[str]]:
    """By question. An answer is given under the question's key, as a string such as `1A2C`, or plainly.

    An explicit answer `after` the reply's JSON object replaces the object's.
    """
    text = answer_text(given)
    run = _numbered(text, questions)
    numbered = _chosen(run, questions)
    lone = [question.key for question in questions if question.counts]
    found = {}
    for number, question in enumerate(questions, start=1):
        keys = [
            question.key,
            f"{question.key}_option",
            *([str(number)] if len(questions) > 1 else ["selected_option", *LABEL_KEYS]),
        ]
        stated = [answer_text({"answer": given[key]}) for key in keys if given.get(key) is not None]
        if stated:
            found[question.key] = _agreed([_option(said, question) for said in stated])
        elif question.key in numbered or run.failure == "ambiguous":
            found[question.key] = numbered.get(question.key, _CONFLICT)
        elif lone == [question.key] and not numbered:
            found[question.key] = _option(text, question)
        else:
            found[question.key] = Extracted(None, "no_answer", extract_text(text).failure or "unparseable")
    if (last := _numbered(after, questions)).value:
        later = _chosen(last, questions) if last.rule in _EXPLICIT else {}
    else:
        said = {question.key: _option(after, question) for question in questions if lone == [question.key]}
        later = {key: option for key, option in said.items() if option.rule in _EXPLICIT}
    return found | later


def _numbered(text: str, questions: Sequence[Question]) -> Extracted[Run]:
    """The run `1A2B…` that is marked as the answer, else the longest ones if they agree."""

    def read(part: str, explicit: bool) -> Extracted[Run] | None:
        runs = _runs(part, len(questions))
        if not runs:
            return None
        if explicit and not CORRECTION.search(part):
            line = part.partition("\n")[0]
            runs = (_runs(line, len(questions)) if " or " in line else []) or runs[:1]
        longest = [run for run in runs if len(run) == max(map(len, runs))]
        if len({tuple(slot[:2] for slot in run) for run in longest}) > 1:
            return Extracted(None, "conflict", "ambiguous")
        return Extracted(longest[0], "numbered")

    return read_reply(text, read) if len(questions) > 1 else Extracted(None, "no_answer", "unparseable")


def _runs(text: str, count: int) -> list[Run]:
    """Two or more slots in rising order. One that is missing or unreadable is passed over."""
    runs: list[list[tuple[int, str, str]]] = []
    end = 0
    for slot in _SLOT.finditer(text):
        number, gap, before = int(slot["number"]), text[end : slot.start()], text[slot.start() - 1 : slot.start()]
        if number > count or (gap and before.isalpha()):
            continue
        skipped = number - runs[-1][-1][0] - 1 if runs else -1
        rest = _BETWEEN.sub("", gap, count=1)
        if skipped < 0 or (rest and not (rest[0].isdigit() and len(rest) <= 40 * skipped)):
            if before.isalnum():
                continue
            runs.append([])
        runs[-1].append((number, slot["letter"].upper(), slot["gloss"] or ""))
        end = slot.end()
    return [tuple(run) for run in runs if len(run) > 1]


def _chosen(run: Extracted[Run], questions: Sequence[Question]) -> dict[str, Extracted[str]]:
    """A letter counts unless the brackets after it name another option."""
    chosen = {}
    for number, letter, gloss in run.value or ():
        question = questions[number - 1]
        named = [Extracted(option, "option_text") for option in question.options if gloss == option]
        chosen[question.key] = _agreed([_option(letter, question), *named])
    return chosen


def _unaliased(said: str, question: Question) -> str:
    """With each alias replaced by its option. The longest name goes first, so an option's own words stay."""
    if not question.aliases:
        return said
    names = {
        name.lower(): option for option in question.options for name in (option, *question.aliases.get(option, ()))
    }
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w-])(?:{pattern})(?!\w)", lambda name: names.get(name[0].lower(), name[0]), said, flags=re.I)


def _option(said: str, question: Question) -> Extracted[str]:
    options = question.options
    for option in options:
        if said.strip().casefold() in (option.casefold(), question.worded(option).casefold()):
            return Extracted(option, "option_text")
    said = _unaliased(said, question)
    if not question.letters:
        words = extract_text(said)
        matching = [option for option in options if words.value and same_answer(words.value, option)]
        return (
            Extracted(matching[0], words.rule)
            if len(matching) == 1
            else Extracted(None, words.rule, words.failure or "unparseable")
        )
    wordings = dict.fromkeys([options, tuple(question.meanings.get(option, option) for option in options)])
    choices = (extract_choice(said, wording) for wording in wordings)
    return _agreed([Extracted(None if c.value is None else options[c.value], c.rule, c.failure) for c in choices])


def _agreed(readings: Sequence[Extracted[str]]) -> Extracted[str]:
    """The option that all readings which found one agree on."""
    values = {reading.value for reading in readings} - {None}
    if len(values) > 1 or any(reading.failure == "ambiguous" for reading in readings):
        return _CONFLICT
    return next((reading for reading in readings if reading.value is not None), readings[0])
