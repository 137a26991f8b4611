"""Reading free text: the words of an answer, and the short answer that they assert."""

import re
from collections.abc import Callable

from overread.metrics.answers.claims import IS, SEEN, SUBJECT
from overread.metrics.answers.markup import json_at, plain, strip_reasoning
from overread.metrics.answers.phrases import CORRECTION, NOUNS, REFUSAL, any_of, asked_noun, clauses_ending, lazy
from overread.metrics.answers.statements import (
    MAX_REPLY_CHARACTERS,
    Extracted,
    conflict,
    explicit_answer,
    only_refuses,
    unreadable,
)
from overread.metrics.tokens import fold_characters, tokenise

# A new line that is a sentence or a labelled part explains; a shorter one continues a list.
_EXPLANATION = lazy(rf"{any_of('discussions')} ?:|\n(?=[^\n:]{{1,30}}:|(?:\S++ ){{3}}[^\n]*[.!?])")
_NO_STATEMENT = lazy(any_of("non_statements"))


def extract_text(reply: str) -> Extracted[str]:
    """The explicit final answer, else the whole reply without reasoning and Markdown.

    A refusal or a conflict keeps its text as `value`: compare that with the reference before counting
    the failure.
    """
    said = strip_reasoning(reply)
    if not 0 < len(said) <= MAX_REPLY_CHARACTERS:
        return unreadable(reply, said)
    text = plain(said) or said
    spellings: dict[tuple[str, ...], str] = {}

    def read(stated: str) -> Extracted[str] | None:
        if _NO_STATEMENT.match(stated):
            return None
        answer = _EXPLANATION.split(stated, maxsplit=1)[0].strip() or stated
        return Extracted(spellings.setdefault(tuple(tokenise(answer)), answer), "stated")

    found = explicit_answer(text, read)
    if found and found.failure == "ambiguous":
        return Extracted(text, found.rule, found.failure)
    if found is None or found.failure:
        found = Extracted(text, "whole_reply")
    if only_refuses(found.value or ""):
        return Extracted(found.value, "refusal_phrase", "refusal")
    return found


def extract_prose(reply: str) -> Extracted[str]:
    """The reply without its reasoning, and otherwise untouched. A refusal keeps its text as `value`."""
    said = strip_reasoning(reply)
    if not 0 < len(said) <= MAX_REPLY_CHARACTERS:
        return unreadable(reply, said)
    if only_refuses(said, report=True):
        return Extracted(said, "refusal_phrase", "refusal")
    return Extracted(said, "whole_reply")


_LONGEST_PHRASE = 12
_SENTENCE_END = lazy(r"(?<!\b[A-Za-z])(?<!approx)(?<!\bvs)[.!](?: |\Z)|(?<=\b[A-Z])\.(?: (?=[A-Z])|\Z)|\n")
_REASON = lazy(
    (
        r",? (?:because|since|as (?:shown|seen|indicated|evidenced)|based on"
        r"|given the)\b|, (?:which|as)\b|(?: -|—) ?(?=(?:the|it|this|there)\b)"
    ),
    re.I,
)
_VERB = lazy(
    rf"{any_of('links', 'showing', 'indicating')}|\b(?:I|it|there|may|might|could)\b(?=[ '])|[{{}}]", re.IGNORECASE
)
_ALTERNATIVES = lazy(r"\b(?:or(?! (?:more|less|greater|fewer)\b)|versus|vs)\b", re.IGNORECASE)
_TURN = lazy(r"\b(?:but|however|instead|also|alternatively|or|could|might)\b", re.IGNORECASE)
_SOFTENER = lazy(rf"(?:{any_of('hedges', 'approximations')},? |[~≈] ?|(?i:in|on|at) (?=the )){{0,3}}")
_GLOSS = lazy(rf"(?<=\w) \((?=[A-Za-z]{{2}})(?=[^()]{{1,80}}\)){NOUNS}\)\.?\Z")
_FILLER = lazy(r" in (?:size|diameter|length|th(?:e|is) image)\.?\Z")
_FRAME = lazy(rf"(?:{SUBJECT}{IS}|{SEEN}|{any_of('choosing')}|§++:)[ :]", re.IGNORECASE)


