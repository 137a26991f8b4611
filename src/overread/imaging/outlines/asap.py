"""ASAP's XML annotations, which are in level-0 pixels of the whole image."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from overread.errors import InputError
from overread.imaging.outlines.polygons import MAX_COORDINATE, UNCLASSIFIED, Drawing, Ring, is_exclusion
from overread.tables import read_xml

_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*+|[.,]\d++)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_WITH_AREA = ("polygon", "spline", "rectangle")
_WITHOUT_AREA = ("dot", "pointset", "measurement")


def read_asap(path: Path) -> Drawing:
    root = _parse(path)
    parents = {_text(group, "Name"): _text(group, "PartOfGroup") for group in root.iterfind(".//{*}Group")}
    points = root.findall(".//{*}Coordinate")
    decimal_points = any("." in _text(point, axis) for point in points for axis in "XY")
    annotations = root.findall(".//{*}Annotation")
    if len(points) != sum(len(annotation.findall(".//{*}Coordinate")) for annotation in annotations):
        raise InputError("each <Coordinate> must lie in one <Annotation>", file=path, fix="Save it from ASAP again.")
    drawing = Drawing()
    for number, annotation in enumerate(annotations, start=1):
        try:
            _add(drawing, annotation, _group(annotation, parents), _ring(annotation, decimal_points))
        except InputError as error:
            place = f'annotation {number} ("{_text(annotation, "Name")}")'
            raise InputError(error.cause, file=path, place=place, fix=error.fix) from None
    return drawing


def _parse(path: Path) -> Element:
    root = read_xml(path)
    if (tag := root.tag.rpartition("}")[2]) != "ASAP_Annotations":
        cause = f"is not an ASAP annotation: it starts with <{tag}>, not <ASAP_Annotations>"
        raise InputError(cause, file=path, fix="Convert it to ASAP XML or GeoJSON.")
    return root


def _text(element: Element, attribute: str) -> str:
    return element.get(attribute, "").strip()


def _group(annotation: Element, parents: dict[str, str]) -> str:
    """The annotation's own group, or the exclusion that the group is nested in."""
    name = ancestor = _text(annotation, "PartOfGroup")
    for _ in parents:
        ancestor = parents.get(ancestor, "")
        if is_exclusion(ancestor):
            return ancestor
    return UNCLASSIFIED if name in ("", "None") else name


def _add(drawing: Drawing, annotation: Element, group: str, ring: Ring) -> None:
    kind = _text(annotation, "Type").casefold()
    if kind in _WITHOUT_AREA or (kind not in _WITH_AREA and len(ring) < 2):
        drawing.add(group)
        return
    if kind not in _WITH_AREA:
        raise InputError(f'its Type is "{_text(annotation, "Type")}"', fix="Use Polygon, Rectangle, Spline or Dot.")
    if kind == "spline":
        drawing.warnings.append("Splines are read as straight lines between their control points.")
    if kind == "rectangle" and len(ring) in (2, 4):
        xs, ys = sorted({x for x, _ in ring}), sorted({y for _, y in ring})
        # Scripts write two corners, or four in reading order, which as a ring is a bow tie.
        if len(xs) == len(ys) == 2:
            ring = [(xs[0], ys[0]), (xs[1], ys[0]), (xs[1], ys[1]), (xs[0], ys[1])]
    drawing.add(group, [ring])


def _ring(annotation: Element, decimal_points: bool) -> Ring:
    points = annotation.findall(".//{*}Coordinate")
    if any("Order" in point.attrib for point in points):
        ordered = {_number(point, "Order", decimal_points): point for point in points}
        if len(ordered) < len(points):
            raise InputError("two coordinates have the same Order", fix="Number them 0, 1, 2 along the outline.")
        points = [ordered[order] for order in sorted(ordered)]
    return [(_number(point, "X", decimal_points), _number(point, "Y", decimal_points)) for point in points]


def _number(point: Element, attribute: str, decimal_points: bool) -> float:
    """ASAP writes numbers in the computer's locale, so the decimal mark may be a comma."""
    text = _text(point, attribute)
    if not text:
        raise InputError(f"a coordinate has no {attribute}")
    if decimal_points and _MAYBE_THOUSANDS.fullmatch(text):
        cause = f'the comma in {attribute}="{text}" may mark decimals or thousands'
        raise InputError(cause, fix="Use one decimal mark throughout, and no thousands mark.")
    if not _NUMBER.fullmatch(text) or abs(value := float(text.replace(",", "."))) > MAX_COORDINATE:
        raise InputError(f'{attribute}="{text[:40]}" is not a number of pixels')
    return value
