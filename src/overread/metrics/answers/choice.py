"""Reading which option a reply chooses."""

from collections.abc import Sequence

from overread.errors import InputError
from overread.metrics.answers.mentions import LetteredOptions, OptionClaim, asserted_claims
from overread.metrics.answers.statements import CORRECTION, Extracted, agreed, any_of, lazy, read_reply

_OPENING = (
    rf"""[ ("'\[<{{:]{{0,4}}+(?:{any_of("hedges")},? ){{0,2}}"""
    rf"""(?:(?i:an?|the) |{any_of("labels")}:? ?)?[("'\[]?"""
)
_BARE_LETTER = lazy(rf"""{_OPENING}([A-Za-z])[ .,:!)\]>}}"']*+""")
_LETTER_AND_TEXT = lazy(rf"{_OPENING}([A-Za-z])(?:[.:)\]]{{1,2}}| -| (?=\()) ?(.++)")
_LEADS = lazy(_OPENING)
_OPENS_LINE = lazy(rf"(?:\A|\n)(?:\d{{1,2}}[.)] )?{_OPENING}\Z")
_ENDS_LINE = lazy(r"""[ .!)\]"']{0,4}(?:\n|\Z)""")
_ENDS_CLAUSE = lazy(r"""[)\]"']{0,2}(?:[.,;!\n]|\Z| ?[(—]| - | (?:because|since|as|due to)\b)""")
_SUBJECT = lazy(rf"""[)\]"']{{0,2}}(?:\?| {any_of("links", "remarks")})""")
_CONCLUDES = lazy(rf"{any_of('conclusions')}:?\s{{0,2}}{_OPENING}\Z")
_ENDORSED = lazy(rf"""[)\]"']{{0,2}}(?: ?[:(—-])? ?(?:(?i:this) )?{any_of("endorsements")}""")
_INCIDENTAL = lazy(any_of("incidental"))
_WHOLE = lazy(rf"{any_of('wholes')} \Z")
_SECOND_CLAUSE = lazy(rf"[.,;] \w|\n| and | with |{any_of('contrasts')}")
_DISCUSSION = lazy(any_of("discussions"))


def extract_choice(reply: str, options: Sequence[str]) -> Extracted[int]:
    """The index of the chosen option, where options are lettered A, B, … Never a guess.

    A letter in use is always a label, even if it is also an option's text: with the blood groups
    O, A, B, AB, the reply "A" chooses O. A number is always an option's text, never its position.
    """
    if not 1 <= len(options) <= 26:
        raise InputError(f"A question has {len(options)} options", fix="Give it 1 to 26, one for each letter.")
    lettered = LetteredOptions(options)
    # An option may itself read "Answer: none", which must not be taken for a marker.
    if whole := _read_whole(reply.strip(), lettered):
        return whole
    return read_reply(reply, lambda text, explicit: _read(text, lettered, explicit))


def _read(text: str, options: LetteredOptions, explicit: bool) -> Extracted[int] | None:
    """Try in order: the whole text as one option, a leading or concluding claim, and the only option named."""
    if whole := _read_whole(text, options):
        return whole
    asserted = asserted_claims(text, options.mentions(text))
    lead = _lead(text, asserted, explicit)
    concluded = [claim for claim in asserted if _concludes(text, claim)] or _last_line(text, asserted)
    if lead and explicit and not CORRECTION.search(text):
        return _agreed([lead], "leading")
    if decisive := _uncorrected(text, [lead, *concluded] if lead else concluded, asserted):
        if decisive[0] is lead:
            return _agreed(decisive, "leading_letter" if lead.by_letter else "leading_text")
        return _agreed(decisive, "conclusion")
    mentioned = [claim for claim in asserted if not _in_passing(text, claim)]
    lettered = [claim for claim in mentioned if claim.by_letter]
    if any(_ENDS_CLAUSE.match(text, claim.end) for claim in lettered):
        return _agreed(lettered, "only_letter")
    if all(_incidental(text, claim) for claim in mentioned):
        return None
    return _agreed(mentioned, "only_letter" if lettered else "only_text")


