"""The check for identifiers in files' headers and cases' text. A finding names the field, and never its value."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from overread.core.audit import Finding, Flaw, findings_of
from overread.core.files import Files
from overread.core.texts import data_of
from overread.errors import InputError
from overread.imaging.headers import GPS, HeaderWords, header_words
from overread.reports.audit.benchmark import AuditedCase
from overread.sources.ids import is_placeholder
from overread.text import words_of

_RULES = data_of("overread.reports.audit", "identifiers.toml")
_DICOM = {kind: frozenset(keywords) for kind, keywords in _RULES["dicom"].items()}
_KEYWORDS = frozenset().union(*_DICOM.values())
_PLACEHOLDER, _FIELD, _TEXT = (re.compile(_RULES["patterns"][key], re.I) for key in ("placeholder", "field", "text"))
_HEADER, _PROSE = (re.compile(_RULES["patterns"][key], re.I) for key in ("header", "prose"))
# Outside DICOM a field's name is the writer's own, and could itself be the identifier.
_SAFE_NAME = re.compile(r"[A-Za-z_.:']{1,40}")


def identifier_findings(files: Files, names: Sequence[str], case_of: Mapping[str, str]) -> list[Finding]:
    """One finding per kind of identifier in the files `names`. `case_of` gives each file's case, by its source id."""
    flaws = {
        Flaw(f"identifiers_{kind}", case_of.get(name, name), field)
        for name in dict.fromkeys(names)
        for kind, field in _in_file(files, name)
    }
    return findings_of(flaws, _RULES["findings"])


def identifiers_in_text(rows: Sequence[AuditedCase]) -> list[Finding]:
    """One finding for the questions and shown columns that look as if they identify a person or a record."""
    flaws = []
    for row in rows:
        # A short id, or one without a digit, could stand in a text by chance.
        own = [name for name in (row.name, row.reference.group) if len(name) > 3 and re.search(r"\d", name)]
        if _TEXT.search(row.shown.question) or _PROSE.search(row.shown.question):
            flaws.append(Flaw("identifiers_in_brief", row.name, "the question"))
        for column, text in row.shown.context.items():
            by_header = _HEADER.search(" ".join(words_of(column))) and not is_placeholder(text)
            repeats_id = any(re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text, re.I) for name in own)
            if by_header or repeats_id or _TEXT.search(text) or _PROSE.search(text):
                flaws.append(Flaw("identifiers_in_brief", row.name, f'the column "{column}"'))
    return findings_of(flaws, _RULES["findings"])


def header_texts(paths: Sequence[Path]) -> str:
    """The distinct free texts in the headers of one image's files, a line each. A damaged header gives none."""
    texts: dict[str, None] = {}
    for path in paths:
        with suppress(InputError):
            words = header_words(path, _DICOM["free_text"] | _DICOM["ids"])
            texts |= {text: None for name, text in words.fields if name != GPS}
    return "\n".join(texts)


def _in_file(files: Files, name: str) -> Iterator[tuple[str, str]]:
    """Yield each kind of finding in the file, with the field that gives it."""
    paths: Sequence[Path] = ()
    with suppress(InputError):  # The check of hashes reports a file that is gone or has changed.
        paths = files.paths(name)
    for path in paths:
        try:
            words = header_words(path, _KEYWORDS)
        except InputError:
            yield "unread", ""
            continue
        yield from (("slide_label", photograph) for photograph in words.attached)
        yield from _in_dicom(words) if words.dicom else _in_other(words)


def _in_dicom(words: HeaderWords) -> Iterator[tuple[str, str]]:
    stated = dict(words.fields)
    declared = stated.get("PatientIdentityRemoved", "").upper() == "YES"
    pseudonymous = "PatientName" in stated and not _is_name(stated["PatientName"])
    if stated.get("BurnedInAnnotation", "").upper() == "YES":
        yield "burned_in", "BurnedInAnnotation"
    for keyword, text in words.fields:
        if keyword in _DICOM["free_text"]:
            # Scanners join a protocol's words with carets, as a name's parts are joined.
            if _TEXT.search(text.replace("^", " ")):
                yield "free_text", keyword
        elif _is_personal(keyword, text):
            # Beside a pseudonym, a birth date is as likely to be shifted as true.
            doubtful = pseudonymous and keyword == "PatientBirthDate"
            yield "despite" if declared else "indirect" if doubtful else "patient", keyword
        elif _PLACEHOLDER.search(text):
            continue
        elif keyword in _DICOM["places"] or (keyword in _DICOM["staff"] and _is_name(text)):
            yield "indirect", keyword
        elif keyword in _DICOM["numbers"] and not declared:
            yield "indirect" if pseudonymous else "patient", keyword
        elif keyword == "PatientID" and not declared and not pseudonymous:
            yield "indirect", keyword


def _is_personal(keyword: str, text: str) -> bool:
    if keyword in _DICOM["names"]:
        return _is_name(text)
    # De-identification keeps the year at most, and writes it as the first of January.
    if keyword == "PatientBirthDate" and text.endswith("0101"):
        return False
    return keyword in _DICOM["personal"] and not _PLACEHOLDER.search(text)


def _is_name(text: str) -> bool:
    """A pseudonym holds a number or a word such as "anonymous". A family and a given name outweigh a number."""
    if _PLACEHOLDER.search(text):
        return False
    return not re.search(r"\d", text) or sum(part.strip().isalpha() for part in text.split("^")) > 1


def _in_other(words: HeaderWords) -> Iterator[tuple[str, str]]:
    for name, text in words.fields:
        shown = name if _SAFE_NAME.fullmatch(name) else "a text field"
        if name == GPS:
            yield "patient", GPS
        elif _FIELD.search(name) and not _PLACEHOLDER.search(text):
            yield "indirect", shown
        elif _TEXT.search(text):
            yield "free_text", shown
