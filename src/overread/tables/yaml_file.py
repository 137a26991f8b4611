"""YAML, read as plain data: no code, no repeated keys, no runaway aliases."""

import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from overread.errors import InputError
from overread.tables import limits
from overread.tables.names import quote
from overread.tables.text import decode_file, empty_file

if TYPE_CHECKING:
    _SafeLoader = yaml.SafeLoader
else:
    _SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_TAG = "tag:yaml.org,2002:"
# YAML 1.1 would turn the label no into false, the id 010 into 8, and 1:30 into 90.
_PLAIN_FORMS = {
    f"{_TAG}bool": re.compile("true|false", re.IGNORECASE),
    f"{_TAG}int": re.compile(r"[+-]?(?:0|[1-9]\d*(?:_\d{3})*)"),
    f"{_TAG}float": re.compile("[^:_]+"),
}
_ALWAYS_TEXT = {f"{_TAG}timestamp", f"{_TAG}value"}


class _Loader(_SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.MappingNode] = set()

    def resolve(self, kind: type[yaml.Node], value: str, implicit: object) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        form = _PLAIN_FORMS.get(tag)
        return f"{_TAG}str" if tag in _ALWAYS_TEXT or (form and not form.fullmatch(value)) else tag

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Merging rewrites a node in place, after which an override would look like a repeat.
        if node not in self._checked:
            self._checked.add(node)
            self._refuse_repeats(key for key, _ in node.value if key.tag != f"{_TAG}merge")
        super().flatten_mapping(node)

    def _refuse_repeats(self, nodes: Iterable[yaml.Node]) -> None:
        seen: set[Hashable] = set()
        for node in nodes:
            if isinstance(node, yaml.ScalarNode):
                key = self.construct_object(node)
                if key in seen:
                    cause = f"the key {quote(node.value)} appears twice in one mapping"
                    raise InputError(cause, place=_line(node.start_mark), fix="Keep one of the two.")
                seen.add(key)


class _TextLoader(_Loader):
    def resolve(self, kind: type[yaml.Node], value: str, implicit: object) -> str:
        tag = super().resolve(kind, value, implicit)
        return f"{_TAG}str" if tag in _PLAIN_FORMS else tag


def read_yaml(path: Path, *, as_text: bool = False) -> object:
    """The value in a YAML file. Words such as `no`, ids such as `007`, times and dates stay text.

    With `as_text`, so do numbers, `true` and `false`, exactly as they were typed.
    """
    text, _ = decode_file(path, limit=limits.MAX_YAML_BYTES)
    if not text.strip():
        raise empty_file(path)
    try:
        _check_shape(yaml.parse(text, Loader=_SafeLoader))
        return yaml.load(text, Loader=_TextLoader if as_text else _Loader)
    except InputError as error:
        raise InputError(error.cause, file=path, place=error.place, fix=error.fix) from None
    except yaml.MarkedYAMLError as error:
        cause = f"this is not valid YAML ({', '.join(filter(None, (error.context, error.problem)))})"
        fix = "Indent with spaces, not tabs, and put text that holds : # or \\ in single quotes."
        raise InputError(cause, file=path, place=_line(error.problem_mark), fix=fix) from None
    # PyYAML lets built-in errors out when a value does not fit its explicit tag, as in `!!int x`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        cause = f"this is not valid YAML ({str(error).partition(chr(10))[0]})"
        raise InputError(cause, file=path, fix="Remove control characters and !! tags.") from None


def _check_shape(events: Iterable[yaml.Event]) -> None:
    """Measure depth and alias growth first, since the C loader recurses without a limit."""
    anchors: dict[str | None, tuple[int, int]] = {}
    starts: list[tuple[str | None, int]] = []
    heights = [0]
    values = aliased = 0
    for event in events:
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            starts.append((event.anchor, values))
            heights.append(0)
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = starts.pop()
            height = heights.pop() + 1
            anchors[anchor] = values - before, height
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in starts):
                raise _refusal("an alias refers to the value that holds it", event)
            size, height = anchors.get(event.anchor, (1, 0))
            values += size
            aliased += size
            if aliased > limits.MAX_YAML_ALIASED_VALUES:
                raise _refusal(f"aliases expand to more than {limits.MAX_YAML_ALIASED_VALUES:,} values", event)
        else:
            values += 1
        heights[-1] = max(heights[-1], height)
        if len(starts) + height > limits.MAX_NESTING:
            raise _refusal(f"values are nested more than {limits.MAX_NESTING} deep", event)


def _refusal(cause: str, event: yaml.Event) -> InputError:
    return InputError(cause, place=_line(event.start_mark), fix="Write the values out in a flatter form.")


def _line(mark: Any) -> str:
    return f"line {mark.line + 1}" if mark else ""
