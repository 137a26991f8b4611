"""A mask as a 3D Slicer segmentation (`.seg.nrrd`) on the mask's own voxels."""

import gzip
import math

import numpy as np

from overread.imaging.geometry import LPS_TO_RAS, Grid
from overread.imaging.volume import Mask

_STEPS_PER_GAP, _MOST_SLICES = 8, 4096


def segmentation(mask: Mask, name: str, colour: tuple[int, int, int]) -> bytes:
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
    count = min(math.ceil((faces[-1] - faces[0]) / gaps.min() * _STEPS_PER_GAP), _MOST_SLICES)
    step = (faces[-1] - faces[0]) / count
    centres = faces[0] + (np.arange(count) + 0.5) * step
    thinner = np.eye(4)
    thinner[2, 2:] = step, centres[0]
    inside = mask.inside[:, :, np.searchsorted(faces, centres) - 1]
    return Mask(inside, Grid((*grid.shape[:2], count), grid.affine_ras @ thinner))
