"""Splitting text into comparable tokens that keep numbers, signs and units."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from importlib.resources import files
from typing import NamedTuple


class Token(NamedTuple):
    """A normalised word, number or sign, and its span in the folded text."""

    text: str
    start: int
    end: int


_WORDS = tomllib.loads(files("overread.metrics").joinpath("tokens.toml").read_text(encoding="utf-8"))
_PREFIXES = frozenset(_WORDS["prefixes"])
_BEFORE_ARTICLE = frozenset(_WORDS["before_article"])
_AFTER_LETTER_A = frozenset(_WORDS["after_letter_a"])
_TENS = {word: 10 * place for place, word in enumerate(_WORDS["tens"], start=2)}
_UNITS = {word: place for place, word in enumerate(_WORDS["cardinals"][1:10], start=1)}
_SPELLINGS: dict[str, str] = {
    **{word: str(number) for number, word in enumerate(_WORDS["cardinals"])},
    **{word: str(number) for word, number in _TENS.items()},
    **{word: usual for usual, words in _WORDS["spellings"].items() for word in words},
}
_ABBREVIATIONS = {tuple(long.split()): short for short, long in _WORDS["abbreviations"].items()}
_LONG_FORM_LENGTHS = {long[-1]: {len(other) for other in _ABBREVIATIONS} for long in _ABBREVIATIONS}
_ROMAN = re.compile(f"({'|'.join(_WORDS['roman'])})([abc]?)")
_DECIMAL = re.compile(r"[0-9]{1,12}(?:\.[0-9]{1,12})?")

CJK = r"\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_LETTER = rf"[^\W\d_{CJK}]"
_ALPHANUMERIC = rf"[^\W_{CJK}]"
_CHARACTERS = str.maketrans(
    {
        **dict.fromkeys("‐‑‒–−", "-"),
        **dict.fromkeys("‘’ʼ", "'"),
        **dict.fromkeys("“”", '"'),
        **dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufe0f\ufeff", ""),
        "≤": "<=",
        "⩽": "<=",
        "≥": ">=",
        "⩾": ">=",
        "×": " x ",
        "⁄": "/",
        "。": ". ",
        "、": ", ",
    }
)
# NFKC alone would turn 10² into 102, and 1½ into 11/2.
_EXPONENT = re.compile(r"(?<=[0-9])(?=[⁰¹²³⁴-⁹⁻])")
_FRACTION = re.compile(r"(?<=[0-9])(?=[¼-¾⅐-⅞])")
_ACCENT = re.compile(r"(?<=[A-Za-z])[\u0300-\u036f]+")
# Unicode normalisation takes quadratic time on a run of combining marks.
_LONG_RUN = re.compile(r"[^\x00-\x7f]{64}")
_TOKEN = re.compile(
    rf"""
      (?P<ordinal>\d++(?:st|nd|rd|th)\b)
    | (?P<comma>(?<![\d,])\d{{1,3}},\d{{1,2}}(?=[ ]?(?:[cm]m|ml)\b))
    | (?P<number>(?:(?<!{_ALPHANUMERIC})(?<![%°)-])-)?
        (?:[1-9]\d{{0,2}}(?:,\d{{3}}){{1,6}}(?!\d)(?:\.\d++)?
          | \d++(?:\.\d++)*+ | (?<!{_ALPHANUMERIC})(?<!\.)\.\d++)
        (?:e[+-]?\d++)?)
    | (?P<code>(?<![\w*])[tr]2\*(?!\*)
        | (?<!{_ALPHANUMERIC})(?!x){_LETTER}{{1,2}}-?\d++(?:\.\d++)?)
    | (?P<word>{_LETTER}++(?:'{_LETTER}++)?)
    | (?P<range>(?<=\d)(?:-|[ ]-[ ])(?=\.?\d))
    | (?P<sign>[<>]=|(?<=\d)[/:](?=\d)
        | (?<=[\w-])-(?![\w-])|(?<=[ (])-(?=[ ]?(?:[,;/)]|\.?\Z))
        | [^\s!"\#$'()*,\-./:;?@\[\\\]_`{{|}}])
    """,
    re.VERBOSE | re.IGNORECASE,
)


def fold_characters(text: str) -> str:
    """One spelling for each character: NFKC, plain dashes and quotes, no Latin accents. Case is kept."""
    if text.isascii():
        return text
    text = _FRACTION.sub(" ", _EXPONENT.sub("^", _LONG_RUN.sub("\\g<0>\u200b", text)))
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", text).translate(_CHARACTERS)


def tokenise(text: str) -> list[str]:
    """The normalised tokens of any text."""
    return [token.text for token in scan(fold_characters(text))]


def scan(folded: str) -> list[Token]:
    """The normalised tokens of folded text, with their spans."""
    joined: list[Token] = []
    for token in _without_articles(list(_split(folded)), folded):
        if joined and folded[joined[-1].end : token.start] in (" ", "-"):
            last = joined[-1]
            if last.text in _PREFIXES and len(token.text) > 2 and token.text.isalpha():
                token = Token(last.text + token.text, joined.pop().start, token.end)
            elif last.text in _TENS and token.text in _UNITS:
                token = Token(str(_TENS[last.text] + _UNITS[token.text]), joined.pop().start, token.end)
        joined.append(token)
        for length in _LONG_FORM_LENGTHS.get(token.text, ()):
            phrase = joined[-length:]
            if short := _ABBREVIATIONS.get(tuple(part.text for part in phrase)):
                joined[-length:] = [Token(short, phrase[0].start, token.end)]
    return [Token(_SPELLINGS[t.text], t.start, t.end) if t.text in _SPELLINGS else t for t in joined]


def in_common_units(tokens: list[Token]) -> list[Token]:
    """The tokens with lengths in millimetres, volumes in millilitres and Roman numerals in digits."""
    common: list[Token] = []
    for place, token in enumerate(tokens):
        graded = len(tokens) == 1 or (place > 0 and tokens[place - 1].text in _WORDS["graded"])
        roman = _ROMAN.fullmatch(token.text)
        if roman and (graded or token.text in ("ii", "iii")):
            common.append(token._replace(text=str(_WORDS["roman"].index(roman[1]) + 1)))
            common += [token._replace(text=roman[2])] if roman[2] else []
        elif token.text in _WORDS["units"] and common and _DECIMAL.fullmatch(common[-1].text):
            unit, factor = _WORDS["units"][token.text]
            # One unit serves all the numbers of "2 x 3 cm" and "2 to 3 cm".
            for at in range(len(common) - 1, -1, -2):
                if not _DECIMAL.fullmatch(common[at].text):
                    break
                common[at] = common[at]._replace(text=_plain_number(f"{Decimal(common[at].text) * factor:f}"))
                if common[at - 1].text not in ("x", "to", "by"):
                    break
            common.append(token._replace(text=unit))
        else:
            common.append(token)
    return common


def singular(word: str) -> str:
    """The word without a plural "s". Short words keep theirs, since they may be abbreviations."""
    return word.removesuffix("s") if len(word) > 3 else word


def _split(folded: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(folded):
        text = match[0].casefold()
        if match.lastgroup == "number":
            text = _plain_number(text)
        elif match.lastgroup == "comma":
            text = _plain_number(text.replace(",", "."))
        elif match.lastgroup == "range":
            text = "to"
        elif match.lastgroup != "sign":
            text = text.replace("'", "").replace("-", "")
        elif not text.isascii() and text != "‰" and unicodedata.category(text[0]).startswith("P"):
            continue
        yield Token(text, *match.span())


def _plain_number(written: str) -> str:
    number = written.replace(",", "")
    if number.startswith((".", "-.")):
        number = number.replace(".", "0.", 1)
    if number.count(".") == 1 and "e" not in number:
        number = number.rstrip("0").rstrip(".")
    return number


def _without_articles(tokens: list[Token], folded: str) -> Iterator[Token]:
    for place, token in enumerate(tokens):
        if token.text not in ("a", "an", "the") or not _is_article(tokens, place, folded):
            yield token


def _is_article(tokens: list[Token], place: int, folded: str) -> bool:
    token = tokens[place]
    if place + 1 == len(tokens):
        return False
    following = tokens[place + 1]
    if set(folded[token.end : following.start]) - set("*\"'") != {" "} or not following.text[0].isalnum():
        return False
    if token.text != "a":
        return True
    if following.text in _AFTER_LETTER_A:
        return False
    if place == 0:
        return True
    previous = tokens[place - 1]
    return previous.text in _BEFORE_ARTICLE or bool(set(folded[previous.end : token.start]) & set(".,;:\n"))
