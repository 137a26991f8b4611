"""The classical baseline for findings: bright blobs in a volume and dark patches on a slide, from frames alone.

A blob stands out from its surroundings in every direction, which a sheet such as the scalp and a vessel do not.
"""

import math
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.core.environment import Environment
from overread.imaging.geometry import Floats
from overread.imaging.slices import SliceView
from overread.suites.study import slides, volumes
from overread.suites.study.image_kind import baseline_answer
from overread.suites.study.types import FindingsRules
from overread.suites.study.viewer.screen import tiles_of
from overread.suites.study.viewer.slides import FieldOfView

# It looks at slices this far apart, on up to so many contact sheets.
_STEP_MM, _MOST_SHEETS = 1.5, 8
# A blob is held against its surroundings at each of these distances in pixels, and must differ by so many grey levels.
_RADII, _LEAST_CONTRAST = (4, 8, 16, 32, 64, 128), 20
# If less of a volume than this is bright, ordinary tissue is black, as in PET.
_LEAST_BODY = 0.05
_ACROSS = np.array([[math.cos(angle), math.sin(angle)] for angle in np.linspace(0, math.pi, 32, endpoint=False)])

_Finding = dict[str, Any]


def mark_blobs(environment: Environment, rules: FindingsRules) -> None:
    """Mark the blobs that are large enough to count, up to the cap. A blob's contrast is its confidence."""
    found = (_bright_blobs if environment.brief.data["kind"] == "volumes" else _dark_patches)(environment)
    counted = (each for each in found if each.get("diameter_mm", math.inf) >= rules.min_diameter_mm)
    findings = list(islice(counted, rules.max_marks))
    baseline_answer(environment, found=bool(findings), findings=findings)


def _bright_blobs(environment: Environment) -> Iterator[_Finding]:
    sheets = volumes.page_through(environment, lambda mm: min(math.ceil(mm / _STEP_MM / volumes.SLICES), _MOST_SHEETS))
    views = [tile.view for sheet in sheets for tile in tiles_of(sheet.frames[0].record, SliceView)]
    grey = np.concatenate([volumes.sheet_slices(sheet) for sheet in sheets])
    lit = grey[grey >= grey.max() / 10]
    body = np.median(lit) if lit.size > _LEAST_BODY * grey.size else 0
    depth = abs(views[1].position_mm - views[0].position_mm) / views[0].mm_per_pixel
    for (index, y, x), pixels, contrast in _blobs(grey - body, np.array([depth, 1, 1])):
        point, size = views[index].ras_of((x + 0.5, y + 0.5)), pixels * views[index].mm_per_pixel
        yield {"point_ras_mm": point.round(2).tolist(), "diameter_mm": round(size, 2), "confidence": contrast}


def _dark_patches(environment: Environment) -> Iterator[_Finding]:
    """Dense nuclei are dark. Only the overview is searched."""
    [tile] = tiles_of(environment.brief.frames[0].record, FieldOfView)
    line = environment.call("measure", x1=0, y1=0, x2=100, y2=0).data
    for (y, x), pixels, contrast in _blobs(slides.darkness(environment.brief, 0), np.ones(2)):
        finding: _Finding = {"point_px": list(tile.view.level0_of((x + 0.5, y + 0.5))), "confidence": contrast}
        if line["length_mm"]:
            finding["diameter_mm"] = pixels * tile.view.downsample * line["length_mm"] / line["length_px"]
        yield finding


def _blobs(excess: NDArray[Any], spacing: Floats) -> Iterator[tuple[list[int], float, float]]:
    """Each blob's middle pixel, its longest diameter in one slice, and its contrast from 0 to 1. The clearest lead.

    `excess` is how far each pixel lies above ordinary tissue, and `spacing` is each axis's step in pixels.
    """
    from scipy import ndimage

    radii = [radius for radius in _RADII if 2 * radius < excess.shape[-1]]
    contrasts = np.array([_contrast(excess, radius / spacing) for radius in radii])
    best = contrasts.max(axis=0)
    peaks = np.argwhere((best >= _LEAST_CONTRAST) & (best == ndimage.maximum_filter(best, 3)))
    taken = np.zeros(excess.shape, dtype=bool)
    for peak in map(tuple, peaks[np.argsort(-best[tuple(peaks.T)], kind="stable")]):
        if taken[peak]:
            continue
        reach = np.ceil(2 * radii[contrasts[:, *peak].argmax()] / spacing).astype(int)
        corner = np.maximum(peak - reach, 0)
        box = tuple(map(slice, corner, peak + reach + 1))
        # As with a full width at half maximum, the blob ends where half of its contrast is lost.
        labels, _ = ndimage.label(excess[box] >= excess[peak] - best[peak] / 2)
        inside = labels == labels[tuple(peak - corner)]
        taken[box] |= inside
        pixels = np.argwhere(inside)
        middle = pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()] + corner
        planes = inside.reshape(-1, *inside.shape[-2:])
        longest = max(np.ptp(np.argwhere(plane) @ _ACROSS.T, axis=0).max() for plane in planes if plane.any())
        yield middle.tolist(), float(longest) + 1, round(float(best[peak]) / 255, 4)


def _contrast(excess: NDArray[Any], radius: Floats) -> NDArray[np.float32]:
    """How far each pixel's neighbourhood lies above ordinary tissue, and above all those at this distance from it."""
    from scipy.ndimage import uniform_filter

    smooth = uniform_filter(excess.astype(np.float32), 2 * (radius // 4).astype(int) + 1)
    around, sizes = np.zeros_like(smooth), np.array(smooth.shape)
    for direction in np.array([way for way in product((-1, 0, 1), repeat=smooth.ndim) if any(way)]):
        steps = np.minimum(np.ceil(radius / np.linalg.norm(direction)).astype(int), sizes) * direction
        here, there = (tuple(map(slice, np.maximum(s, 0), sizes + np.minimum(s, 0))) for s in (-steps, steps))
        np.maximum(around[here], smooth[there], out=around[here])
    # A pixel that is itself darker than its neighbourhood, as in a ring's hole, is no blob's peak.
    return np.asarray(np.minimum(smooth, excess) - around, dtype=np.float32)
