"""Operations that register two series, resample one of them, and check how well they line up."""

import math
from functools import partial
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import Field

from overread.core.records import Record
from overread.core.scene import Observation, ToolError
from overread.imaging.geometry import Floats, extent_ml, in_grid, lattice
from overread.imaging.operations import OperationError, registration
from overread.imaging.operations.landmarks import Landmarks
from overread.imaging.operations.registration import Registration, Transform, resample_mask
from overread.imaging.operations.registration import resample as resample_volume
from overread.imaging.slices import PLANES, view_of
from overread.suites.study.operations.segmentation import Point
from overread.suites.study.operations.workbench import (
    LANDMARKS_A_SIDE,
    SECONDS,
    MadeSeries,
    MadeTransform,
    TransformLayer,
    Workbench,
    point_text,
    rounded,
    with_heading,
)
from overread.suites.study.viewer.display import FUSED, annotate, position_text
from overread.suites.study.viewer.screen import match_name, observation_of

_MOST_PAIRS = 32


class Register(Record):
    fixed: str
    moving: str
    method: registration.Method = "rigid"
    fixed_points_ras_mm: list[Point] | None = Field(default=None, max_length=_MOST_PAIRS)
    moving_points_ras_mm: list[Point] | None = Field(default=None, max_length=_MOST_PAIRS)


class Resample(Record):
    source: str | None = None
    transform: str | None = None
    onto: str | None = None
    interpolation: Literal["linear", "nearest"] = "linear"


class SeriesPair(Record):
    first: str
    second: str


def register(bench: Workbench, given: Register) -> Observation:
    fixed, moving = _two_series(bench, given.fixed, given.moving)
    arguments = (bench.volume(fixed), bench.volume(moving), given.method)
    if bench.port.version == 1:
        found = bench.compute(partial(registration.register_from_centres, *arguments), seconds=2 * SECONDS)
        verdict = _change_in_similarity(found)
    else:
        start = _landmarks(bench, given, fixed, moving)
        found = bench.compute(partial(registration.register, *arguments, start), seconds=2 * SECONDS)
        verdict = _what_it_rests_on(found, start)
    transform, method = found.transform, given.method if found.refined else "rigid"
    name = bench.add_transform(TransformLayer(transform, method, fixed, moving))
    centre, where = _shared_centre(bench, transform, fixed, moving)
    shift = centre - transform.to_moving(centre)
    text = (
        f"{name} ({method}) moves {moving} onto {fixed}: by {point_text(shift)} mm (R, A, S) at {where}, "
        f"turning it {transform.rotation_degrees:.1f} degrees. {verdict}"
        f"{' It folds tissue over, so do not trust it.' if transform.folds else ''} "
        "No series has changed: resample with it to get one."
    )
    base, lineage = bench.lineage(fixed).base, bench.lineage(moving)
    landmarks = transform.to_moving(lattice(bench.port.grid(base), LANDMARKS_A_SIDE))
    for earlier in reversed(lineage.transforms):
        landmarks = bench.transforms[earlier].transform.to_moving(landmarks)
    made = MadeTransform(
        layer=name,
        method=method,
        fixed=fixed,
        moving=moving,
        base=base,
        origin=lineage.origin,
        landmarks_ras=[rounded(point) for point in landmarks],
    )
    data = {
        "layer": name,
        "shift_mm": rounded(shift),
        "rotation_degrees": round(transform.rotation_degrees, 3),
        "nmi": round(found.after.nmi, 4) if found.after else None,
    }
    return Observation(text, data=data, facts=made.as_facts(), artefacts={name: transform.to_bytes()})


def _shared_centre(bench: Workbench, transform: Transform, fixed: str, moving: str) -> tuple[Floats, str]:
    """Where to state the shift, in the fixed series' coordinates and in words: at the smaller series' centre.

    The larger one's may lie far outside the smaller, where a turn gives a shift that fits none of its tissue.
    """
    first, second = bench.volume(fixed).grid, bench.volume(moving).grid
    if bench.port.version == 1:
        return first.bounds_ras.mean(axis=0), "the centre"
    if extent_ml(first) <= extent_ml(second):
        return first.bounds_ras.mean(axis=0), f"the centre of {fixed}"
    return np.linalg.solve(transform.matrix, [*second.bounds_ras.mean(axis=0), 1])[:3], f"the centre of {moving}"


def _landmarks(bench: Workbench, given: Register, fixed: str, moving: str) -> Landmarks | None:
    in_fixed, in_moving = given.fixed_points_ras_mm or [], given.moving_points_ras_mm or []
    if len(in_fixed) != len(in_moving):
        raise ToolError(
            f"fixed_points_ras_mm has {len(in_fixed)} and moving_points_ras_mm has {len(in_moving)}. "
            "Give each landmark in both, in the same order."
        )
    for role, series, points in (("fixed", fixed, in_fixed), ("moving", moving, in_moving)):
        for point in points:
            if not in_grid(point, bench.port.grid(series), slack=1):
                raise ToolError(
                    f"{point_text(point)} lies outside {series}. "
                    f"Give {role}_points_ras_mm in the coordinates of {series}."
                )
    try:
        return Landmarks.of(in_fixed, in_moving) if in_fixed else None
    except OperationError as error:
        raise ToolError(str(error)) from error


