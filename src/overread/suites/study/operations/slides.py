"""Operations on slides."""

from functools import partial

from overread.core.records import Record
from overread.core.scene import Observation
from overread.imaging.operations import segmentation
from overread.suites.study.operations.layers import LayerName, listing
from overread.suites.study.operations.operation import Bench, built_in, headed, rounded
from overread.suites.study.screen import NoArguments, SeriesName, named
from overread.suites.study.slides.viewer import SlideViewer

_MOST_PIECES = 12


class SlideBench(Bench):
    """One episode's slides and layers. `viewer.path(name)` is a slide's file."""

    def __init__(self, viewer: SlideViewer) -> None:
        self.viewer = viewer

    def series(self, wanted: str | None) -> str:
        """The image that an agent names, or else the one on show."""
        return named(self.viewer.series, wanted) if wanted else self.viewer.current


class Slide(Record):
    series: str | None = None


def detect_tissue(bench: SlideBench, given: Slide) -> Observation:
    series, contours = bench.series(given.series), bench.viewer.contours
    name = f"tissue_{series}"
    if name not in contours.named:
        work = partial(segmentation.detect_tissue, bench.viewer.path(series), _MOST_PIECES)
        contours.add(name, series, bench.compute(work))
    contours.named[name].visible = True
    found = contours.named[name].region
    share, microns = float(found.inside.mean()), found.microns_per_pixel
    listed = f", of which the largest {len(found.pieces)} follow" if found.count > len(found.pieces) else ""
    lines = [f"{name}: stained tissue covers {share:.1%} of {series}, in {found.count} piece(s){listed}."]
    for number, piece in enumerate(found.pieces, start=1):
        area = f"{piece.area_px * microns**2 / 1e6:.3g} mm2" if microns else f"{piece.area_px:.0f} pixels"
        (left, top, right, bottom), (x, y) = piece.box, piece.inner
        lines.append(f"{number}. {area}, level-0 x {left} to {right}, y {top} to {bottom}; inside: [{x:.0f}, {y:.0f}].")
    pieces = [{"area_px": p.area_px, "box_px": list(p.box), "point_px": rounded(p.inner, 1)} for p in found.pieces]
    data = {"layer": name, "share": share, "count": found.count, "pieces": pieces}
    return headed("\n".join(lines), bench.viewer.select_series(SeriesName(series=series)), data)


def list_layers(bench: SlideBench, _: NoArguments) -> Observation:
    layers = bench.viewer.contours.named.items()
    return listing([(name, "tissue", layer.visible, f"the tissue on {layer.place}") for name, layer in layers])


def show_layer(bench: SlideBench, given: LayerName) -> Observation:
    viewer = bench.viewer
    layer = viewer.contours.named[named(viewer.contours.named, given.layer, "layer")]
    layer.visible = True
    return viewer.show() if layer.place == viewer.current else viewer.select_series(SeriesName(series=layer.place))


def hide_layer(bench: SlideBench, given: LayerName) -> Observation:
    layers = bench.viewer.contours.named
    layers[named(layers, given.layer, "layer")].visible = False
    return bench.viewer.show()


OPERATIONS = [
    built_in(detect_tissue, Slide, "slides"),
    built_in(list_layers, NoArguments, "slides"),
    built_in(show_layer, LayerName, "slides"),
    built_in(hide_layer, LayerName, "slides"),
]
