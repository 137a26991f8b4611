"""Telling a refusal from an answer."""

from overread.metrics.answers.vocabulary import any_of, lazy
from overread.metrics.tokens import fold

REFUSAL = lazy(any_of("declines", "unknowns"))
_DECLINE = lazy(any_of("declines"))
_COURTESY = lazy(any_of("courtesies"))
_CLAUSE_BREAK = lazy(rf"[.!?;](?!\d)|\n|{any_of('contrasts')}|, (?=(?:it|this|there) )")


def only_refuses(text: str, *, report: bool = False) -> bool:
    """Whether `text` refuses and says nothing else but courtesies.

    In a `report`, "cannot be determined" is a finding, and only declining the task refuses.
    """
    refusal = _DECLINE if report else REFUSAL
    refused = False
    for clause in _CLAUSE_BREAK.split(fold(text)):
        if refusal.search(clause):
            refused = True
        elif any(character.isalnum() for character in clause) and not _COURTESY.search(clause):
            return False
    return refused
