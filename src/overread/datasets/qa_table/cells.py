"""Reading the cells that people write in many ways: images, options, and the answer among the options."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from overread.datasets.qa_table.columns import Columns
from overread.suites.qa.types import LETTERS
from overread.tables import Row, cell_text, resolve_path
from overread.tables.cells import python_literal

_IMAGE_FOLDERS = ("", "images", "imgs")
_IMAGE_SUFFIXES = ("", ".png", ".jpg", ".jpeg", ".tif", ".tiff")
_MOST_ZEROS = 12
_LETTERED = re.compile(r"\(?([A-Za-z])[.):]\s*(.*)", re.S)


def unpacked(cell: object) -> object:
    """A list or object that a spreadsheet holds as JSON or Python text; any other cell as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            # NumPy prints ['a' 'b'] without commas, which Python would read as the one string "ab".
            value = python_literal(re.sub(r"""(['"])\s+(['"])""", r"\1, \2", cell.strip()))
            return cell if value is None else value
    return cell


def images_of(row: Row, columns: Columns, base: Path, *, may_lack: bool) -> list[Path | bytes]:
    """The row's images. With `may_lack`, none at all if any is not there."""
    images: list[Path | bytes] = []
    for column in columns.images:
        cell = unpacked(row.value(column))
        if isinstance(cell, str) and not _locate(cell, base):
            cell = [name for name in re.split(r"[|;\n]", cell) if name.strip()]
        for entry in cell if isinstance(cell, list | tuple) else [cell] if cell is not None else []:
            if isinstance(entry, Mapping):
                entry = entry.get("bytes") or entry.get("path") or entry.get("image_path") or ""
            found = entry if isinstance(entry, bytes) else _locate(cell_text(entry), base)
            if not found and may_lack:
                return []
            if not found:
                cause = f'the image "{cell_text(entry).strip()[:200]}" is not in {base}'
                raise row.error(cause, column=column, fix=_advice(cell_text(entry).strip(), base))
            images.append(found)
    if not images and not may_lack:
        raise row.error("names no image", column=columns.images[0])
    return images


def _advice(name: str, base: Path) -> str:
    padded = (_locate("0" * zeros + name, base) for zeros in range(1, _MOST_ZEROS + 1) if name.isdecimal())
    if found := next(filter(None, padded), None):
        return f"Did it lose its leading zeros? {found.name} is there. Format the column as text and restore them."
    return "Give the folder that paths start from with --images, or use --skip-missing."


def _locate(name: str, base: Path) -> Path | None:
    for folder in _IMAGE_FOLDERS if 0 < len(name.strip()) < 4096 else ():
        for suffix in _IMAGE_SUFFIXES:
            path = resolve_path(name.strip() + suffix, base / folder)
            if os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
                return path
    return None


def options_of(row: Row, columns: Columns) -> list[str]:
    """The options in the order of their letters, without the letters."""
    column = columns["options"]
    cell = unpacked(row.value(column)) if column else [row.text(name) for name in columns.options]
    if isinstance(cell, list | tuple) and cell and all(isinstance(entry, Mapping) for entry in cell):
        cell = {cell_text(entry.get("letter")): entry.get("content") for entry in cell}
    if isinstance(cell, Mapping):
        by_letter = {str(key).strip().upper(): value for key, value in cell.items()}
        if sorted(by_letter) != list(LETTERS[: len(by_letter)]):
            raise row.error("the options must be keyed A, B, C and so on", column=column)
        cell = [by_letter[letter] for letter in sorted(by_letter)]
    elif not isinstance(cell, list | tuple):
        text = cell_text(cell).strip()
        separator = next((mark for mark in ("|", "\n", ";") if mark in text), "|")
        cell = [part for part in text.split(separator) if part.strip()]
    options = [" ".join(cell_text(entry).split()) for entry in cell]
    while options and not options[-1]:
        options.pop()
    options = _without_letters(row, column, options)
    if "" in options:
        raise row.error(f"option {LETTERS[options.index('')]} is blank, but later ones are not", column=column)
    if len(options) == 1 or len(options) > len(LETTERS):
        fix = "Separate options with |, or give a JSON list."
        raise row.error(f"a choice needs 2 to 26 options, not {len(options)}", column=column, fix=fix)
    if len({option.casefold() for option in options}) < len(options):
        raise row.error("two options are the same, so an answer would be ambiguous", column=column)
    return options


def _without_letters(row: Row, column: str | None, options: list[str]) -> list[str]:
    """Options that carry their letters, in the letters' order. "E. coli" among plain options stays as it is."""
    matches = [match for option in options if (match := _LETTERED.fullmatch(option))]
    by_letter = {match[1].upper(): match[2] for match in matches}
    if sorted(by_letter) == list(LETTERS[: len(options)]):
        return [by_letter[letter] for letter in sorted(by_letter)]
    if (
        matches
        and matches[0].string == options[0]
        and matches[0][1] == "A"
        and any("B. " in o or "B) " in o for o in options)
    ):
        fix = "Separate the options with |, and letter all of them or none."
        raise row.error(f"the options' letters do not run in order: {' | '.join(options)}", column=column, fix=fix)
    return options


def answer_of(row: Row, column: str) -> str:
    cell = unpacked(row.value(column))
    if isinstance(cell, list | tuple):
        if len(cell) > 1 and not all(isinstance(entry, int | float) for entry in cell):
            raise row.error("holds several answers", column=column, fix="Keep the one that counts.")
        text = cell_text(cell[0]).strip() if len(cell) == 1 else json.dumps(cell) if cell else ""
    else:
        text = ("yes" if cell else "no") if isinstance(cell, bool) else row.text(column)
    if not text:
        raise row.error("is blank", column=column, fix="Give the answer, or delete the row.")
    return text


def chosen_option(row: Row, column: str, options: Sequence[str]) -> str:
    """The option that the answer names, by its text or its letter. A number is never taken for a position."""
    answer = " ".join(answer_of(row, column).split()).casefold()
    names = [
        {text.casefold(), f"{letter}", f"({letter})", f"{letter})", f"{letter}."}
        | {f"{lead} {text.casefold()}" for lead in (f"{letter}.", f"{letter})", f"({letter})", f"{letter}:")}
        for letter, text in zip(LETTERS.lower(), options, strict=False)
    ]
    named = [option for option, forms in zip(options, names, strict=True) if answer in forms]
    if len(named) == 1:
        return named[0]
    if named:
        cause = f'"{answer_of(row, column)}" is both the letter of one option and the text of another'
        raise row.error(cause, column=column, fix='Give both, as in "C. text".')
    cause = f'"{answer_of(row, column)}" is none of the options ({" | ".join(options)})'
    raise row.error(cause, column=column, fix="Give the right option's text or letter; positions can start at 0 or 1.")
