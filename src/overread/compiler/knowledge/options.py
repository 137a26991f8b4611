"""Turns a field's cells into the options of a question."""

import re
from collections.abc import Iterable, Set

from overread.compiler.knowledge.concepts import lexicon, options_by_cell, term_named, vocabulary
from overread.compiler.knowledge.words import joined, key, keys, listed, mentioned, words
from overread.compiler.sources.annotations import Field

_HEAD = re.compile(r"\s+[-–]\s+|:\s+")
_NUMBERED = re.compile(r"(?i)^(?:grade|stage|type|class|category|cat|score|level)[\s_:-]*(?=\w)")
_ARTICLE = re.compile(r"^(?:an?|the) ")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?")
_LABELLED_CODE = re.compile(
    r"(?i)(?:class|cat|category|type|group|code|label|cluster|option)?[\s_-]*(?:[a-z]{0,2}\d+[a-z]?|[a-z])"
)


def spelled(field: Field, part: str) -> str:
    """The documented meaning of a value that is a code, else the value itself."""
    meanings = (meaning for code, meaning in field.meanings.items() if key(code) == key(part))
    return field.meanings.get(part) or next(meanings, part)


def is_code(text: str) -> bool:
    """Whether a reader needs a legend for it, as for 2, B, C3, "class 1" or an unknown abbreviation."""
    if _NUMBER.fullmatch(text) or _LABELLED_CODE.fullmatch(text):
        return True
    said = words(text)
    if not text.isascii() or len(said) != 1 or said[0] in lexicon() or key(text) in keys("no") | keys("severity"):
        return False
    return len(text) <= 2 or (text.isupper() and len(text) <= 5) or not re.search("[aeiouy]", said[0])


def yes_no(field: Field) -> dict[str, str]:
    """Maps each cell to "yes" or "no". It is empty unless the field holds only such answers."""
    cells = {cell: key(spelled(field, cell)) for cell in field.counts if "?" not in cell}
    decided = {cell: said for cell, said in cells.items() if said not in keys("undecided") and said != "equivocal"}
    if not decided or not all(said in keys("yes") | keys("no") for said in decided.values()):
        return {}
    return {cell: "yes" if said in keys("yes") else "no" for cell, said in decided.items()}


def known_option(concept: str, text: str) -> str | None:
    """The concept's option for a value, also as "grade 2", "G2 moderately differentiated" or "BI-RADS 4"."""
    options = options_by_cell(concept)
    if option := options.get(key(text)) or options.get(key(_NUMBERED.sub("", text))):
        return option
    whole = key(text)
    for name in map(joined, vocabulary().concepts[concept].names):
        if whole.startswith(name) and (option := options.get(whole.removeprefix(name))):
            return option
    code, _, rest = text.partition(" ")
    option = options.get(key(code.rstrip(":.)")))
    return option if option and option == options.get(key(rest.strip(" -–()"))) else None


def head_of(concept: str | None, cell: str) -> str | None:
    """The option that a cell such as "not circumscribed - angular" starts with."""
    head, *rest = _HEAD.split(cell, maxsplit=1)
    return known_option(concept, head) if concept and rest else None


def fit(field: Field, concept: str) -> float:
    """The share of the field's entries whose values the concept knows."""
    known = total = 0
    for cell, count in list(field.counts.items())[:200]:
        if key(cell) not in keys("undecided"):
            total += count
            parts = [spelled(field, part) for part in field.parts(cell)]
            known += count * bool(head_of(concept, cell) or all(known_option(concept, part) for part in parts))
    return known / total if total else 0.0


def options_of(field: Field, concept: str | None, modalities: Set[str]) -> dict[str, str]:
    """The option of each cell that names exactly one class."""
    scale = concept is not None and vocabulary().concepts[concept].ordered
    # One code outside the scale shows that the column counts in another way, perhaps from 1 instead of 0.
    codes = [part for cell in field.counts for part in field.parts(cell) if is_code(spelled(field, part))]
    codes = [code for code in codes if key(code) not in keys("undecided")]
    trusted = concept is not None and all(known_option(concept, code) for code in codes if _NUMBER.fullmatch(code))
    heads = {head_of(concept, cell) for cell in field.counts if len(field.parts(cell)) > 1}

    def standard(text: str) -> str | None:
        if concept and (trusted or not _NUMBER.fullmatch(text)) and (option := known_option(concept, text)):
            return option
        term = None if scale else term_named(joined(text), modalities)
        return _ARTICLE.sub("", term.phrase) if term else None

    # Standard names for some classes and the table's own for the rest would read as two kinds of option.
    texts = {spelled(field, part) for cell in field.counts if not head_of(concept, cell) for part in field.parts(cell)}
    uniform = all(standard(text) or _undecided(text) for text in texts)
    spellings: dict[str, str] = {}

    def single(part: str) -> str | None:
        text = spelled(field, part)
        known = standard(text)
        if "?" in text or (not known and _undecided(text)):
            return None
        terse = is_code(text) or key(text) in keys("yes") | keys("no") or text.isupper()
        shown = known if known and (uniform or terse) else " ".join(text.replace("_", " ").split())
        return spellings.setdefault(key(known or text), shown)

    options: dict[str, str] = {}
    for cell in field.counts:
        head = head_of(concept, cell)
        named = {head} if head and head in heads else {single(part) for part in field.parts(cell)}
        if len(named) == 1 and (option := named.pop()):
            options[cell] = option
    return _without_parents(options)


def _undecided(text: str) -> bool:
    return key(text.split(",")[0]) in keys("undecided") or bool(mentioned(text, listed("unspecific")))


def _without_parents(options: dict[str, str]) -> dict[str, str]:
    """Beside 4A and 4B, a bare 4 is not wrong for either, so it cannot be an option."""
    parents = {key(option)[:-1] for option in options.values() if re.search(r"\d[a-dA-D]$", option)}
    return {cell: option for cell, option in options.items() if key(option) not in parents}


def in_order(options: Iterable[str], concept: str | None) -> tuple[str, ...]:
    """The distinct options, in the order of their scale or else of the alphabet."""
    scale = [key(option) for option in vocabulary().concepts[concept].values] if concept else []
    scale += map(key, listed("severity"))

    def position(option: str) -> tuple[int, str]:
        return scale.index(key(option)) if key(option) in scale else len(scale), option.casefold()

    return tuple(sorted(set(options), key=position))
