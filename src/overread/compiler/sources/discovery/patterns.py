"""Masks that no column names, found by how their names and folders relate to the images'."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from overread.compiler.sources.discovery.paths import marks_of
from overread.compiler.sources.files import Finder, stem_of
from overread.compiler.sources.layout import Layout, Masks
from overread.compiler.sources.pixels import Regions, each, regions
from overread.compiler.sources.reader import finder_of
from overread.compiler.sources.rows import Rows
from overread.compiler.sources.words import says, split_suffix

_BREAK = re.compile(r"[_. -]")
_RUNNING_NUMBER = re.compile(r"(?<=[^\W\d_])[ _-]?\d{1,2}$")
_OPENED = 3

# A mask's pattern, and its image's.
Patterns = tuple[str, str]


def with_patterns(layout: Layout, rows: Rows) -> Layout:
    finder = finder_of(layout)
    if not finder or layout.masks or not layout.image:
        return layout
    listed = {file for cell in rows[layout.image].given if len(found := finder.images(cell)) == 1 for file in found}
    groups = _groups(finder, listed)
    kept: dict[Patterns, str] = {}
    for patterns, files in sorted(groups.items()):
        if says(patterns[0], "masks", "unrelated"):
            continue
        worded = says(patterns[0].replace("{id}", ""), "masks", "mask")
        if layout.medium == "picture":
            opened = each(regions, files[:: len(files) // _OPENED + 1]).values()
            masks = [isinstance(mask, Regions) for mask in opened]
            wanted = any(masks) if worded else all(masks) and len(files) > 1
        else:
            wanted = worded or all(file.suffix.casefold() in (".xml", ".geojson") for file in files)
        if wanted:
            kept[patterns] = _name(patterns[0], [*rows.columns, *kept.values()])
    kinds = [name for name in kept.values() if not says(name, "masks", "other")]
    found_masks = tuple(
        Masks(name=name, pattern=pattern, image_pattern=image, marks=marks_of(name, alone=len(kinds) == 1))
        for (pattern, image), name in kept.items()
    )
    layout = layout.model_copy(update={"masks": found_masks})
    finder = Finder(finder.root, finder.root, found_masks)
    masked = {image for masks in found_masks for image in finder.by_pattern(masks)[0]}
    # Where the masks are of the table's images, the others were left out of it on purpose.
    return layout.model_copy(
        update={"unlisted_images": bool(masked - listed) and len(masked & listed) <= len(listed) / 2}
    )


def _groups(finder: Finder, listed: set[Path]) -> dict[Patterns, list[Path]]:
    stems = {stem_of(file.name) for file in finder.files if finder.could_be_image(file)}
    # bus_0001 and mask_0001 share what follows their first word.
    prefixes: dict[str, set[str]] = defaultdict(set)
    for stem in stems:
        if (gap := _BREAK.search(stem)) and not says(stem[: gap.start()], "masks", "mask"):
            prefixes[stem[gap.end() :]].add(stem[: gap.end()])
    groups = defaultdict(list)
    for file in finder.files:
        patterns = next(_readings(file, finder, stems, prefixes), None)
        # A table that was made by listing a folder has rows for the masks too.
        if patterns and (file not in listed or "mask" in patterns[0]):
            groups[patterns].append(file)
    for pattern, image in list(groups):
        plain = _RUNNING_NUMBER.sub("", pattern)
        if plain != pattern and "{id}" in plain:
            groups[plain + "{n}", image] += groups.pop((pattern, image)) + groups.pop((plain, image), [])
    return groups


def _readings(file: Path, finder: Finder, stems: set[str], prefixes: dict[str, set[str]]) -> Iterator[Patterns]:
    stem, folders = stem_of(file.name), finder.files[file]
    gaps = list(_BREAK.finditer(stem))
    # The shortest name comes first, since a_mask is itself the start of a_mask_1.
    for gap in gaps:
        if stem[: gap.start()] in stems and re.search(r"[^\W\d_]{2}", stem[gap.end() :]):
            yield "{id}" + stem[gap.start() :], "{id}"
    if gaps and says(stem[: gaps[0].start()], "masks", "mask"):
        start, rest = stem[: gaps[0].end()], stem[gaps[0].end() :]
        if rest in stems:
            yield start + "{id}", "{id}"
        elif len(prefixes.get(rest, ())) == 1:
            yield start + "{id}", min(prefixes[rest]) + "{id}"
    if stem in stems and not finder.could_be_image(file):
        worded = [position for position, folder in enumerate(folders) if says(folder, "masks", "mask")]
        if worded:
            below = ["*" if folder in finder.image_folders else folder for folder in folders[worded[-1] + 1 :]]
            yield "/".join([folders[worded[-1]], *below, "{id}"]), "{id}"
        else:
            yield "{id}" + split_suffix(file.name)[1], "{id}"


def _name(pattern: str, taken: Sequence[str]) -> str:
    name = re.sub(r"\{id\}|\{n\}|\*/", "", pattern).strip("/_. -")
    while name in taken:
        name += " files"
    return name
