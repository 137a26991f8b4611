"""Finding the file that a cell names, and the masks that belong to an image by their names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from overread.compiler.sources.layout import Masks
from overread.compiler.sources.words import loose, says, split_suffix, vocabulary
from overread.tables import resolve_path, visible_files

_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


def stem_of(name: str) -> str:
    return unicodedata.normalize("NFC", split_suffix(name)[0]).casefold()


def parts_of(cell: str) -> list[str]:
    return [part for part in cell.replace("\\", "/").split("/") if part not in ("", ".", "..")] or [cell]


@cache
def _of_masks(*folders: str) -> bool:
    """The innermost folder that tells decides, as in segmentation/images/."""
    for folder in reversed(folders):
        if says(folder, "masks", "image_folder"):
            return False
        if says(folder, "masks", "mask"):
            return True
    return False


@cache
def _expression(pattern: str) -> re.Pattern[str]:
    text = re.escape(pattern.casefold()).replace(r"\{id\}", "(?P<id>[^/]+?)").replace(r"\{n\}", r"(?:[ _-]?\d+)?")
    return re.compile("(?:^|/)" + text.replace(r"\*", "[^/]*") + "$")


class Finder:
    """The files under a folder. Each look-up returns every equally good match, and never chooses among them."""

    def __init__(self, root: Path, beside: Path, masks: Sequence[Masks] = (), *, folders: bool = False) -> None:
        """Paths may also be relative to `beside`. With `folders`, a cell may name a folder of DICOM files."""
        self.root, self.masks, self.folders = root, masks, folders
        self._bases = list(dict.fromkeys([root, beside]))

    @cached_property
    def files(self) -> dict[Path, tuple[str, ...]]:
        """Every file that could be an image or a mask, with its folders below the root."""
        depth = len(self.root.parts)
        found = visible_files(self.root, recursive=True)
        return {file: file.parts[depth:-1] for file in found if split_suffix(file.name)[1]}

    def named(self, cell: str) -> list[Path]:
        """The files that a cell could name, with or without extension, folders and leading zeros."""
        if direct := self.direct(cell):
            return [direct]
        *folders, name = (part.casefold() for part in parts_of(cell))
        stem, suffix = stem_of(loose(name)), split_suffix(name)[1]
        exact, unpadded = self._by_stem
        # "a.dcm" is also how a table names the converted "a.dcm.png".
        found = exact.get(stem) or exact.get(name) or unpadded.get(_ZEROS.sub("", stem), [])
        # Same-named files in benign/ and malignant/ are different images, so folders must agree as far as both go.
        found = [
            file
            for file in found
            if all(a == b.casefold() for a, b in zip(reversed(folders), reversed(self.files[file]), strict=False))
        ]
        return [file for file in found if suffix and file.name.casefold().endswith(suffix)] or found

    def direct(self, cell: str) -> Path | None:
        """What the cell names as a path, without any search."""
        if "\x00" in cell or not re.search(r"\w", cell):
            return None
        if not (self.folders or split_suffix(cell)[1] or len(parts_of(cell)) > 1):
            return None
        # `folder#SeriesInstanceUID` picks one series of a folder.
        folder, mark, series = cell.rpartition("#")
        for base in self._bases:
            path = resolve_path(cell, base)
            if os.path.isfile(path) or (self.folders and os.path.isdir(path)):  # noqa: PTH112, PTH113
                return path
            if self.folders and folder and os.path.isdir(path := resolve_path(folder, base)):  # noqa: PTH112
                return Path(f"{path}{mark}{series}")
        return None

    def images(self, cell: str) -> list[Path]:
        if direct := self.direct(cell):
            return [] if self._is_patterned(direct) else [direct]
        return [file for file in self.named(cell) if self.could_be_image(file)]

    def mask_files(self, cell: str) -> list[Path]:
        found = self.named(cell)
        return [file for file in found if len(found) > 1 and not self.could_be_image(file)] or found

    def could_be_image(self, file: Path) -> bool:
        folders = self.files.get(file, ())
        outline = split_suffix(file.name)[1] in vocabulary("suffixes")["outline"]
        return not (outline or _of_masks(*folders) or self._is_patterned(file))

    def by_pattern(self, masks: Masks) -> tuple[dict[Path, list[Path]], list[Path]]:
        """Each image's masks, and the masks that have no one image."""
        found, strays = defaultdict(list), []
        for file in self.files:
            if (shared := self._id(file, masks)) is None:
                continue
            named = self._by_stem[0].get(masks.image_pattern.casefold().replace("{id}", shared), [])
            images = self._nearest(file, filter(self.could_be_image, named))
            if len(images) == 1:
                found[images[0]].append(file)
            else:
                strays.append(file)
        return dict(found), strays

    def _nearest(self, mask: Path, images: Iterable[Path]) -> list[Path]:
        """train/masks/1.png belongs to train/images/1.png, and never to test/images/1.png."""
        own = {folder for folder in self.files[mask] if not _of_masks(folder)}
        shared = {image: len(own & set(self.files[image])) for image in images}
        best = [image for image, count in shared.items() if count == max(shared.values())]
        return [image for image in best if not (own - set(self.files[image])) & self.image_folders]

    @cached_property
    def image_folders(self) -> set[str]:
        return {folder for file, folders in self.files.items() if self.could_be_image(file) for folder in folders}

    def _id(self, file: Path, masks: Masks) -> str | None:
        if not masks.pattern or file not in self.files:
            return None
        name = file.name if split_suffix(masks.pattern)[1] else stem_of(file.name)
        match = _expression(masks.pattern).search("/".join([*self.files[file], name]).casefold())
        return match["id"] if match else None

    def _is_patterned(self, file: Path) -> bool:
        return any(self._id(file, masks) is not None for masks in self.masks)

    @cached_property
    def _by_stem(self) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
        exact, unpadded = defaultdict(list), defaultdict(list)
        for file in self.files:
            stem = stem_of(file.name)
            exact[stem].append(file)
            unpadded[_ZEROS.sub("", stem)].append(file)
        return dict(exact), dict(unpadded)
