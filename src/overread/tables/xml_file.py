"""XML, read without entities or runaway nesting."""

import re
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import ErrorString

from overread.errors import InputError
from overread.tables import limits
from overread.tables.text import empty_file, read_bytes, read_text

_DECLARED = re.compile(rb"""\s*+<\?xml[^>]{0,80}?encoding\s*=\s*["'](?!utf)([\w.-]{1,40})""", re.IGNORECASE)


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

    text = _text(path)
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


def _text(path: Path) -> str:
    """An editor that saves as UTF-8 leaves the old declaration, so that counts only for other bytes."""
    content = read_bytes(path, limit=limits.MAX_XML_BYTES)
    if declared := _DECLARED.match(content):
        for encoding in ("utf-8", declared[1].decode()):
            with suppress(ValueError, LookupError):
                return content.decode(encoding)
    return read_text(path)
