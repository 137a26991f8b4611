"""An image as an agent sees it."""

import base64
import hashlib
import io
import struct
import zlib
from collections.abc import Mapping
from functools import cached_property

from PIL import Image
from pydantic import Field, JsonValue

from overread.core.records import Record

_PNG_COLOUR_TYPES = {"L": 0, "RGB": 2}
_PNG_FILTER_UP = 2
# The key in a frame's view that holds its width and height before it was shrunk for a model.
DRAWN_SIZE = "drawn_size"


class FrameRecord(Record):
    """A frame in an episode. Its pixels lie in the run, once, under `sha256`."""

    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    width: int
    height: int
    view: dict[str, JsonValue] = Field(default={}, description="What part of the case the frame shows.")

    @property
    def number(self) -> int | None:
        """The number by which the agent knew the frame, if its suite numbers them."""
        return number if isinstance(number := self.view.get("number"), int) else None

    @property
    def drawn_size(self) -> tuple[int, int]:
        """The width and height at which the suite drew the frame, and to which pixels in `view` refer."""
        match self.view.get(DRAWN_SIZE):
            case [int(width), int(height)] if width > 0 and height > 0:
                return width, height
        return self.width, self.height


class Frame:
    """Eight-bit grey or RGB pixels. `image` is a Pillow image, and `png` is what a model is sent."""

    def __init__(self, image: Image.Image, view: Mapping[str, JsonValue] | None = None) -> None:
        self._image = image
        self.view = dict(view or {})

    @property
    def image(self) -> Image.Image:
        """A copy, so that an agent drawing on it cannot change the record."""
        return self._image.copy()

    @property
    def size(self) -> tuple[int, int]:
        return self._image.size

    @property
    def sent_bytes(self) -> int:
        """The length of `png` in base64."""
        return 4 * -(-len(self.png) // 3)

    @cached_property
    def png(self) -> bytes:
        image = self._image
        if image.mode in _PNG_COLOUR_TYPES and all(image.size) and not {"icc_profile", "transparency"} & {*image.info}:
            return _plain_png(image)
        buffer = io.BytesIO()
        self._image.save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    @cached_property
    def png_base64(self) -> bytes:
        return base64.b64encode(self.png)

    @cached_property
    def record(self) -> FrameRecord:
        # Pixels are hashed, not the PNG, whose bytes change with the compression library.
        width, height = self._image.size
        digest = hashlib.sha256(f"{self._image.mode} {width} {height} ".encode() + self._image.tobytes())
        return FrameRecord(sha256=digest.hexdigest(), width=width, height=height, view=self.view)


def _plain_png(image: Image.Image) -> bytes:
    """Encode a PNG with one fixed filter and libdeflate, in a quarter of the time of Pillow's quickest setting."""
    import numpy as np
    from imagecodecs import deflate_encode

    rows = np.asarray(image).reshape(image.height, -1)
    lines = np.empty((image.height, 1 + rows.shape[1]), np.uint8)
    lines[:, 0], lines[0, 1:] = _PNG_FILTER_UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
    header = struct.pack(">2I5B", *image.size, 8, _PNG_COLOUR_TYPES[image.mode], 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + deflate_encode(lines.tobytes(), level=1), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"".join((b"\x89PNG\r\n\x1a\n", *framed))
