"""What the model is shown under each setting that tests whether it uses the image."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from PIL import Image, ImageFilter

from overread.core.files import Files
from overread.core.records import Record
from overread.core.texts import data_of
from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.suites.qa.options import QAOptions
from overread.suites.qa.types import ImageFile, QACase, QAItem, Setting

# The Gaussian's standard deviation, as a share of the longest side.
BLUR = 0.02
SWAPPED_FOR = "swapped_for"
# A name's hash tells equal files apart, but equal pixels show only on decoding, so an item gets spare donors.
_CANDIDATES = 8

_Donor = tuple[tuple[str, ...], str]  # Its files and its group.


class Disclosed(Record):
    """For a swapped item: other patients' public files, in order of preference."""

    donors: tuple[tuple[str, ...], ...] = ()


class Donors:
    """Picks other patients' images from a whole benchmark by id, task and group. It reads no answer."""

    def __init__(self, whole: Sequence[QAItem]) -> None:
        pools: dict[tuple[object, ...], set[_Donor]] = defaultdict(set)
        self._files_of: dict[str, set[str]] = defaultdict(set)
        for item in whole:
            files = tuple(image.file for image in item.case.images)
            self._files_of[item.reference.group].update(files)
            for key in _pool_keys(item) if files else ():
                pools[key].add((files, item.reference.group))
        self._pools = {key: sorted(pool) for key, pool in pools.items() if len({group for _, group in pool}) > 1}

    def for_item(self, item: QAItem) -> Disclosed:
        donors = tuple(islice(self._candidates(item), _CANDIDATES))
        if item.case.images and not donors:
            cause = f'there is no image of another patient to show in place of that of "{item.reference.source_id}"'
            raise InputError(cause, fix="Use --setting blurred or no-image on this benchmark.")
        return Disclosed(donors=donors)

    def _candidates(self, item: QAItem) -> Iterator[tuple[str, ...]]:
        draw = int.from_bytes(hashlib.sha256(f"swapped {item.case.id}".encode()).digest()[:8])
        own, offered = self._files_of[item.reference.group], set()
        for pool in (self._pools.get(key, []) for key in _pool_keys(item)):
            for step in range(len(pool)):
                files, _ = pool[(draw + step) % len(pool)]
                if own.isdisjoint(files) and files not in offered:
                    offered.add(files)
                    yield files


def _pool_keys(item: QAItem) -> list[tuple[object, ...]]:
    return [(item.reference.task, len(item.case.images)), (item.reference.task,), ()]


def stand_ins(case: QACase, disclosed: Disclosed, public: Files) -> list[str]:
    """A file for each of the case's images, from the first donor that shares no pixels with it."""
    if not case.images:
        return []
    own = [read_picture(public.path(image.file)).image for image in case.images]
    for files in disclosed.donors:
        if all(read_picture(public.path(file)).image not in own for file in files):
            return list(islice(cycle(files), len(own)))
    raise InputError(
        "every image that could be swapped in has the same pixels as the case's own",
        fix="Remove the duplicates and import the benchmark again.",
    )


def shown_image(source: str, image: ImageFile, files: Files, options: QAOptions) -> Image.Image:
    """The file `source` as it is shown in the place of `image`, whose size it takes."""
    pixels, size = read_picture(files.path(source)).image, options.shown(image)
    if pixels.size != size:
        pixels = pixels.resize(size, Image.Resampling.LANCZOS)
    return pixels.filter(ImageFilter.GaussianBlur(BLUR * max(size))) if options.setting == "blurred" else pixels


def note(setting: Setting) -> str:
    return str(data_of(__package__, "settings.toml")["notes"][setting]).format(blur=BLUR)


def caption(setting: Setting) -> str:
    return str(data_of(__package__, "settings.toml")["captions"].get(setting, ""))