def _what_it_rests_on(found: Registration, start: Landmarks | None) -> str:
    if start is None:
        return "The search found no other place that fits as well. That is no proof, so check the fusion."
    if not found.refined:
        return "It rests on your points alone: the images confirm no fit near them. Check the points and the fusion."
    moved = start.misses_mm(found.transform.matrix).mean()
    return f"It was refined from your points, by {moved:.1f} mm. No other place was tried, so check the fusion."


def _change_in_similarity(found: Registration) -> str:
    """What version 1 of the viewer says of a result. A wrong place can raise the similarity too."""
    before, after = (f"{each.nmi:.3f}" if each else "no overlap" for each in (found.before, found.after))
    worse = found.before and found.after and round(found.after.nmi, 3) < round(found.before.nmi, 3)
    warning = " The similarity got worse, so check the fusion before you trust it." if worse else ""
    return f"NMI goes from {before} to {after}.{warning}"


def resample(bench: Workbench, given: Resample) -> Observation:
    used = match_name(bench.transforms, given.transform, "transform") if given.transform else None
    layer = bench.transforms[used] if used else None
    wanted, target = given.source or (layer and layer.moving), given.onto or (layer and layer.fixed)
    if not wanted or not target:
        raise ToolError("Give a transform, or else both source and onto.")
    source, onto = (
        match_name([*bench.port.display.series, *bench.masks], wanted, "series or mask"),
        bench.series(target),
    )
    series = bench.masks[source].series if source in bench.masks else source
    if layer:
        _require_fit(bench, series, onto, layer)
    else:
        bench.require_aligned(series, onto)
    transform, grid = layer.transform if layer else Transform.identity(), bench.port.grid(onto)
    by = f"by {used}" if used else "without a transform"
    if source in bench.masks:
        mask = bench.compute(partial(resample_mask, bench.mask(source)[1].mask, grid, transform))
        return bench.add_mask(mask, onto, f"resampled from {source} {by}")
    bench.require_room(4 * math.prod(grid.shape))
    work = partial(resample_volume, bench.volume(source), grid, transform, linear=given.interpolation == "linear")
    name = bench.add_series(bench.compute(work), source, onto, used)
    bench.port.select(name)
    text = f"{name} is a new series: {source}, resampled {by} into the frame of reference of {onto}."
    made = MadeSeries(layer=name, origin=bench.lineage(name).origin, transform=used)
    return with_heading(
        text + bench.coordinate_warning(name), bench.port.show(), {"layer": name}, facts=made.as_facts()
    )


def _require_fit(bench: Workbench, series: str, onto: str, layer: TransformLayer) -> None:
    """Refuse a transform that was not made for this series, or that does not lead to `onto`.

    Headers may put both series in one frame of reference, so the transforms already applied are compared too.
    """
    moved_alike = bench.lineage(series).transforms == bench.lineage(layer.moving).transforms
    if bench.port.space(series) != bench.port.space(layer.moving) or not moved_alike or series == layer.fixed:
        raise ToolError(f"That transform moves {layer.moving} and what is aligned with it, which {series} is not.")
    if bench.port.space(onto) != bench.port.space(layer.fixed):
        raise ToolError(f"That transform leads to the frame of reference of {layer.fixed}, which {onto} is not in.")


def check_fusion(bench: Workbench, given: SeriesPair) -> Observation:
    first, second = _two_series(bench, given.first, given.second)
    bench.require_aligned(first, second)
    fusion = bench.compute(partial(registration.check_fusion, bench.volume(first), bench.volume(second)))
    found, port = fusion.similarity, bench.port
    text = (
        f"NMI {found.nmi:.3f} (1 is unrelated, 2 is equal), correlation {found.correlation:.3f}, "
        f"over {found.overlap:.0%} of the smaller series. "
    )
    if fusion.better_shift_mm:
        text += f"Moving {second} by {point_text(fusion.better_shift_mm)} mm would raise the NMI: they look misaligned."
    else:
        text += f"No shift of {fusion.tried_mm:.1f} mm along R, A or S raises the NMI."
    through = np.clip(port.cursor(first), *port.grid(second).bounds_ras)
    views = [view_of(port.grid(first), p, through, size=port.size, zoom=port.zoom) for p in PLANES]
    parts = []
    for view in views:
        magenta, green = port.display.grey(first, view), port.display.grey(second, view)
        parts.append((first, view, annotate(Image.fromarray(np.dstack([magenta, green, magenta])), first, view)))
    places = ", ".join(f"{view.plane} at {position_text(view)}" for view in views)
    caption = f"{first} in magenta and {second} in green, {places} mm. Misaligned edges show as coloured fringes."
    data = {"nmi": round(found.nmi, 4), "correlation": round(found.correlation, 4), "overlap": round(found.overlap, 4)}
    shown = observation_of([(port.screen.frame(parts, len(parts)), caption)], better_shift_mm=fusion.better_shift_mm)
    return with_heading(text, shown, data, facts={FUSED: [first, second], **data})


def _two_series(bench: Workbench, first: str, second: str) -> tuple[str, str]:
    first, second = (match_name(bench.port.display.series, name) for name in (first, second))
    if first == second:
        raise ToolError("Name two different series.")
    return first, second
