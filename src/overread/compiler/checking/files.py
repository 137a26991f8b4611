"""The audit's own view of which file a name means, and of what a mask marks."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from overread.compiler.checking.claim import Fault
from overread.compiler.checking.sheets import plain
from overread.compiler.sources.layout import Layout, Masks
from overread.imaging.pictures import read_picture
from overread.metrics.boxes import Box
from overread.tables import resolve_path, visible_files

_EXTENSION = re.compile(r"\.(png|jpe?g|jfif|jp2|j2k|tiff?|bmp|gif|webp|p[bgpn]m|dcm|dicom|ima)$", re.IGNORECASE)
_SLOTS = {"{id}": "(?P<id>[^/]+?)", "{n}": r"(?:[ _-]?\d+)?", "*": "[^/]*"}
_MOST_SHADES = 32


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", _EXTENSION.sub("", _path(name).name)).casefold()


def file_key(name: str) -> str:
    """What all the ways of naming one file share. Other files may share it too."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", plain(_stem(_stem(name))))


class SourceFiles:
    def __init__(self, layout: Layout) -> None:
        self._bases = list(dict.fromkeys([Path(layout.images or layout.table), Path(layout.table).parent]))
        self._by_id: dict[str, dict[str, list[Path]]] = {}
        self._regions: dict[Path, tuple[tuple[int, int], list[tuple[Box, int]]]] = {}

    def means(self, name: str, file: Path) -> bool:
        """Whether `name` is that file's, given that tables drop folders, extensions and leading zeros."""
        if file_key(name) != file_key(file.name):
            return False
        written = _path(name)
        suffix = "" if _EXTENSION.search(name) else file.suffix
        if _EXTENSION.search(name) or len(written.parts) > 1:
            for base in self._bases:
                if (path := base / written) == file or os.path.isfile(path):  # noqa: PTH113
                    return path == file or path.samefile(file)
        if (nearer := file.with_name(written.name + suffix)) != file and os.path.isfile(nearer):  # noqa: PTH113
            return nearer.samefile(file)
        folders = [part for part in written.parts[:-1] if part not in ("/", "..")]
        pairs = zip(reversed(folders), reversed(self._folders(file)), strict=False)
        return all(said.casefold() == real.casefold() for said, real in pairs)

    def named(self, name: str, image: Path) -> list[Path]:
        """The files other than `image` that a cell can mean."""
        for base in self._bases:
            if (path := resolve_path(name, base)) != image and os.path.isfile(path):  # noqa: PTH113
                return [path]
        return [file for file in self._by_key.get(file_key(name), ()) if file != image and self.means(name, file)]

    def patterned(self, masks: Masks, image: Path) -> list[Path]:
        """The masks that are named after `image`; of several sets, the one that shares the most folders with it."""
        if masks.name not in self._by_id:
            self._by_id[masks.name] = self._match(masks)
        found = self._by_id[masks.name].get(_stem(image.name), [])
        shared = {file: len({*self._folders(file)} & {*self._folders(image)}) for file in found}
        return [file for file in found if shared[file] == max(shared.values())]

    def findings(self, mask: Path, speck: float, size: tuple[int, int]) -> list[Box]:
        if mask not in self._regions:
            self._regions[mask] = _regions(mask)
        own, regions = self._regions[mask]
        if own != size:
            raise Fault("wrong_image", f"{mask.name} is {own[0]} x {own[1]}, and the image {size[0]} x {size[1]}")
        least = speck * max((area for _, area in regions), default=0)
        return [box for box, area in regions if area >= least]

    def _match(self, masks: Masks) -> dict[str, list[Path]]:
        pattern = (masks.pattern or "").casefold()
        parts = (_SLOTS.get(part, re.escape(part)) for part in re.split(r"(\{id\}|\{n\}|\*)", pattern))
        expression, found = re.compile(f"/{''.join(parts)}$"), defaultdict(list)
        for file in self._files:
            name = file.name if _EXTENSION.search(pattern) else _stem(file.name)
            if match := expression.search("/".join(["", *self._folders(file), name]).casefold()):
                found[masks.image_pattern.casefold().replace("{id}", match["id"])].append(file)
        return found

    def _folders(self, file: Path) -> tuple[str, ...]:
        root = self._bases[0].parts
        return file.parts[len(root) if file.parts[: len(root)] == root else 0 : -1]

    @cached_property
    def _files(self) -> list[Path]:
        return [file for file in visible_files(self._bases[0], recursive=True) if _EXTENSION.search(file.name)]

    @cached_property
    def _by_key(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for file in self._files:
            found[file_key(file.name)].append(file)
        return found


def _regions(mask: Path) -> tuple[tuple[int, int], list[tuple[Box, int]]]:
    """A mask's size, and the extent and area of each region, by the rules that `Masks` states."""
    from scipy import ndimage

    picture = read_picture(mask)
    values = np.atleast_3d(np.asarray(picture.image)).max(axis=2)
    if not values.any() and picture.suffix != ".dcm":
        with Image.open(mask) as stored:
            opacity = np.asarray(stored.convert("RGBA").getchannel("A"))
        values = values if opacity.all() else opacity
    lossy = picture.suffix == ".jpg" or len(Image.fromarray(values).getcolors() or ()) > _MOST_SHADES
    labels, count = ndimage.label(values > (values.max() / 2 if lossy else 0), structure=np.ones((3, 3)))
    ys, xs = np.nonzero(labels)
    owners = labels[ys, xs] - 1
    low, high = np.full((2, count), max(labels.shape)), np.zeros((2, count), dtype=int)
    for axis, places in enumerate((xs, ys)):
        np.minimum.at(low[axis], owners, places)
        np.maximum.at(high[axis], owners, places + 1)
    extents = zip(*low.tolist(), *high.tolist(), strict=True)
    return picture.image.size, list(zip(extents, np.bincount(owners).tolist(), strict=True))
