"""The marks that a reader has placed in one case. They know nothing of the reference, or of who places them."""

from dataclasses import dataclass, replace

from pydantic import JsonValue

from overread.core.scene import ToolError


@dataclass(frozen=True)
class PlacedMark:
    """`point` is in the evidence's coordinates: RAS millimetres, or level-0 pixels on a slide."""

    point: tuple[float, ...]
    diameter_mm: float | None = None
    confidence: float | None = None

    def as_finding(self, point_key: str) -> dict[str, JsonValue]:
        """The mark in the form of an answer's finding."""
        stated = {"diameter_mm": self.diameter_mm, "confidence": self.confidence}
        return {point_key: list(self.point), **{key: value for key, value in stated.items() if value is not None}}


class PlacedMarks:
    """At most `most` marks, by number. A number is never used twice, so that it means the same on every frame."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.standing: dict[int, PlacedMark] = {}
        self._last_number = 0

    def add(self, mark: PlacedMark) -> int:
        if len(self.standing) >= self.most:
            raise ToolError(
                f"A case allows {self.most} marks, and that many stand. "
                "Remove one with unmark, or move one by giving its number."
            )
        self._last_number += 1
        self.standing[self._last_number] = mark
        return self._last_number

    def change(
        self, number: int, point: tuple[float, ...] | None, diameter_mm: float | None, confidence: float | None
    ) -> None:
        """Replace what is given of a mark, and keep the rest."""
        old = self._numbered(number)
        self.standing[number] = replace(
            old,
            point=point or old.point,
            diameter_mm=old.diameter_mm if diameter_mm is None else diameter_mm,
            confidence=old.confidence if confidence is None else confidence,
        )

    def remove(self, number: int) -> None:
        self._numbered(number)
        del self.standing[number]

    def summary(self) -> str:
        """A sentence that names the marks which stand, with each run of numbers as a range."""
        firsts = (number for number in self.standing if number - 1 not in self.standing)
        lasts = (number for number in self.standing if number + 1 not in self.standing)
        runs = [f"{first}-{last}" if first < last else str(first) for first, last in zip(firsts, lasts, strict=True)]
        return f"Marks that stand: {', '.join(runs) or 'none'} ({len(self.standing)} of at most {self.most})."

    def _numbered(self, number: int) -> PlacedMark:
        if number not in self.standing:
            raise ToolError(f"There is no mark {number}. {self.summary()}")
        return self.standing[number]
