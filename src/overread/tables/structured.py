"""Reading JSON, YAML and XML files as plain data.

Repeated keys are refused, so that no value is dropped unseen. So are code, XML entities, and nesting or aliases that
would exhaust memory.
"""

import json
import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import ErrorString

import yaml

from overread.errors import InputError
from overread.tables import limits
from overread.tables.cells import quote
from overread.tables.text import decode_file, empty_file, read_bytes, read_text

_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[\[\]{}]')
_TAG = "tag:yaml.org,2002:"
# YAML 1.1 would turn the label no into false, the id 010 into 8, and 1:30 into 90.
_PLAIN_FORMS = {
    f"{_TAG}bool": re.compile("true|false", re.IGNORECASE),
    f"{_TAG}int": re.compile(r"[+-]?(?:0|[1-9]\d*(?:_\d{3})*)"),
    f"{_TAG}float": re.compile("[^:_]+"),
}
_ALWAYS_TEXT = {f"{_TAG}timestamp", f"{_TAG}value"}
_XML_ENCODING = re.compile(rb"""\s*+<\?xml[^>]{0,80}?encoding\s*=\s*["'](?!utf)([\w.-]{1,40})""", re.IGNORECASE)


class _StructureError(Exception):
    """A key is repeated or the nesting is too deep. `_structure_fault` then finds the place, which is slow."""


def _json_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise _StructureError
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_json_object, strict=False)


def read_json(path: Path) -> object:
    """The value in a JSON file. Repeated keys and runaway nesting are refused."""
    text = read_text(path)
    if not text.strip():
        raise empty_file(path)
    return parse_json(text, path)


def parse_json(text: str, path: Path, *, first_line: int = 1) -> object:
    """The value in `text`, which starts at `first_line` of the file at `path`."""
    try:
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") > limits.MAX_NESTING:
            _check_json_depth(value)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, character {error.colno}"
        cause = f"this is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting').lower()})"
        raise InputError(cause, file=path, place=place, fix=_json_advice(text, error.pos)) from None
    except (_StructureError, RecursionError):
        offset, cause, fix = _structure_fault(text)
        line = first_line + text.count("\n", 0, offset)
        raise InputError(cause, file=path, place=f"line {line}", fix=fix) from None
    except ValueError:
        fix = "Put it in quotes if it is an id."
        raise InputError("a number has thousands of digits", file=path, fix=fix) from None
    return value


