"""The files of an export: 3D Slicer's markups, segmentations and transforms, and QuPath's GeoJSON."""

import gzip
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely.geometry import mapping
from shapely.geometry.base import BaseGeometry

from overread.imaging.geometry import LPS_TO_RAS, Floats, Grid, PointRAS
from overread.imaging.slices import AXES
from overread.imaging.volume import Mask

# Slicer takes the format's version from this name, and does not fetch it.
_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master"
    "/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
_STEPS_PER_GAP, _MOST_SLICES = 8, 4096

Colour = tuple[int, int, int]
AGENT, REFERENCE = (255, 160, 0), (0, 200, 120)
REFERENCE_NOTE = "The benchmark's reference, which the agent never saw. Leave it closed for a blinded read."


@dataclass(frozen=True)
class ExportedFile:
    name: str
    content: bytes
    holds: str
    series: str


def file_stem(name: str) -> str:
    return re.sub(r"[^0-9A-Za-z]+", "_", name)[:40]


def evidence_markups(point: PointRAS | None, key_slices: Mapping[str, float], grid: Grid, description: str) -> bytes:
    """A Slicer markups file, in LPS, with the point and a plane as large as `grid` for each key slice."""
    found = [markup("Fiducial", "Agent's point", [("Agent's point", description, point)])] if point else []
    low, high = grid.bounds_ras
    for plane, (across, down, normal) in AXES.items():
        if plane in key_slices:
            centre = (low + high) / 2
            centre[normal] = key_slices[plane]
            name = f"Agent's {plane} key slice"
            node = markup("Plane", name, [(name, description, centre)])
            x, y = np.eye(3)[[across, down]]
            found.append(node | _plane(centre, np.column_stack([x, y, np.cross(x, y)]), (high - low)[[across, down]]))
    return markups_file(found)


def markups_file(markups: Sequence[Mapping[str, object]]) -> bytes:
    return json.dumps({"@schema": _MARKUPS_SCHEMA, "markups": markups}, indent=2).encode()


def markup(kind: str, name: str, points: Iterable[tuple[str, str, ArrayLike]], **display: object) -> dict[str, object]:
    """One node of a markups file. Each point is given as its label, its description and its RAS position."""
    fixed = {"locked": True, "positionStatus": "defined"}
    return {
        "type": kind,
        "name": name,
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "locked": True,
        "controlPoints": [
            {"id": str(number), "label": label, "description": description, "position": _lps(position), **fixed}
            for number, (label, description, position) in enumerate(points, start=1)
        ],
        # A filled plane would tint the very slice that it marks.
        "display": {"visibility": True, "fillVisibility": False, "handlesInteractive": False, **display},
    }


def transform_file(affine_ras: ArrayLike) -> bytes:
    """An ITK transform, which does to LPS points what the affine does to RAS ones."""
    lps = LPS_TO_RAS @ np.asarray(affine_ras) @ LPS_TO_RAS
    parameters = " ".join(map(repr, [*lps[:3, :3].ravel().tolist(), *lps[:3, 3].tolist()]))
    lines = ["#Insight Transform File V1.0", "#Transform 0", "Transform: AffineTransform_double_3_3"]
    return "\n".join([*lines, f"Parameters: {parameters}", "FixedParameters: 0 0 0", ""]).encode()


def _plane(centre_ras: Floats, axes_ras: Floats, size_mm: Floats) -> dict[str, object]:
    pose = np.eye(4)
    pose[:3] = LPS_TO_RAS[:3, :3] @ np.column_stack([axes_ras, centre_ras])
    width, height = size_mm.tolist()
    return {
        "planeType": "pointNormal",
        "sizeMode": "absolute",
        "center": _lps(centre_ras),
        "normal": _lps(axes_ras[:, 2]),
        "baseToNode": pose.ravel().tolist(),
        "orientation": pose[:3, :3].ravel().tolist(),
        "size": [width, height, 0.0],
        "planeBounds": [-width / 2, width / 2, -height / 2, height / 2],
    }


def _lps(ras: ArrayLike) -> list[float]:
    return [float(value) for value in LPS_TO_RAS[:3, :3] @ np.asarray(ras)]


def segmentation(mask: Mask, name: str, colour: Colour) -> bytes:
    """A mask as a Slicer segmentation (`.seg.nrrd`) on the mask's own voxels."""
    mask = _evenly_spaced(mask.tight())
    # Slicer crashes on a file of one voxel, which is what an empty mask is cropped to.
    inside = np.pad(mask.inside, (0, 1)).astype(np.uint8)
    i, j, k, origin = (
        f"({','.join(map(repr, column))})" for column in (LPS_TO_RAS @ mask.grid.affine_ras)[:3].T.tolist()
    )
    one_line = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in name)
    header = [
        "NRRD0004",
        "type: unsigned char",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, inside.shape))}",
        f"space directions: {i} {j} {k}",
        "kinds: domain domain domain",
        "encoding: gzip",
        f"space origin: {origin}",
        "Segment0_ID:=Segment_1",
        f"Segment0_Name:={one_line}",
        f"Segment0_Color:={' '.join(f'{part / 255:.4f}' for part in colour)}",
        f"Segment0_Extent:={' '.join(f'0 {size - 1}' for size in inside.shape)}",
        "Segment0_LabelValue:=1",
        "Segment0_Layer:=0",
        "Segmentation_ContainedRepresentationNames:=Binary labelmap|",
        "Segmentation_MasterRepresentation:=Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset:=0 0 0",
    ]
    return "\n".join([*header, "\n"]).encode() + gzip.compress(inside.tobytes("F"), mtime=0)


def _evenly_spaced(mask: Mask) -> Mask:
    """NRRD has one slice spacing, so uneven slices are cut into thinner ones that follow their faces."""
    grid, positions = mask.grid, mask.grid.slice_positions
    if positions is None or len(positions) < 2:
        return mask
    gaps = np.diff(positions)
    faces = np.concatenate([[positions[0] - gaps[0] / 2], positions[:-1] + gaps / 2, [positions[-1] + gaps[-1] / 2]])
    thinnest = gaps.min() if grid.slice_reach is None else grid.slice_reach.sum(axis=1).min()
    count = min(math.ceil((faces[-1] - faces[0]) / thinnest * _STEPS_PER_GAP), _MOST_SLICES)
    step = (faces[-1] - faces[0]) / count
    centres = faces[0] + (np.arange(count) + 0.5) * step
    thinner = np.eye(4)
    thinner[2, 2:] = step, centres[0]
    inside = mask.inside[:, :, np.searchsorted(faces, centres) - 1]
    inside[:, :, grid.in_gap(grid.affine_ras[:3, 3] + np.outer(centres, grid.affine_ras[:3, 2]))] = False
    return Mask(inside, Grid((*grid.shape[:2], count), grid.affine_ras @ thinner))


def annotations(shapes: Iterable[tuple[str, BaseGeometry, str, Colour]], origin: tuple[int, int]) -> bytes:
    """QuPath's GeoJSON for shapes in level-0 pixels, each given as its name, itself, its class and that class's colour.

    QuPath counts from `origin`, the corner of the scanned area.
    """
    features = [
        {
            "type": "Feature",
            "geometry": mapping(shapely.transform(shape, lambda points: points - origin)),
            "properties": {
                "objectType": "annotation",
                "name": name,
                "classification": {"name": classification, "color": colour},
                "isLocked": True,
            },
        }
        for name, shape, classification, colour in shapes
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
