"""What a benchmark knows of its cases, in a form that the cells of a submission can be held against."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PureWindowsPath
from string import ascii_lowercase
from typing import Any

from overread.core.benchmark import Item, Reference
from overread.core.files import Files
from overread.sources.files import split_suffix
from overread.sources.ids import fold_cell, id_key
from overread.tables import cell_text
from overread.text import fold_name, words_of

Fact = dict[str, set[str]]
"""By a case's id, each way in which a cell can state one thing about it, as `cell_key` gives them."""

Cells = list[tuple[str, str]]
"""A column's filled cells, each as the case that its row names and its `cell_key`."""

MOST = 0.9  # A copied column may differ in a few rows, such as labels that were corrected since.


def cell_key(cell: object) -> str:
    """The words and numbers of a cell, without letter case, punctuation or leading zeros."""
    if isinstance(cell, Mapping):
        cell = list(cell.values())
    if isinstance(cell, list | tuple):
        return " ".join(filter(None, map(cell_key, cell)))
    text = fold_cell(cell_text(cell).strip())
    return " ".join(map(id_key, words_of(text))) or text


def file_key(cell: object) -> str:
    """The `cell_key` of the name of a cell's first file, without its folder and suffix."""
    first = cell[0] if isinstance(cell, list | tuple) and cell else cell
    return cell_key(split_suffix(PureWindowsPath(cell_text(first)).name)[0])


def share_stating(cells: Cells, fact: Fact) -> float:
    """The share of the cells that state the fact of their own case."""
    return sum(key in fact.get(case, ()) for case, key in cells) / max(len(cells), 1)


class KnownCases:
    """Facts by name, for any suite. They are gathered on first use, since most submissions have no use for them."""

    def __init__(self, items: Iterable[Item[Any, Any]], files: Files) -> None:
        self._items, self._files = list(items), files

    @cached_property
    def facts(self) -> dict[str, Fact]:
        """The cases' public fields, their "id", "image", "patient" and "task", and the source's kept columns."""
        facts: dict[str, Fact] = defaultdict(lambda: defaultdict(set))
        for item in self._items:
            case, reference = item.case.model_dump(), item.reference
            own = {"source id": reference.source_id, "patient": reference.group, "task": reference.task}
            for name, value in [*case.items(), *own.items(), *reference.subgroups.items()]:
                facts["id" if name == "source id" else fold_name(name)][item.case.id].add(cell_key(value))
            facts["image"][item.case.id].update(map(file_key, self._file_names(case)))
        return dict(facts)

    @cached_property
    def options(self) -> Fact:
        return {item.case.id: set(map(cell_key, getattr(item.case, "options", ()))) for item in self._items}

    @cached_property
    def references(self) -> dict[str, Fact]:
        """The fields that the suite adds to its references. Each entry of a mapping is a field of its own."""
        facts: dict[str, Fact] = defaultdict(dict)
        for item in self._items:
            options = list(map(cell_key, getattr(item.case, "options", ())))
            for field, value in item.reference.model_dump(exclude=set(Reference.model_fields)).items():
                for name, each in value.items() if isinstance(value, dict) else [(field, value)]:
                    if key := cell_key(each):
                        facts[name][item.case.id] = {key}
                    if key in options[: len(ascii_lowercase)]:
                        letter = ascii_lowercase[options.index(key)]
                        facts[name][item.case.id] = {key, letter, f"{letter} {key}"}
                        facts[f"{name} letter"][item.case.id] = {letter}
        return dict(facts)

    @cached_property
    def labels(self) -> set[str]:
        """Every option, and every reference that is in words or is an option's letter."""
        keys = {key for fact in self.references.values() for keys in fact.values() for key in keys}
        worded = {key for key in keys if any(map(str.isalpha, key))} - {"true", "false"}
        return worded.union(*self.options.values(), {"yes", "no"} if worded & {"yes", "no"} else ())

    def share_of_references(self, cells: Cells) -> float:
        """The share of the cells that are the references of their cases: as written, or in a code such as 0 and 1."""
        keys, worded = {key for _, key in cells}, set(filter(str.isalpha, self.labels))
        is_code = 1 < len(keys) <= len(cells) / 2 and not any(" " in key or key in worded for key in keys)
        readings = (share_stating, _share_decoded) if is_code else (share_stating,)
        return max((share(cells, fact) for fact in self.references.values() for share in readings), default=0.0)

    def repeat_a_fact(self, cells: Cells) -> bool:
        """Whether the cells only repeat something else that the benchmark has, such as its questions."""
        return any(share_stating(cells, fact) >= MOST for fact in self.facts.values())

    def _file_names(self, value: object) -> Iterator[str]:
        """The names of the files in a case's fields, with their hashes and the source's names for them."""
        if isinstance(value, str) and value.startswith("public/"):
            yield from (value, *self._files.aliases(value))
        elif isinstance(value, dict | list | tuple):
            for part in value.values() if isinstance(value, dict) else value:
                yield from self._file_names(part)


def _share_decoded(cells: Cells, fact: Fact) -> float:
    """The share of cells that are right if each code stands for one value of the fact, and each value has one code."""
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for case, key in cells:
        if case in fact:
            counts[key, min(fact[case])] += 1
    meanings: dict[str, str] = {}
    for key, value in sorted(counts, key=counts.__getitem__, reverse=True):
        if key not in meanings and value not in meanings.values():
            meanings[key] = value
    return sum(counts[pair] for pair in meanings.items()) / len(cells) if len(meanings) > 1 else 0.0
