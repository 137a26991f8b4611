"""Options records, whose fields users set by keyword, by flag or with `--option KEY=VALUE`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from overread.core.records import checked
from overread.errors import InputError

R = TypeVar("R", bound=BaseModel)
_SINGLE_VALUES = (bool, int, float, str, Path)


@dataclass(frozen=True)
class Flag:
    """Says how a field is written on the command line, as in `Annotated[str, Flag("--roi", metavar="PATTERN")]`."""

    name: str | None = None  # By default, the field's name with hyphens.
    metavar: str | None = None
    separator: str | None = None  # What stands between a list's values. Without one, the flag is repeated.
    scoring: bool = False  # A suite's option that also bears on answers made elsewhere, so that `score` takes it.
    internal: bool = False  # Overread sets the field itself, and there is no flag.


@dataclass(frozen=True)
class OptionField:
    """One field of an options record, as the command line sees it."""

    name: str
    info: FieldInfo

    @property
    def marks(self) -> Flag:
        return next((mark for mark in self.info.metadata if isinstance(mark, Flag)), Flag())

    @property
    def flag(self) -> str:
        return self.marks.name or f"--{self.name.replace('_', '-')}"

    @property
    def type(self) -> Any:
        """The field's type without `| None`."""
        kind = self.info.annotation
        if get_origin(kind) in (Union, UnionType):
            kind = next(part for part in get_args(kind) if part is not NoneType)
        return get_args(kind)[0] if get_origin(kind) is Annotated else kind

    @property
    def choices(self) -> tuple[object, ...]:
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    @property
    def is_mapping(self) -> bool:
        return (get_origin(self.type) or self.type) in (dict, Mapping)

    @property
    def is_list(self) -> bool:
        return (get_origin(self.type) or self.type) in (tuple, list, Sequence)

    @property
    def repeats(self) -> bool:
        """Whether its flag is given once for each value."""
        return self.is_mapping or (self.is_list and not self.marks.separator)

    def parsed(self, value: object) -> object:
        """`value` in the field's shape, if it was typed as text. Numbers and switches are left to pydantic."""
        if self.is_mapping and isinstance(value, str | list):
            return dict(key_and_value(text, self.flag) for text in ([value] if isinstance(value, str) else value))
        if not isinstance(value, str):
            return value
        if self.is_list and self.marks.separator:
            return [part.strip() for part in value.split(self.marks.separator)] if value else self.info.default
        if self.is_list:
            return [value]
        return next((choice for choice in self.choices if str(choice) == value), value)


def fields_of(kind: type[BaseModel]) -> list[OptionField]:
    return [OptionField(name, info) for name, info in kind.model_fields.items()]


def key_and_value(text: object, flag: str) -> tuple[str, str]:
    key, equals, value = str(text).partition("=")
    if not equals:
        raise InputError(f'{flag} "{text}" has no "="', fix=f"Write {flag} KEY=VALUE.")
    return key.strip(), value


def read_options(kind: type[R], values: Mapping[str, object], *, owner: str, only: Sequence[str] | None = None) -> R:
    """Validate a user's options, each named by its field or by its flag.

    `owner` names what takes the options, for errors. `only` lists the fields that may be set, if not all may.
    """
    fields = [field for field in fields_of(kind) if only is None or field.name in only]
    by_name = {field.flag[2:].replace("-", "_"): field for field in fields} | {field.name: field for field in fields}
    parsed: dict[str, object] = {}
    for name, value in values.items():
        field = by_name.get(name.replace("-", "_"))
        if field is None:
            own = ", ".join(field.name for field in fields if not field.marks.internal)
            fix = f"Its options are: {own}." if own else "It has no options."
            raise InputError(f"--{name.replace('_', '-')} does not apply to {owner}", fix=fix)
        repeated = isinstance(value, list) and len(value) > 1 and (field.choices or field.type in _SINGLE_VALUES)
        if field.name in parsed or repeated:
            raise InputError(f'the option "{field.name}" is given twice')
        parsed[field.name] = field.parsed(value)
    return checked(kind, parsed)