def _read_whole(text: str, options: LetteredOptions) -> Extracted[int] | None:
    """Read a text that is nothing but a letter, an option's text, or both."""
    if (bare := _BARE_LETTER.fullmatch(text)) and (index := options.with_letter(bare[1])) is not None:
        return Extracted(index, "bare_letter")
    labelled = _LETTER_AND_TEXT.fullmatch(text)
    if labelled and (index := options.with_letter(labelled[1])) in options.with_text(labelled[2]):
        return Extracted(index, "letter_and_text")
    if spelled := options.with_text(text):
        # In "A Pneumonia" the A is a letter; in "A pneumonia" it is the article.
        if text.startswith("A ") and text[2:4].istitle() and text not in options.texts:
            spelled.add(0)
        return agreed(spelled, "option_text")
    return None


def _agreed(chosen: list[OptionClaim], rule: str) -> Extracted[int] | None:
    indices = {index for claim in chosen for index in claim.options}
    return None if indices == {-1} else agreed(indices, rule)


def _before(text: str, claim: OptionClaim) -> str:
    return text[max(0, claim.start - 100) : claim.start]


def _opens_line(text: str, claim: OptionClaim) -> bool:
    return bool(_OPENS_LINE.search(_before(text, claim)))


def _in_passing(text: str, claim: OptionClaim) -> bool:
    """Whether the option is only asked about, or named in the advice that follows a refusal."""
    asked = text.startswith("?", claim.end) and claim.end + 1 < len(text)
    return asked or (claim.after_refusal and not claim.by_letter)


def _incidental(text: str, claim: OptionClaim) -> bool:
    """Whether the claim is like the "normal" of "The heart is normal. There is an opacity"."""
    if not _INCIDENTAL.fullmatch(text, claim.start, claim.end) or _WHOLE.search(_before(text, claim)):
        return False
    return bool(_SECOND_CLAUSE.search(text, max(0, claim.start - 500), claim.end + 500))


def _lead(text: str, asserted: list[OptionClaim], explicit: bool) -> OptionClaim | None:
    """The claim that opens the text, unless it only opens a list of the options."""
    if not asserted or not _LEADS.fullmatch(text, 0, asserted[0].start):
        return None
    lead = asserted[0]
    if not explicit and (_SUBJECT.match(text, lead.end) or not (lead.by_letter or _ENDS_CLAUSE.match(text, lead.end))):
        return None
    for claim in asserted[1:]:
        if claim.options == lead.options:
            continue
        adjacent = claim is asserted[1] and not text[lead.end : claim.start].strip(" .,;()\n")
        if adjacent and _ENDS_LINE.match(text, claim.end):
            return None
        if not explicit and _opens_line(text, claim) and not _SUBJECT.match(text, claim.end):
            return lead if _DISCUSSION.search(text, lead.end, claim.start) else None
    return lead


def _concludes(text: str, claim: OptionClaim) -> bool:
    """Whether the claim is endorsed ("B is correct") or drawn as a conclusion ("so B.")."""
    if _ENDORSED.match(text, claim.end):
        return True
    return bool(_ENDS_CLAUSE.match(text, claim.end) and _CONCLUDES.search(_before(text, claim)))


def _last_line(text: str, asserted: list[OptionClaim]) -> list[OptionClaim]:
    """A claim alone on the last line, unless it is just the last entry in a list of the options."""
    if not asserted or "\n" not in text:
        return []
    *earlier, last = asserted
    if not (_opens_line(text, last) and _ENDS_LINE.fullmatch(text, last.end)):
        return []
    listed = [claim for claim in earlier if _opens_line(text, claim) and not _SUBJECT.match(text, claim.end)]
    repeats = any(claim.options == last.options for claim in listed) and "\n\n" in _before(text, last)[-3:]
    return [last] if repeats or not listed else []


def _uncorrected(text: str, decisive: list[OptionClaim], asserted: list[OptionClaim]) -> list[OptionClaim]:
    """The decisive claims, or what replaces them after a "Wait" or an "Actually"."""
    if not decisive:
        return []
    cut = max((cue.end() for cue in CORRECTION.finditer(text, decisive[0].end)), default=0)
    if later := [claim for claim in decisive if claim.start >= cut]:
        return later
    # A passing mention is too weak to replace an answer, but it puts that answer in doubt.
    return decisive + [claim for claim in asserted if claim.start >= cut]
