"""Adding the boxes and the masks to the rows of each image."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from overread.compiler.sources.annotations import Origin
from overread.compiler.sources.boxes import placed, stated_boxes, stated_sizes
from overread.compiler.sources.drafts import Draft, Line, Tally
from overread.compiler.sources.files import Finder
from overread.compiler.sources.layout import Layout, Masks
from overread.compiler.sources.pixels import Regions, Size, each, image_size, regions
from overread.compiler.sources.rows import Rows
from overread.compiler.sources.words import split_suffix
from overread.errors import InputError


def add_patterned(drafts: list[Draft], layout: Layout, finder: Finder, tally: Tally) -> None:
    """Hand out the masks that are found by their names. Images that have one but no row may become drafts."""
    by_image = {draft.image: draft for draft in drafts if draft.image}
    ids = {draft.id for draft in drafts}
    for masks in (masks for masks in layout.masks if masks.pattern):
        found, strays = finder.by_pattern(masks)
        for file in strays:
            tally.add("Masks that belong to no image, or could belong to several, are not used", file.name)
        for image, files in found.items():
            if image not in by_image:
                name = split_suffix(image.relative_to(finder.root).as_posix())[0]
                if not layout.unlisted_images:
                    tally.add("Images with a mask but no row are not used, unless `unlisted_images` is set", name)
                    continue
                by_image[image] = Draft(f"./{name}" if name in ids else name, [Line()], image)
                ids.add(name)
                drafts.append(by_image[image])
                tally.add("Images with a mask but no row are used too", name)
            for line in by_image[image].lines:
                line.files[masks.name] = tuple(files)


def add_regions(drafts: Sequence[Draft], rows: Rows, layout: Layout, finder: Finder | None, tally: Tally) -> None:
    for masks in (masks for masks in layout.masks if not masks.pattern):
        for draft in drafts:
            _find_masks(draft, masks, layout.separators.get(masks.name, ""), finder, tally)
    names = [masks.name for masks in layout.masks]
    pictures = [draft for draft in drafts if layout.medium == "picture"]
    files = {draft.id: [f for line in draft.lines for n in names for f in line.files.get(n, ())] for draft in pictures}
    sizes = each(image_size, (draft.image for draft in pictures if draft.image and (layout.boxes or files[draft.id])))
    read = each(regions, (file for found in files.values() for file in found))
    for draft in pictures:
        if draft.image in sizes and (problem := _mismatch(sizes[draft.image], files[draft.id], read)):
            draft.problem = problem
            tally.add("Images that are broken or do not fit their masks are not used", f"{draft.id} ({problem})")
    _add_boxes(pictures, rows, layout, sizes, tally)
    for draft in drafts:
        lines = list(draft.lines)
        for masks in layout.masks:
            _add_masks(draft, lines, masks, read if layout.medium == "picture" else None, tally)


def _find_masks(draft: Draft, masks: Masks, separator: str, finder: Finder | None, tally: Tally) -> None:
    missing = set()
    for line in (line for line in draft.lines if masks.name in line.cells):
        cell = line.cells[masks.name]
        parts = [part.strip() for part in (cell.split(separator) if separator else [cell]) if part.strip()]
        # Until a mask is opened, the cell is all that tells of it.
        line.cells[masks.name] = "present"
        if not finder or not draft.image:
            missing.update(parts)
            continue
        found = {part: [file for file in finder.mask_files(part) if file != draft.image] for part in parts}
        if all(len(files) == 1 for files in found.values()):
            line.files[masks.name] = tuple(dict.fromkeys(files[0] for files in found.values()))
        else:
            missing.update(parts)
            del line.cells[masks.name], line.origins[masks.name]
            tally.add(f'Masks in "{masks.name}" are not there, or could be several files', draft.id)
    if masks.marks == "other findings":
        draft.others += len(missing)
    elif masks.marks == "findings" and len(draft.lines) == 1:
        draft.others += max(len(missing) - 1, 0)


def _mismatch(size: Size | InputError, files: Sequence[Path], read: Mapping[Path, Regions | InputError]) -> str:
    if isinstance(size, InputError):
        return f"its image {size.cause.removeprefix('the image ')}"
    if size.turned:
        return "its EXIF rotation makes its boxes and masks ambiguous"
    for file in files:
        if isinstance(mask := read[file], InputError):
            return f"{file.name}: {mask.cause}"
        if mask.size != (size.width, size.height):
            return f"{file.name} is {mask.size[0]} x {mask.size[1]}, but its image is {size.width} x {size.height}"
    return ""


def _add_boxes(
    drafts: Sequence[Draft], rows: Rows, layout: Layout, sizes: Mapping[Path, Size | InputError], tally: Tally
) -> None:
    stated = stated_sizes(rows, layout.width, layout.height)
    lines = [(draft, line) for draft in drafts for line in draft.lines]
    for boxes in layout.boxes:
        numbers, origins = stated_boxes(boxes, rows), rows[boxes.columns[0]].origins
        for draft, line in lines:
            if line.index is None or (found := numbers[line.index]) == [] or not (origin := origins[line.index]):
                continue
            if found is None:
                tally.add(f'Cells of "{boxes.name}" that are not four numbers give no box', draft.id)
                continue
            line.cells[boxes.name], line.origins[boxes.name] = "present", origin
            real, size = sizes.get(draft.image) if draft.image else None, stated[line.index]
            if isinstance(real, Size):
                if size not in (None, (real.width, real.height)) and not boxes.fractions:
                    tally.add("Images of another size than the annotations state give no box", draft.id)
                    continue
                size = (real.width, real.height)
            if not boxes.format:
                continue
            # Without an image or its size, fractions stay fractions: they can be counted, and no item is built.
            kept = [inside for box in found if (inside := placed(box, boxes.format, size, fractions=boxes.fractions))]
            if len(kept) < len(found):
                tally.add("Images have a box without area or outside them, which is not used", draft.id)
            if kept:
                line.boxes[boxes.name] = tuple(kept)


def _add_masks(
    draft: Draft, lines: Sequence[Line], masks: Masks, read: Mapping[Path, Regions | InputError] | None, tally: Tally
) -> None:
    name = masks.name
    users = Counter(line.files[name] for line in lines if name in line.files)
    for files, count in users.items():
        opened = [mask for file in files if read and isinstance(mask := read[file], Regions)]
        boxes = tuple(dict.fromkeys(box for mask in opened for box in mask.boxes(masks.speck)))
        if masks.marks == "other findings":
            draft.others += len(boxes) if len(opened) == len(files) else len(files)
        sharing = [line for line in lines if line.files.get(name) == files]
        if read is not None and len(opened) < len(files):
            for line in sharing:
                line.cells.pop(name, None)
            continue
        if count > 1 and boxes and masks.marks == "findings":
            # Nothing tells which of the rows describes which region, so the regions get an entry of their own.
            sharing.append(Line(files={name: files}))
            draft.lines.append(sharing[-1])
        for line in sharing:
            line.cells[name] = "present" if boxes or read is None else "absent"
            line.origins[name] = Origin(files[0])
        if masks.marks == "findings" and any((0, 0, *mask.size) in boxes for mask in opened):
            tally.add("Masks that span their whole image give no box, and may have black and white swapped", draft.id)
        elif boxes and masks.marks != "feature":
            sharing[-1].boxes[name] = boxes
