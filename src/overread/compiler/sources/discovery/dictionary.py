"""Data dictionaries, and the meanings of codes in them, in headers and in a user's explanation."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from overread.compiler.sources.rows import Rows, rows_of
from overread.compiler.sources.words import loose, says, squeezed
from overread.errors import InputError, some
from overread.tables import cell_text, read_json, read_table, read_text, read_yaml, sheet_names

_NUMBER = r"-?\d+(?:\.\d+)?"
_LINE = re.compile(r"[\s*|`-]*(.+?)[*`]*\s*(?::|\t|\||=| [-–—] )\s*(.+?)[\s|]*")
_MOST_CODES = 100


@dataclass(frozen=True)
class Dictionary:
    file: Path
    sheet: str | None
    texts: dict[str, str]  # By column.


def read_dictionary(path: Path, headers: Sequence[str]) -> Dictionary:
    """From a table, a JSON or YAML mapping, or lines of "column: meaning"."""
    suffix, known = path.suffix.casefold(), {squeezed(header): header for header in headers}
    said: dict[str, str] = {}
    if suffix in (".json", ".yaml", ".yml"):
        document = read_json(path) if suffix == ".json" else read_yaml(path)
        said = {str(key): _flat(value) for key, value in document.items()} if isinstance(document, dict) else {}
    elif suffix in (".txt", ".md"):
        said = {match[1]: match[2] for line in read_text(path).splitlines() if (match := _LINE.fullmatch(line))}
    if texts := {known[squeezed(name)]: text for name, text in said.items() if squeezed(name) in known}:
        return Dictionary(path, None, texts)
    sheets: Sequence[str | None] = sheet_names(path) or [None]
    found = []
    for sheet in sheets:
        try:
            found.append(Dictionary(path, sheet, descriptions(rows_of(read_table(path, sheet=sheet)), headers)))
        except InputError:
            if len(sheets) == 1:
                raise
    if not any(dictionary.texts for dictionary in found):
        fix = "Give a row for each column, with its header and what it means."
        raise InputError(f"describes none of the columns {some(headers)}", file=path, fix=fix)
    return max(found, key=lambda dictionary: len(dictionary.texts))


def _flat(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(
            _flat(item) if isinstance(item, dict) or squeezed(str(key)) == "description" else f"{key} = {_flat(item)}"
            for key, item in value.items()
        )
    return "; ".join(map(_flat, value)) if isinstance(value, list) else cell_text(value)


def descriptions(rows: Rows, headers: Sequence[str], *, strict: bool = False) -> dict[str, str]:
    """What a table says about each header. With `strict`, nothing unless that is what the table is for."""
    known = {squeezed(header): header for header in headers}
    named = {
        name: {cell for cell in column.counts if len(cell) < 200 and squeezed(cell) in known}
        for name, column in rows.columns.items()
        if len(column.counts) <= 20 * len(headers) + _MOST_CODES or not strict
    }
    key = max(named, key=lambda name: len(named[name]), default="")
    if not key or not named[key] or len(rows.columns) < 2:
        return {}
    if strict and len(named[key]) < min(len(rows[key].counts), len(headers)) / 2:
        return {}
    rest = [name for name in rows.columns if name != key]
    code = next((name for name in rest[:-1] if says(name, "headers", "code")), None)
    # A dictionary without a header row has lost its first line to the header.
    said = {known[squeezed(key)]: list(rest)} if squeezed(key) in known and key not in named[key] else {}
    current = None
    for index, cell in enumerate(rows[key].cells):
        # The further codes of a column often stand on rows of their own, below its name.
        current = known.get(squeezed(cell)) if cell else current
        cells = {name: text for name in rest if (text := rows[name].cells[index])}
        if code in cells and len(cells[code].split()) == 1 and (meaning := rest[rest.index(code) + 1]) in cells:
            cells[meaning] = f"{cells.pop(code)} = {cells[meaning]}"
        if current:
            said.setdefault(current, []).extend(cells.values())
    return {header: "; ".join(dict.fromkeys(texts)) for header, texts in said.items() if texts}


def meanings_in(text: str, cells: Iterable[str], *, least: int = 1) -> dict[str, str]:
    """The codes that `text` explains, as in "0 = no, 1 = yes", "1-dead 0-alive" or "benign (0), malignant (1)"."""
    if not re.search(r"[=:,(–-]", text):
        return {}
    spelled = {loose(cell): loose(cell) if re.fullmatch(r"-?\d+[.,]0+", cell) else cell for cell in cells}
    if len(spelled) > _MOST_CODES:
        return {}
    words = sorted((re.escape(code) for code in spelled if not re.fullmatch(_NUMBER, code)), key=len, reverse=True)
    code = f"({'|'.join([*words, _NUMBER])})"
    readings = [
        _after(text, rf"(?<![\w.<>≤≥=/-])['\"]?{code}['\"]?\s*(?:=>?|->|:)\s*"),
        # A hyphen also joins words and ranges, so it takes two codes to believe it.
        _after(text, rf"(?<![\w.<>≤≥=/-])({_NUMBER})\s*[-–]\s*(?=[^\W\d])", least=2),
        _after(text, rf"(?:^|[;|,(:])\s*{code} [-–] ", least=2),
        _after(text, rf"(?:^|[;|])\s*{code}, (?=[^\W\d])", least=2) if "|" in text else [],
        _before(text, rf"([^\W\d][^,;:=()|]*?)\s*(?:=\s*({_NUMBER})(?![\w.]| ?=)|\(({_NUMBER})\))"),
    ]
    for pairs in sorted(readings, key=len, reverse=True):
        found = {spelled.get(loose(key), key): meaning for key, meaning in pairs}
        if len(found) == len(pairs) >= least and any(loose(key) in spelled for key in found):
            return found
    return {}


def _after(text: str, pattern: str, *, least: int = 1) -> list[tuple[str, str]]:
    marks = list(re.finditer(pattern, text, re.IGNORECASE))
    pairs = []
    for position, mark in enumerate(marks, start=1):
        meaning = re.split(r"[;|]", text[mark.end() : marks[position].start() if position < len(marks) else None])[0]
        if meaning.count(")") > meaning.count("("):
            meaning = meaning.rpartition(")")[0]
        if meaning := re.sub(r"\s+(and|or)$", "", meaning.strip(" ,./'\"]")).rstrip(","):
            pairs.append((mark[1], meaning))
    return pairs if len(pairs) >= least else []


def _before(text: str, pattern: str) -> list[tuple[str, str]]:
    pairs = [(match[2] or match[3], re.sub(r"^(and|or) ", "", match[1])) for match in re.finditer(pattern, text)]
    return pairs if len(pairs) > 1 else []