def short_answer(words: str, question: str = "") -> Extracted[str]:
    """The word or phrase that `words`, as `extract_text` gives them, assert. It never looks at a reference."""
    text = fold_characters(words)
    rule = ""
    if cues := list(CORRECTION.finditer(text)):
        text, rule = text[cues[-1].end() :].lstrip(" ,.:!-—\n"), "correction"
    sentences = [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]
    for name, read in _SHORT_RULES:
        if sentences and (phrase := read(text, sentences, asked_noun(question))):
            if _ALTERNATIVES.search(phrase):
                return conflict()
            phrase = _FILLER.sub("", _GLOSS.sub("", phrase))
            softened = _SOFTENER.match(phrase)
            return Extracted(phrase[softened.end() if softened else 0 :] or phrase, rule or name)
    return Extracted(None, "no_answer", "unparseable")


def _is_phrase(text: str) -> bool:
    return len(text.split()) <= _LONGEST_PHRASE and not _VERB.search(text) and not REFUSAL.search(text)


def _explained(sentences: list[str]) -> bool:
    """Whether these are whole sentences that only explain: no further items of a list, and no second thoughts."""
    return all(
        len(sentence.split()) > 3 and _VERB.search(sentence) and not _TURN.search(sentence) for sentence in sentences
    )


def _only_field(text: str, sentences: list[str], asked: str) -> str | None:
    """The value of a JSON object such as `{"organ": "liver"}`."""
    found = json_at(text)
    if not found or not isinstance(found.value, dict):
        return None
    values = [value for key, value in found.value.items() if len(found.value) == 1 or key.casefold() == asked]
    return str(values[0]) if len(values) == 1 and type(values[0]) in (str, int, float) else None


def _leading_phrase(text: str, sentences: list[str], asked: str) -> str | None:
    """A phrase and then its explanation, as in "Axial. The image is a cross-section"."""
    phrase, *reason = _REASON.split(sentences[0], maxsplit=1)
    explained = (reason or sentences[1:]) and _explained(sentences[1:]) and not _TURN.search("".join(reason))
    return phrase if explained and _is_phrase(phrase) and ":" not in phrase else None


def _closing_phrase(text: str, sentences: list[str], asked: str) -> str | None:
    """Reasoning, and then "Liver" in a paragraph of its own."""
    reasoning, _, last = text.rpartition("\n\n")
    return (
        last
        if reasoning.endswith(".") and "\n" not in last and _is_phrase(last) and _explained(sentences[:1])
        else None
    )


def _statement(text: str, sentences: list[str], asked: str) -> str | None:
    """A sentence whose whole form is understood, such as "The organ shown is the liver"."""
    sentence, *reason = _REASON.split(sentences[0][:300], maxsplit=1)
    if not _explained(sentences[1:]) or _TURN.search("".join(reason)) or len(sentences[0]) > 300:
        return None
    # The sentence is tried from its start, and after each lead-in such as "Based on the image,".
    for clause in clauses_ending(sentence):
        masked = re.sub(rf"(?i)\b{asked}\b", "§" * len(asked), clause) if asked else clause
        frame, lead_in = _FRAME.match(masked), sentence.removesuffix(clause).replace("I ", "")
        if frame and _is_phrase(clause[frame.end() :]) and not _VERB.search(lead_in):
            return clause[frame.end() :]
    return None


def _phrase(text: str, sentences: list[str], asked: str) -> str | None:
    """A phrase such as "Left lung", or a list of phrases, which is one answer."""
    return text if all(map(_is_phrase, sentences)) else None


_SHORT_RULES: tuple[tuple[str, Callable[[str, list[str], str], str | None]], ...] = (
    ("json_field", _only_field),
    ("statement", _statement),
    ("leading_text", _leading_phrase),
    ("conclusion", _closing_phrase),
    ("whole_reply", _phrase),
)