def _check_json_depth(value: object) -> None:
    level = [value]
    for _ in range(limits.MAX_NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise _StructureError


def _structure_fault(text: str) -> tuple[int, str, str]:
    """The offset, cause and fix of the first repeated key or excess of nesting."""
    scopes: list[set[str]] = []
    offset = 0
    for token in _JSON_TOKEN.finditer(text):
        offset = token.start()
        if token[2]:
            key = _DECODER.decode(token[1])
            if key in scopes[-1]:
                return offset, f"the key {quote(key)} appears twice in one object", "Keep one of the two."
            scopes[-1].add(key)
        elif token[0] in ("[", "{"):
            scopes.append(set())
            if len(scopes) > limits.MAX_NESTING:
                break
        elif not token[1]:
            scopes.pop()
    return offset, f"values are nested more than {limits.MAX_NESTING} deep", "Flatten the structure."


def _json_advice(text: str, offset: int) -> str:
    rest = text[offset : offset + 5]
    if not rest.strip():
        return "It ends too early: check that it was saved or copied completely."
    if rest.startswith(("]", "}")) and text[:offset].rstrip().endswith(","):
        return "Remove the comma before the closing bracket."
    if rest.startswith(("'", "“", "”", "‘")):
        return 'Use straight double quotes (") around text.'
    if rest.startswith(("//", "/*", "#")):
        return "Remove the comment; JSON has none."
    if rest.startswith("```"):
        return "Remove the ``` lines around it."
    if rest.startswith(("True", "False", "None")):
        return "Write true, false or null."
    if rest.startswith("\\"):
        return "Write each backslash twice, or use forward slashes in paths."
    return "Check the quotes, commas and brackets there."


if TYPE_CHECKING:
    _SafeLoader = yaml.SafeLoader
else:
    _SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _YamlLoader(_SafeLoader):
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
                    raise InputError(cause, place=_yaml_place(node.start_mark), fix="Keep one of the two.")
                seen.add(key)


class _YamlTextLoader(_YamlLoader):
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
        _check_yaml_size(yaml.parse(text, Loader=_SafeLoader))
        return yaml.load(text, Loader=_YamlTextLoader if as_text else _YamlLoader)
    except InputError as error:
        raise InputError(error.cause, file=path, place=error.place, fix=error.fix) from None
    except yaml.MarkedYAMLError as error:
        cause = f"this is not valid YAML ({', '.join(filter(None, (error.context, error.problem)))})"
        fix = "Indent with spaces, not tabs, and put text that holds : # or \\ in single quotes."
        raise InputError(cause, file=path, place=_yaml_place(error.problem_mark), fix=fix) from None
    # PyYAML lets built-in errors out when a value does not fit its explicit tag, as in `!!int x`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        cause = f"this is not valid YAML ({str(error).partition(chr(10))[0]})"
        raise InputError(cause, file=path, fix="Remove control characters and !! tags.") from None


def _check_yaml_size(events: Iterable[yaml.Event]) -> None:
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
                raise _too_complex("an alias refers to the value that holds it", event)
            size, height = anchors.get(event.anchor, (1, 0))
            values += size
            aliased += size
            if aliased > limits.MAX_YAML_ALIASED_VALUES:
                raise _too_complex(f"aliases expand to more than {limits.MAX_YAML_ALIASED_VALUES:,} values", event)
        else:
            values += 1
        heights[-1] = max(heights[-1], height)
        if len(starts) + height > limits.MAX_NESTING:
            raise _too_complex(f"values are nested more than {limits.MAX_NESTING} deep", event)


def _too_complex(cause: str, event: yaml.Event) -> InputError:
    return InputError(cause, place=_yaml_place(event.start_mark), fix="Write the values out in a flatter form.")


def _yaml_place(mark: Any) -> str:
    return f"line {mark.line + 1}" if mark else ""


class _ShallowTree(TreeBuilder):
    """Stops at the nesting limit, since whoever walks the tree may recurse."""

    _depth = 0

    def start(self, tag: str, attrs: dict[str, str], /) -> Element:
        self._depth += 1
        if self._depth > limits.MAX_NESTING:
            raise InputError(f"elements are nested more than {limits.MAX_NESTING} deep", fix="Flatten the structure.")
        return super().start(tag, attrs)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)


def read_xml(path: Path) -> Element:
    """The root element of an XML file."""
    from defusedxml import DefusedXmlException, ElementTree

    text = _xml_text(path)
    if not (body := text.lstrip()):
        raise empty_file(path)
    parser = ElementTree.XMLParser(target=_ShallowTree())
    try:
        parser.feed(body)
        root: Element = parser.close()
    except InputError as error:
        raise error.at(path) from None
    except DefusedXmlException:
        raise InputError("declares XML entities, which are not read", file=path, fix="Remove its DOCTYPE.") from None
    except ParseError as error:
        line = error.position[0] + text.count("\n", 0, len(text) - len(body))
        cause, fix = f"this is not valid XML ({ErrorString(error.code)})", "Check that it was saved completely."
        raise InputError(cause, file=path, place=f"line {line}", fix=fix) from None
    return root


def _xml_text(path: Path) -> str:
    """The file's text. UTF-8 is tried before the declared encoding, which editors leave unchanged on saving."""
    content = read_bytes(path, limit=limits.MAX_XML_BYTES)
    if declared := _XML_ENCODING.match(content):
        for encoding in ("utf-8", declared[1].decode()):
            with suppress(ValueError, LookupError):
                return content.decode(encoding)
    return read_text(path)
