"""Operations that measure a mask's lesions and values, and the maximum intensity projection."""

from functools import partial

from PIL import Image
from pydantic import Field

from overread.core.records import Record
from overread.core.scene import Observation, ToolError
from overread.imaging.operations import measurement
from overread.imaging.operations.measurement import project, uptake
from overread.imaging.slices import AXES, Plane, Window, automatic_window, draw_slice, view_of
from overread.imaging.volume import Volume
from overread.suites.study.operations.workbench import Workbench, point_text, rounded
from overread.suites.study.viewer.display import annotate, axes_text
from overread.suites.study.viewer.screen import observation_of
from overread.suites.study.viewer.volumes import clipped_range

_MOST_LESIONS = 5


class MaskAndPlane(Record):
    mask: str
    plane: Plane = "axial"


class MaskAndSeries(Record):
    mask: str
    series: str | None = None


class Slab(Record):
    series: str | None = None
    plane: Plane = "coronal"
    start_mm: float | None = None
    end_mm: float | None = None
    width: float | None = Field(default=None, gt=0)
    level: float | None = None
    preset: str | None = None


def measure_lesions(bench: Workbench, given: MaskAndPlane) -> Observation:
    name, layer = bench.mask(given.mask)
    lesions, count = bench.compute(partial(measurement.measure_lesions, layer.mask, given.plane, _MOST_LESIONS))
    listed = f", of which the largest {len(lesions)} follow" if count > len(lesions) else ""
    lines = [f"{name}: {layer.mask.volume_ml:.4g} ml in {count} lesion{'s' * (count > 1)}{listed}."]
    entries, total = [], 0.0
    for number, lesion in enumerate(lesions, start=1):
        line = f"{number}. {lesion.volume_ml:.4g} ml around {point_text(lesion.centroid_ras)}"
        entry = {
            "volume_ml": lesion.volume_ml,
            "centroid_ras_mm": rounded(lesion.centroid_ras),
            "measurable": lesion.measurable,
        }
        if across := lesion.diameters:
            start, end = map(point_text, across.ends_ras[0])
            line += (
                f"; {given.plane} diameters {across.longest_mm:.1f} x {across.perpendicular_mm:.1f} mm "
                f"= {across.product_mm2:.0f} mm2, the longest from {start} to {end}"
            )
            entry |= {"longest_mm": across.longest_mm, "perpendicular_mm": across.perpendicular_mm}
            total += across.product_mm2 * lesion.measurable
        lines.append(f"{line}; {'' if lesion.measurable else 'not '}measurable by RANO.")
        entries.append(entry)
    lines.append(f"Sum of the measurable ones' products: {total:.0f} mm2.{bench.coordinate_warning(layer.series)}")
    data = {"volume_ml": layer.mask.volume_ml, "count": count, "lesions": entries, "sum_of_products_mm2": total}
    return Observation("\n".join(lines), data=data)


def region_statistics(bench: Workbench, given: MaskAndSeries) -> Observation:
    name, layer = bench.mask(given.mask)
    series = bench.series(given.series or layer.series)
    bench.require_aligned(layer.series, series)
    found, about = bench.compute(partial(uptake, layer.mask, bench.volume(series))), bench.port.display.series[series]
    suv = "SUV" if (about.units or "").startswith("SUV") else ""
    peak = "not defined this near the edge" if found.peak is None else f"{found.peak:.4g}"
    text = (
        f"{series} within {name}, over {found.volume_ml:.4g} ml, in {about.units or 'unstated units'}: "
        f"{suv}max {found.max:.4g} at {point_text(found.max_at)}, {suv}mean {found.mean:.4g}, "
        f"{suv}peak (1 ml) {peak}, {suv}min {found.min:.4g}."
    )
    if suv:
        text += f" Total lesion glycolysis: {found.mean * found.volume_ml:.4g} g."
    elif about.modality == "PT":
        text += " These are not known to be SUV."
    if series in bench.derived:
        text += " The series is resampled, which can lower a maximum."
    data = vars(found) | {"max_at": rounded(found.max_at), "units": about.units}
    return Observation(text + bench.coordinate_warning(series), data=data)


def _projection_window(bench: Workbench, name: str, flat: Volume, preset: str | None) -> Window:
    """A PET keeps the window of its slices, since a projection's own percentiles follow the bladder and the brain."""
    display = bench.port.display
    if preset and preset.casefold() != "auto":
        return display.preset(preset.casefold(), name)
    keeps_own = not preset and display.version > 1 and display.series[name].modality == "PT"
    return display.window(name) if keeps_own else automatic_window(flat)


def mip(bench: Workbench, given: Slab) -> Observation:
    name, normal = bench.series(given.series), AXES[given.plane][2]
    grid, size = bench.port.grid(name), bench.port.size
    low, high = grid.bounds_ras[:, normal].tolist()
    start, end = clipped_range(given.start_mm, given.end_mm, low, high)
    if start >= end:
        raise ToolError(f"Give a slab of some thickness: {name} covers {'RAS'[normal]} {low:.1f} to {high:.1f} mm.")
    flat = bench.compute(partial(project, bench.volume(name), given.plane, start, end))
    middle = grid.bounds_ras.mean(axis=0)
    middle[normal] = flat.grid.ras_of([0, 0, 0])[normal]
    view, window = view_of(grid, given.plane, middle, size=size), _projection_window(bench, name, flat, given.preset)
    window = Window(given.width or window.width, window.level if given.level is None else given.level)
    image = annotate(Image.fromarray(draw_slice(flat, view, window)).convert("RGB"), name, view, "MIP")
    caption = (
        f"{name}, {given.plane} maximum intensity projection over {'RAS'[normal]} from {start:.1f} to {end:.1f} mm, "
        f"window {window.width:g} at level {window.level:g}. {axes_text(view)} "
        "It has no depth: find what you see on a slice."
    )
    return observation_of([(bench.port.screen.projection(name, image), caption)])
