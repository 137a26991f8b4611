"""The page's pictures, as JPEG previews within a budget. The exact pixels that an agent saw stay in the run."""

import base64
import io
from dataclasses import dataclass
from typing import Any

from overread.core.panel import Picture
from overread.errors import InputError
from overread.imaging.pictures import fit


@dataclass
class Allowance:
    """What a page, or a run on it, may still hold. Counts bound the time to write it, and characters its size."""

    count: int
    characters: int
    whole: "Allowance | None" = None

    @property
    def spent(self) -> bool:
        return self.count <= 0 or self.characters <= 0

    def share(self, among: int) -> "Allowance":
        """An equal part of what is left. What one part does not use stays for the next."""
        return Allowance(self.count // among, self.characters // among, self)

    def take(self, characters: int) -> None:
        self.count -= 1
        self.characters -= characters
        if self.whole:
            self.whole.take(characters)


class Gallery:
    """Holds each picture once, however many cases and runs show it."""

    def __init__(self) -> None:
        self.images: list[dict[str, str]] = []
        self._positions: dict[str, int] = {}

    @property
    def shown(self) -> int:
        return sum("url" in image for image in self.images)

    def add(self, picture: Picture, longest: int, allowance: Allowance) -> dict[str, Any] | None:
        """The picture's place and marks, or None if there is no room for it."""
        if picture.key not in self._positions:
            if allowance.spent:
                return None
            self._positions[picture.key] = len(self.images)
            self.images.append(_preview(picture, longest))
            allowance.take(len(self.images[-1].get("url", "")))
        marks = [
            {"whose": mark.whose, "points": [[round(x, 4), round(y, 4)] for x, y in mark.points]}
            for mark in picture.marks
        ]
        return {"image": self._positions[picture.key], "caption": picture.caption, "marks": marks}


def _preview(picture: Picture, longest: int) -> dict[str, str]:
    try:
        image = fit(picture.load(), longest)
    except InputError as error:
        return {"note": f"This image {error.cause}."}
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)
    return {"url": f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"}
