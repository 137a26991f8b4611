"""Opening an image without knowing beforehand whether it is a volume or a slide."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from overread.errors import InputError
from overread.imaging.dicom.parsing import Scan, scan
from overread.imaging.pictures import is_dicom_picture
from overread.imaging.slides import Slide, is_slide_file, open_slide, slide_files
from overread.imaging.volume import Volume
from overread.imaging.volumes import read_volume, read_volume_and_files
from overread.tables import resolve_path, visible_files


@dataclass(frozen=True)
class OpenedImage:
    """An opened image and the files that it came from. A slide is open until it is closed."""

    image: Volume | Slide
    files: tuple[Path, ...]


def open_source(path: Path | tuple[Path, ...], scan: Callable[[Path], Scan] = scan) -> OpenedImage:
    """A file, a folder with one DICOM series or one image, `folder#SeriesInstanceUID`, or a series' own files.

    Give a caching `scan` to open many series of one folder.
    """
    if isinstance(path, tuple):
        return OpenedImage(read_volume(path), path)
    if not path.exists() and "#" in path.name:
        return open_source(_one_series(path, scan))
    if path.is_dir() and len(inside := visible_files(path)) == 1 and not any(path.glob("[!.]*/")):
        path = inside[0]
    if path.is_file() and (is_slide_file(path) or is_dicom_picture(path)):
        return OpenedImage(open_slide(path), slide_files(path))
    return OpenedImage(*read_volume_and_files(path))


def _one_series(path: Path, scan: Callable[[Path], Scan]) -> tuple[Path, ...]:
    name, _, uid = path.name.rpartition("#")
    folder = resolve_path(name or ".", path.parent)
    found = [series for series in scan(folder).series if series.uid == uid and series.is_image]
    if not found:
        raise InputError(f"holds no image series with the UID {uid}", file=folder)
    return tuple(found[0].files)
