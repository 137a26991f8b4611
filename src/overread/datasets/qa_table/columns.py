"""Which column plays which role."""

import re
from collections.abc import Mapping
from itertools import count, takewhile

from overread.core.texts import data_of
from overread.errors import InputError
from overread.sources.ids import Spellings
from overread.suites.qa.types import LETTERS, ItemType
from overread.tables import Row, Table

_VOCABULARY = data_of(__package__, "columns.toml")
ROLES: dict[str, list[str]] = _VOCABULARY["roles"]


def item_type(word: str) -> ItemType | None:
    def bare(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    types: dict[ItemType, list[str]] = _VOCABULARY["types"]
    return next((name for name, others in types.items() if bare(word) in map(bare, [name, *others])), None)


class Columns:
    """A table's columns by role. `chosen` overrides the usual headers, and an empty choice means none."""

    def __init__(self, table: Table, chosen: Mapping[str, str]) -> None:
        for role in chosen.keys() - ROLES.keys():
            raise InputError(f'--column has no role "{role}"', fix=f"Choose from: {', '.join(ROLES)}.")
        self._table = table
        self._spellings = {role: Spellings() for role in ROLES}
        self._found = {role: table.require(name) if name else None for role, name in chosen.items()}
        taken = set(self._found.values())
        for role in ROLES.keys() - chosen.keys():
            self._found[role] = next((c for name in ROLES[role] if (c := table.find(name)) and c not in taken), None)
        # A column called "type" often holds something else, such as the modality.
        if "type" not in chosen and not any(item_type(row.text(self["type"])) for row in table.rows):
            self._found["type"] = None
        numbered = self._series("image{}", "img{}")
        self.images = [self.require("image")] if "image" in chosen or not numbered else numbered
        if self["image"] and self["image"] not in self.images:
            self.images.insert(0, self.require("image"))
        self.options = [] if self["options"] or "options" in chosen else self._option_columns()
        used = {*self._found.values(), *self.images, *self.options}
        self.others = [column for column in table.columns if column not in used]

    def __getitem__(self, role: str) -> str | None:
        return self._found[role]

    def __str__(self) -> str:
        several = {"image": self.images, "options": self.options}
        named = {role: ", ".join(several.get(role, ())) or self[role] for role in ROLES}
        return "; ".join(f"{role} = {names}" for role, names in named.items() if names)

    def label(self, row: Row, role: str) -> str:
        """A cell that names a group of rows, in the same spelling for all of them."""
        return self._spellings[role](row.text(self[role]))

    def require(self, role: str) -> str:
        if column := self[role]:
            return column
        cause = f"has no {role} column; its columns are: {', '.join(self._table.columns)}"
        raise InputError(cause, file=self._table.path, fix=f'Call it "{role}", or name it with --column {role}=NAME.')

    def _series(self, *patterns: str) -> list[str]:
        """Columns numbered in a run from 0, 1 or 2, such as image_1, image_2."""
        for start in (0, 1, 2):
            found = (self._table.find(*(pattern.format(n) for pattern in patterns)) for n in count(start))
            if columns := [column for column in takewhile(bool, found) if column]:
                return columns
        return []

    def _option_columns(self) -> list[str]:
        found = (self._table.find(f"option{letter}", f"choice{letter}", f"op{letter}", letter) for letter in LETTERS)
        columns = [column for column in takewhile(bool, found) if column] or self._series("option{}", "choice{}")
        return columns if len(columns) > 1 else []
