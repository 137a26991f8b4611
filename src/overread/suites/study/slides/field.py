"""A square field of view on a slide, and the lettered tile that shows it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from overread.imaging.geometry import Floats, PointPx
from overread.imaging.overlay import scale_bar, write_label
from overread.imaging.slides import Slide
from overread.suites.study.types import Series

# The closest view spreads one level-0 pixel over four of the frame's.
LEAST_DOWNSAMPLE = 0.25


@dataclass(frozen=True)
class Field:
    """`size` frame pixels a side from the level-0 position (x, y), each covering `downsample` level-0 pixels."""

    x: float
    y: float
    downsample: float
    size: int

    @classmethod
    def around(cls, centre: tuple[float, ...], downsample: float, size: int) -> "Field":
        return cls(centre[0] - downsample * size / 2, centre[1] - downsample * size / 2, downsample, size)

    @classmethod
    def overview(cls, series: Series, size: int) -> "Field":
        x, y, width, height = series.bounds
        return cls.around((x + width / 2, y + height / 2), max(width, height) / size, size)

    @property
    def span(self) -> float:
        return self.downsample * self.size

    @property
    def box(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.x + self.span, self.y + self.span

    @property
    def centres(self) -> tuple[Floats, Floats]:
        """The level-0 x of each column's centre, and y of each row's."""
        steps = (np.arange(self.size) + 0.5) * self.downsample
        return self.x + steps, self.y + steps

    def level0_of(self, pixel: tuple[float, float]) -> PointPx:
        return PointPx(self.x + pixel[0] * self.downsample, self.y + pixel[1] * self.downsample)

    def screen_of(self, point: PointPx) -> tuple[float, float]:
        return (point.x - self.x) / self.downsample, (point.y - self.y) / self.downsample

    def holds(self, point: PointPx) -> bool:
        return all(0 <= along <= self.size for along in self.screen_of(point))


def magnification_text(slide: Slide, field: Field) -> str:
    return f"{slide.magnification / field.downsample:.3g}x" if slide.magnification else f"1:{field.downsample:.3g}"


def tile(slide: Slide, field: Field, draw: Callable[[Image.Image], None] = lambda image: None) -> Image.Image:
    """The field with its magnification and scale bar, over whatever `draw` adds."""
    image = slide.render(field.x, field.y, field.span, field.span, (field.size, field.size))
    draw(image)
    write_label(image, magnification_text(slide, field), "start", "end", large=field.size >= 400)
    microns = slide.microns_per_pixel
    scale_bar(image, field.downsample * (microns or 1), "um" if microns else "px")
    return image
