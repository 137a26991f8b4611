"""Reading a short open answer, or free text such as a report."""

from overread.metrics.answers.extracted import Extracted
from overread.metrics.answers.markup import plain
from overread.metrics.answers.reasoning import strip_reasoning
from overread.metrics.answers.refusal import only_refuses
from overread.metrics.answers.statements import MAX_REPLY_CHARACTERS, explicit_answer, unreadable
from overread.metrics.answers.vocabulary import any_of, lazy
from overread.metrics.tokens import tokenise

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
