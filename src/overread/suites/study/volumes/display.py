"""A case's volumes, each with its window, and the lettered tiles that show them."""

from dataclasses import replace

from PIL import Image

from overread.core.files import Files
from overread.core.texts import data_of
from overread.imaging.overlay import scale_bar, write_label
from overread.imaging.slices import Grey, Slicer, SliceView, Window, automatic_window, draw_slice, fused, slice_step_mm
from overread.imaging.volume import Mask, Volume
from overread.imaging.volumes import read_volume
from overread.suites.study.contours import Contours
from overread.suites.study.screen import Placement
from overread.suites.study.types import Series, StoredGrid, StudyCase
from overread.suites.study.volumes.sections import section

PRESETS = {name: Window(*values) for name, values in data_of(__package__, "tools.toml")["presets"].items()}


class Display:
    """Volumes are read when first shown."""

    def __init__(self, case: StudyCase, files: Files, slicer: Slicer = draw_slice) -> None:
        self.series = {series.name: series for series in case.series}
        self.windows: dict[str, Window] = {}
        self.contours = Contours[int, Mask]()
        self._files = files
        self._derived: set[str] = set()
        self._slicer = slicer
        self._volumes: dict[str, Volume] = {}

    def volume(self, name: str) -> Volume:
        if name not in self._volumes:
            series = self.series[name]
            read = read_volume(self._files.paths(series.file))
            self._volumes[name] = replace(read, inverted=series.inverted)
        return self._volumes[name]

    def add(self, name: str, volume: Volume, *, like: str, space: int) -> None:
        """Take in a series made from the values of `like`, whose units and window it keeps."""
        changed = {"name": name, "file": "", "space": space, "geometry": StoredGrid.of(volume.grid)}
        self.series[name] = self.series[like].model_copy(update=changed)
        self.windows[name], self._volumes[name] = self.window(like), volume
        self._derived.add(name)

    def placement(self, name: str, view: SliceView) -> Placement | None:
        if name not in self._derived:
            return None
        series = self.series[name]
        low, high = series.grid.bounds_ras.round(4).tolist()
        return Placement(series.space, slice_step_mm(series.grid, view.plane), tuple(low), tuple(high))

    def grey(self, name: str, view: SliceView) -> Grey:
        return self._slicer(self.volume(name), view, self.window(name))

    def window(self, name: str) -> Window:
        if name not in self.windows:
            in_hounsfield = self.series[name].modality == "CT" and self.volume(name).values.min() < -100
            self.windows[name] = PRESETS["ct_soft_tissue"] if in_hounsfield else automatic_window(self.volume(name))
        return self.windows[name]

    def tile(self, name: str, view: SliceView, overlay: tuple[str, float] | None = None) -> Image.Image:
        """A slice with its series, plane, position, orientation letters and scale."""
        pixels = self.grey(name, view)
        if overlay:
            pixels = fused(pixels, self.grey(overlay[0], view), overlay[1])
        image = Image.fromarray(pixels).convert("RGB")
        self.contours.draw(image, self.series[name].space, lambda mask: section(mask, view))
        return lettered(image, name, view)


def lettered(image: Image.Image, name: str, view: SliceView, position: str | None = None) -> Image.Image:
    large = view.size >= 400
    left, right, top, bottom = view.letters
    write_label(image, name[:14], "start", "end", large=large)
    write_label(image, f"{view.plane[:3]} {position or position_text(view)}", "start", "start", large=large)
    write_label(image, left, "start", "middle", large=large)
    write_label(image, right, "end", "middle", large=large)
    write_label(image, top, "middle", "start", large=large)
    write_label(image, bottom, "middle", "end", large=large)
    scale_bar(image, view.mm_per_pixel, "mm")
    return image


def position_text(view: SliceView) -> str:
    return f"{'RAS'[view.normal]}={view.position_mm:.1f}"


def series_text(series: Series) -> str:
    low, high = series.grid.bounds_ras
    spans = ", ".join(f"{axis} {start:.1f} to {end:.1f}" for axis, start, end in zip("RAS", low, high, strict=True))
    facts = [series.modality, series.units and f"in {series.units}", f"{spans} mm"]
    return f"{series.name}: {', '.join(filter(None, facts))}; frame of reference {series.space + 1}"
