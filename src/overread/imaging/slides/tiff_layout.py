"""The structure of a TIFF file: whether it is whole, which pages form its pyramid, and its pixel size."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from tifffile import RESUNIT, TiffFile, TiffPage

from overread.errors import InputError
from overread.imaging.slides.calibration import positive

_NOT_TISSUE = re.compile(r"\b(label|macro|overview|thumbnail)\b", re.IGNORECASE)
_MICRONS_IN = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICRONS_IN_TAG = {RESUNIT.INCH: 25_400.0, RESUNIT.CENTIMETER: 1e4, RESUNIT.MILLIMETER: 1e3, RESUNIT.MICROMETER: 1.0}
_AGAIN = "Copy or download it again."
_REDUCED = 1


@contextmanager
def tiff_faults(path: Path, cause: str = "the TIFF is corrupt or cut short", place: str = "") -> Iterator[None]:
    """tifffile and its codecs meet damage with errors of many types; each becomes an InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{cause} ({error})", file=path, place=place, fix=_AGAIN) from error


def open_tiff(path: Path) -> TiffFile:
    """Open a TIFF, having checked that all its pages and tiles lie within the file."""
    with tiff_faults(path):
        tiff = TiffFile(path)
        try:
            tiff.filehandle.set_lock(True)  # Threads share the file's read position.
            _check_whole(tiff, path)
        except BaseException:
            tiff.close()
            raise
    return tiff


def _check_whole(tiff: TiffFile, path: Path) -> None:
    size = tiff.filehandle.size

    def require(end: int) -> None:
        if end > size:
            raise InputError(f"the file is cut short: it has {size:,} bytes of at least {end:,}", file=path, fix=_AGAIN)

    pages = _top_pages(tiff)
    if not pages or tiff.pages.next_page_offset is None:
        raise InputError("the file is cut short: it holds no image", file=path, fix=_AGAIN)
    # tifffile stops quietly at a page that is missing, which would pass for a pyramid with fewer levels.
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    require(struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0] + 1)
    for page in pages:
        require(max(page.subifds or (0,)) + 1)
        for part in (page, *_sub_pages(page)):
            require(int(np.add(part.dataoffsets, part.databytecounts).max(initial=0)))


def _top_pages(tiff: TiffFile) -> list[TiffPage]:
    return [page.aspage() for page in tiff.pages]


def _sub_pages(page: TiffPage) -> list[TiffPage]:
    return [part.aspage() for part in page.pages or ()] if page.subifds else []


def _area(page: TiffPage) -> int:
    return page.imagewidth * page.imagelength


def pyramid_of(tiff: TiffFile, path: Path) -> tuple[list[TiffPage], list[str]]:
    """The largest image and its reductions, without labels and macro images, and warnings."""
    with tiff_faults(path):
        pages = _top_pages(tiff)
        base = max(pages, key=lambda page: (page.is_tiled, _area(page)))
        if not _area(base):
            raise InputError("the image has no pixels", file=path, fix=_AGAIN)
        _check_one_plane(tiff, pages, base, path)
        # In OME-TIFF, the other pages are other images.
        beside = [] if tiff.is_ome else [page for page in pages if _may_be_level(page, base)]
        levels = [base]
        for page in sorted(_sub_pages(base) or beside, key=_area, reverse=True):
            if 0 < _area(page) < _area(levels[-1]) and _same_picture(page, base):
                levels.append(page)
        warnings = []
        if len(pages) > 1 and any(page.is_tiled and page not in levels for page in pages):
            warnings.append("The file holds several images; only the largest is read.")
        if base.is_tiled and base.tags.valueof("Orientation", 1) != 1:
            warnings.append("The orientation tag is ignored; coordinates refer to the pixels as stored.")
        return levels, warnings


def _may_be_level(page: TiffPage, base: TiffPage) -> bool:
    marked = page.is_tiled if base.is_tiled else page.subfiletype == _REDUCED
    return marked and (page.description == base.description or not _NOT_TISSUE.search(page.description))


def _same_picture(page: TiffPage, base: TiffPage) -> bool:
    """Whether `page` has the samples of `base`, and its shape to within a pixel of rounding a side."""
    skew = abs(page.imagewidth * base.imagelength - page.imagelength * base.imagewidth)
    alike = (page.dtype, page.samplesperpixel) == (base.dtype, base.samplesperpixel)
    return alike and skew <= base.imagewidth + base.imagelength


def _check_one_plane(tiff: TiffFile, pages: list[TiffPage], base: TiffPage, path: Path) -> None:
    planes = base.imagedepth * sum(page.shape == base.shape and not page.is_mask for page in pages)
    if (pixels := _ome_pixels(tiff, base)) is not None:
        samples = int(pixels.get("SizeZ", 1)) * int(pixels.get("SizeT", 1)) * int(pixels.get("SizeC", 1))
        planes = max(planes, samples // base.samplesperpixel)
    if planes > 1:
        fix = "Save the one that you mean, or their RGB composite, as a file of its own."
        raise InputError(f"holds {planes} channels, planes or frames where one is expected", file=path, fix=fix)


def _ome_pixels(tiff: TiffFile, base: TiffPage) -> Element | None:
    if not tiff.is_ome or not tiff.ome_metadata:
        return None
    for pixels in ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels"):
        if (pixels.get("SizeX"), pixels.get("SizeY")) == (str(base.imagewidth), str(base.imagelength)):
            return pixels
    return None


def stated_microns(tiff: TiffFile, base: TiffPage) -> tuple[float | None, float | None]:
    """A pixel's width and height, from OME's header or else the resolution tags."""
    pixels = _ome_pixels(tiff, base)
    if pixels is not None and pixels.get("PhysicalSizeX"):
        across, down = (
            (positive(pixels.get(key)) or 0) * _MICRONS_IN.get(pixels.get(f"{key}Unit", "µm"), 0)
            for key in ("PhysicalSizeX", "PhysicalSizeY")
        )
        return across or None, down or None
    unit = _MICRONS_IN_TAG.get(base.tags.valueof("ResolutionUnit", RESUNIT.INCH), 0.0)
    if not unit and tiff.imagej_metadata:
        unit = _MICRONS_IN.get(str(tiff.imagej_metadata.get("unit")).replace("\\u00B5", "µ"), 0.0)

    def microns(tag: str) -> float | None:
        match base.tags.valueof(tag):
            case (int(count), int(length)) if count:
                return unit * length / count or None
        return None

    return microns("XResolution"), microns("YResolution")
