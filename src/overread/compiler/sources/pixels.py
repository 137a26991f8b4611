"""What is read from pictures: an image's size, and the findings in a mask."""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import ExifTags, Image

from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.metrics.boxes import Box

T = TypeVar("T")

_MOST_SHADES = 32
# Smoothed edges give a mask many shades, but on few of its pixels.
_MOST_GREY = 0.1


@dataclass(frozen=True)
class Size:
    width: int
    height: int
    turned: bool = False  # By its EXIF tag.


@dataclass(frozen=True)
class Regions:
    size: tuple[int, int]
    found: tuple[tuple[Box, int], ...]  # Each region's extent and its number of pixels.

    def boxes(self, speck: float) -> tuple[Box, ...]:
        largest = max((area for _, area in self.found), default=0)
        return tuple(box for box, area in self.found if area >= speck * largest)


def each(work: Callable[[Path], T], files: Iterable[Path]) -> dict[Path, T | InputError]:
    """The result for each distinct file, or why there is none."""

    def attempt(file: Path) -> T | InputError:
        try:
            return work(file)
        except InputError as error:
            return error

    distinct = list(dict.fromkeys(files))
    # The filters are shared by all threads, so this also undoes whatever their own changes leave behind.
    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        ThreadPoolExecutor(4) as pool,
    ):
        return dict(zip(distinct, pool.map(attempt, distinct), strict=True))


def image_size(file: Path) -> Size:
    """From the header alone, where the format allows."""
    try:
        with Image.open(file) as image:
            # Looking for a PNG's tags beyond its header would decode it.
            tags = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
            return Size(*image.size, turned=tags.get(ExifTags.Base.Orientation, 1) in range(2, 9))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        picture = read_picture(file)
        return Size(*picture.image.size, turned=picture.turned)


def regions(file: Path) -> Regions:
    from scipy import ndimage

    picture = read_picture(file)
    shades = np.asarray(picture.image)
    shades = shades.max(axis=2) if shades.ndim == 3 else shades
    if not shades.any() and picture.suffix != ".dcm":
        with Image.open(file) as stored:
            if stored.has_transparency_data:
                alpha = np.asarray(stored.convert("RGBA"))[..., 3]
                shades = shades if alpha.all() else alpha
    histogram = np.array(Image.fromarray(shades).histogram())
    many = np.count_nonzero(histogram) > _MOST_SHADES
    brightest = int(shades.max())
    if many and histogram[brightest // 8 + 1 : brightest * 7 // 8].sum() > _MOST_GREY * shades.size:
        raise InputError("is a picture with many shades, not a mask", file=file)
    labels, _ = ndimage.label(shades > (brightest // 2 if many or picture.suffix == ".jpg" else 0), np.ones((3, 3)))
    found = tuple(
        ((x.start, y.start, x.stop, y.stop), int(np.count_nonzero(labels[y, x] == label)))
        for label, (y, x) in enumerate(ndimage.find_objects(labels), start=1)
    )
    return Regions(picture.image.size, found)
