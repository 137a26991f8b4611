"""Reading which option a reply chooses. Each of `_RULES` needs positive evidence, and the first that has it decides."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from overread.errors import InputError
from overread.metrics.answers.claims import ENDS, OptionClaim, claims_in
from overread.metrics.answers.mentions import LetteredOptions
from overread.metrics.answers.phrases import MODIFIERS, UNSPACED, any_of, lazy, sentence_before
from overread.metrics.answers.statements import Extracted, agreed, conflict, read_reply
from overread.metrics.answers.yes_no import read_yes_no

_OPENING = (
    rf"""[ ("'\[<{{:|~→✓✔✅👉]{{0,4}}+(?:(?i:assistant): )?(?:{any_of("hedges")},? ){{0,2}}"""
    rf"""(?:(?i:an?|the) |{any_of("labels")}:? ?)?[("'\[]{{0,2}}"""
)
_BARE_LETTER = lazy(rf"""{_OPENING}([A-Za-z])[ .,:!)\]>}}"'|✓✔✅]*+""")
_LETTER_AND_TEXT = lazy(rf"{_OPENING}([A-Za-z])(?:[.:)\]]{{1,2}}| -| (?=\()) ?(.++)")
_LEADS = lazy(_OPENING + MODIFIERS)
_OPENS_LINE = lazy(rf"(?:\A|\n)(?:\d{{1,2}}[.)] )?{_OPENING}\Z")
_OPENS_SENTENCE = lazy(rf"(?:\A|[^:\n]\n++|[.!?] ){_OPENING}\Z")
_ENDS_LINE = lazy(r"""[ .!)\]"'✓✔✅]{0,4}(?:\n|\Z)""")
# A letter may also run on into its own wording or into the next sentence.
_AFTER_LETTER = lazy(rf"""[)\]"']? ?:|[)\]] |-| [A-Z]|[{UNSPACED}]""")
_VERB = lazy(rf"""[)\]"']{{0,2}}(?:\?| {any_of("links", "remarks")})""")
_DISCUSSION = lazy(any_of("discussions"))
_TURN = lazy(r"\b(?:but|however|yet|instead(?! of))\b(?P<rest>[^.!?\n]{0,300}+)", re.IGNORECASE)
_WITH = lazy(rf",? (?:with|and) {MODIFIERS}")
_CAVEAT = lazy(any_of("caveats"))
_INVERTED = lazy(any_of("inversions"))
_NON = lazy(r"\bnon[- ]?(?=[a-z]{4})", re.IGNORECASE)
_MARK = lazy(r"(?P<tick>\[[xX✓✔]\]|[☑✓✔✅]|\| (?i:correct|yes) \|$)|\[ ?\]|[☐✗✘❌]|\| (?i:incorrect|wrong|no) \|$")
_CELL_END = lazy(r" ?[|—]| - |(?<=\w\w): ")
_DOUBT = lazy(any_of("negations", "rejections", "inversions", "suppositions", "runners_up"))
_SHARE = lazy(r"""["']?(?::| -| =)? ?\(?(?:(?P<percent>\d{1,3}(?:\.\d++)?) ?%|(?P<fraction>0\.\d++)(?=[,)}\n]|\Z))""")
# An option in a sentence about the model itself, or one set off at the very end, may be a second thought.
_AFTERTHOUGHT = lazy(r"\bI\b|\A(?i:oh|ah|no|hmm+)\b[,! ]")
_SET_OFF = lazy(r"(?:[:—]| -|[.!\n] ?(?:\w++,? ){1,2}) ?(?:the )?\Z")


def extract_choice(reply: str, options: Sequence[str], *, question: str = "") -> Extracted[int]:
    """The index of the chosen option, where options are lettered A, B, … Never a guess.

    A letter in use is always a label, even if it is also an option's text: with the blood groups
    O, A, B, AB, the reply "A" chooses O. A number is always an option's text, never its position.
    With the `question`, more statements are understood, such as "The margin is smooth".
    """
    if not 1 <= len(options) <= 26:
        raise InputError(f"A question has {len(options)} options", fix="Give it 1 to 26, one for each letter.")
    lettered = LetteredOptions(options)
    # An option may itself read "Answer: none", which must not be taken for a marker.
    if whole := _read_whole(reply.strip(), lettered):
        return whole
    return read_reply(reply, lambda text, explicit: _read(text, lettered, question, explicit))


@dataclass(frozen=True)
class _Reply:
    """A reply, or the part of it after a marker such as "Answer:", in which case it is `explicit`."""

    text: str
    claims: list[OptionClaim]
    options: LetteredOptions
    question: str
    explicit: bool

    def having(self, *stances: str | None) -> list[OptionClaim]:
        return [claim for claim in self.claims if claim.stance in stances]

    @property
    def inverted(self) -> bool:
        """Whether the question asks for the option that does not hold."""
        return bool(_INVERTED.search(self.question.replace("or not", "")))

    def before(self, claim: OptionClaim) -> str:
        return self.text[max(0, claim.start - 100) : claim.start]

    def heads_line(self, claim: OptionClaim) -> bool:
        """Whether the claim is an entry in a list of the options, and not the subject of a sentence."""
        return bool(_OPENS_LINE.search(self.before(claim))) and not _VERB.match(self.text, claim.end)


def _read(text: str, options: LetteredOptions, question: str, explicit: bool) -> Extracted[int] | None:
    if whole := _read_whole(text, options):
        return whole
    if not any(map(_NON.search, options.texts)):
        text = _NON.sub("not ", text)
    reply = _Reply(text, claims_in(text, options.mentions(text), question), options, question, explicit)
    return next(filter(None, (rule(reply) for rule in _RULES)), None)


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


def _yes_or_no(reply: _Reply) -> Extracted[int] | None:
    """If the options are "Yes" and "No" and no letter is given, the rules for such questions apply."""
    tokens = reply.options.tokens
    if sorted(tokens) != [["no"], ["yes"]] or any(claim.by_letter for claim in reply.claims):
        return None
    found = read_yes_no(reply.text, reply.question, reply.explicit) or Extracted(None, "no_answer", "unparseable")
    index = None if found.value is None else tokens.index(["yes" if found.value else "no"])
    return Extracted(index, found.rule, found.failure)


def _ticked(reply: _Reply) -> Extracted[int] | None:
    """The one ticked line of a checklist or table, in which the other options have a cross or an empty box."""
    lines = reply.text.split("\n")
    marked = {n: marks for n, line in enumerate(lines) if (marks := list(_MARK.finditer(line)))}
    ticked = [n for n, marks in marked.items() if any(mark["tick"] for mark in marks)]
    if len(ticked) != 1 or not 1 < len(marked) <= 26 or len(marked[ticked[0]]) > 1 or reply.inverted:
        return None
    cells = {n: _CELL_END.split(_MARK.sub("", lines[n]).strip(" |\ufe0f"), maxsplit=1) for n in marked}
    named = {n: _read_whole(parts[0].strip(), reply.options) for n, parts in cells.items()}
    chosen = named[ticked[0]]
    # Under "Ruled out:", or beside "not seen", a tick does not choose.
    context = [*[line for line in lines[: min(marked)] if line.strip("|-: ")][-1:], *cells[ticked[0]][1:]]
    if not all(named.values()) or not chosen or chosen.value is None or _DOUBT.search(" ".join(context)):
        return None
    end = len("\n".join(lines[: max(marked) + 1]))
    rivals = [claim for claim in reply.having("conclusion", "statement", "description", None) if claim.start > end]
    if any(claim.start > end and chosen.value in claim.options for claim in reply.having("excluded", "set_aside")):
        return conflict()
    rivals += [claim for claim in reply.having("conclusion") if claim.start < len("\n".join(lines[: min(marked)]))]
    return agreed({chosen.value}.union(*(claim.options for claim in rivals)), "ticked")


def _likeliest(reply: _Reply) -> Extracted[int] | None:
    """The letter that has more than half of the probability, if the reply only lists letters with theirs."""
    shares: list[tuple[float, set[int]]] = []
    rest, since = "", 0
    for claim in reply.claims:
        share = _SHARE.match(reply.text, claim.end)
        if not share or not claim.by_letter:
            return None
        shares.append((float(share["percent"] or 0) / 100 + float(share["fraction"] or 0), claim.options))
        rest, since = rest + reply.text[since : claim.start], share.end()
    if len(shares) < 2 or re.search(r"[^\W\d]", re.sub(r"(?i)others?|probabilit\w+", "", rest + reply.text[since:])):
        return None
    most, options = max(shares, key=lambda pair: pair[0])
    adds_up = most > 0.5 and sum(size for size, _ in shares) < 1.02
    return agreed(options, "likeliest") if adds_up and -1 not in options and not reply.inverted else None


def _leading(reply: _Reply) -> Extracted[int] | None:
    """The option that opens the reply, unless it only opens a list of the options."""
    if not reply.claims:
        return None
    text, (lead, *others) = reply.text, reply.claims
    whole = ENDS.match(text, lead.end) or (lead.by_letter and _AFTER_LETTER.match(text, lead.end))
    if lead.stance in ("excluded", "set_aside") or not (whole and _LEADS.fullmatch(text, 0, lead.start)):
        return None
    if _opens_list(reply, lead, others):
        return None
    rivals = reply.having("conclusion", "conclusion" if reply.explicit else "statement") + _alone(reply)
    return _unless_doubted(reply, [lead, *rivals], "leading_letter" if lead.by_letter else "leading_text")


def _opens_list(reply: _Reply, lead: OptionClaim, others: list[OptionClaim]) -> bool:
    """Whether the reply goes through the options, so that the first is no more chosen than the rest."""
    text = reply.text
    entries = [
        claim
        for claim in others
        if claim.options != lead.options and (reply.heads_line(claim) or (claim.by_letter and claim.stance is None))
    ]
    if not entries:
        return False
    between = text[lead.end : entries[0].start]
    if not between.strip(" .,;()\n") and _ENDS_LINE.match(text, entries[0].end):
        return True
    if reply.explicit or _DISCUSSION.search(between):
        return False
    # An answer on a line of its own may be followed by a list that rejects the others, or that has it again.
    rejected = all(claim.stance in ("excluded", "set_aside") for claim in entries)
    again = any(claim.options == lead.options and reply.heads_line(claim) for claim in others)
    return not (_ENDS_LINE.match(text, lead.end) and (rejected or again))


def _conclusion(reply: _Reply) -> Extracted[int] | None:
    """The option that is chosen in so many words, or that stands alone after the reasoning."""
    chosen = reply.having("conclusion") + _alone(reply)
    later = [claim for claim in reply.having("statement") if chosen and claim.start > chosen[-1].start]
    return _unless_doubted(reply, chosen + later, "conclusion")


def _alone(reply: _Reply) -> list[OptionClaim]:
    """The last claim that is a line or a closing sentence by itself, unless it is an entry in a list of the options."""
    for claim in reversed(reply.having(None)):
        ends = _ENDS_LINE.match(reply.text, claim.end)
        if ends and claim.start and _OPENS_SENTENCE.search(reply.before(claim)):
            break
    else:
        return []
    listed = [other for other in reply.claims if other is not claim and reply.heads_line(other)]
    last = ends.end() == len(reply.text)
    if all(other.options == claim.options for other in listed):
        return [claim] if last or claim.by_letter else []
    repeats = any(other.options == claim.options for other in listed) and "\n\n" in reply.before(claim)[-12:]
    return [claim] if last and repeats else []


def _statement(reply: _Reply) -> Extracted[int] | None:
    """The option that an understood statement asserts, if all that is said of the others is understood too."""
    stated = reply.having("statement", "description")
    if not stated or reply.inverted:
        return None
    # A letter is only ever written to answer, so it outweighs the texts of other options in a description.
    lettered = [claim for claim in stated if claim.by_letter]
    stated = lettered or stated
    found = _unless_doubted(reply, stated, "statement" if reply.having("statement") else "description")
    if not found or found.failure:
        return found
    for claim in reply.claims:
        unexplained = claim.stance is None and claim.options != stated[0].options and (claim.by_letter or not lettered)
        taken_back = claim.stance in ("excluded", "set_aside") and claim.options == stated[0].options
        if unexplained or (taken_back and claim.start > stated[-1].start):
            return None
    return None if _turns_away(reply, stated[-1]) else found


def _elimination(reply: _Reply) -> Extracted[int] | None:
    """The one option that is left when every other is ruled out, and nothing else is said of any."""
    excluded = reply.having("excluded")
    left = set(range(len(reply.options.texts))).difference(*(claim.options for claim in excluded))
    if not excluded or excluded != reply.claims or len(left) != 1 or _turns_away(reply, excluded[-1]):
        return None
    return None if reply.inverted else agreed(left, "elimination")


def _several(reply: _Reply) -> Extracted[int] | None:
    """Several options are named and none is chosen. This tells the failure's kind, and never gives a value."""
    named = {index for claim in reply.having(None) for index in claim.options}
    return conflict() if len(named) > 1 else None


_RULES: tuple[Callable[[_Reply], Extracted[int] | None], ...] = (
    _yes_or_no,
    _ticked,
    _likeliest,
    _leading,
    _conclusion,
    _statement,
    _elimination,
    _several,
)


def _unless_doubted(reply: _Reply, chosen: list[OptionClaim], rule: str) -> Extracted[int] | None:
    """The option on which the claims agree, unless it is then ruled out, or a "but" or the last word names another."""
    indices = {index for claim in chosen for index in claim.options}
    if indices <= {-1}:
        return None
    end = max(claim.end for claim in chosen)
    turn = _TURN.search(reply.text, end)
    for claim in reply.claims:
        if claim.stance == "excluded" and claim.start > end and claim.options & indices:
            return conflict()
        if turn and turn.start() < claim.start < turn.end() and claim.stance not in ("excluded", "set_aside"):
            indices |= claim.options
        if claim.start > end and claim.stance is None:
            sentence = sentence_before(reply.text, claim.start)[end - claim.start :]
            indices |= claim.options if _AFTERTHOUGHT.search(sentence) else set()
    # "Pneumonia with pleural effusion" names two options, and only a letter would tell which is meant.
    for claim, following in pairwise(reply.claims):
        if claim.end == end and not claim.by_letter and _WITH.fullmatch(reply.text, end, following.start):
            indices |= following.options
    last = reply.claims[-1]
    set_off = last.by_letter or _SET_OFF.search(reply.before(last))
    if set_off and last.stance is None and _ENDS_LINE.fullmatch(reply.text, last.end):
        indices |= set() if reply.heads_line(last) else last.options
    return agreed(indices, rule)


def _turns_away(reply: _Reply, claim: OptionClaim) -> bool:
    """Whether a "but" after the claim leads to anything else than a caveat or another option that is set aside."""
    aside = [other.start for other in reply.having("excluded", "set_aside") if other.start > claim.end][:20]
    return any(
        not _CAVEAT.search(turn["rest"]) and not any(turn.start() < start < turn.end() for start in aside)
        for turn in _TURN.finditer(reply.text, claim.end)
    )
