"""What both viewers share: frames made of tiles, positions on those frames, and contours drawn over them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, Generic, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, TypeAdapter

from overread.core.episode import Episode
from overread.core.frame import Frame, FrameRecord
from overread.core.records import Record
from overread.core.scene import Observation, ToolError
from overread.imaging.overlay import colour_bar, draw_border
from overread.imaging.slices import fused
from overread.suites.study.options import Positions, StudyOptions

# The contours' colours. None of them is used by a frame's labels or by a fusion, which is red, yellow and white.
CONTOUR_COLOURS = (("green", (0, 230, 0)), ("cyan", (0, 220, 255)), ("magenta", (255, 0, 255)), ("blue", (70, 90, 255)))

# By default tools take positions from 0 to 1000 across a whole frame, which holds however a server resizes it.
SCREEN = 1000
ON_SCREEN = object()
Coordinate = Annotated[float, Field(ge=0), ON_SCREEN]
"""An argument that is a screen position, in the run's unit. `Screen.locate` resolves it."""

Box = tuple[int, int, int, int]
"""The left, top, right and bottom pixel of a part of a tile."""
DRAWN_BOXES = "drawn_boxes"
"""The key in the `info` of a tile's image under which its `Tile.drawn_boxes` are handed over."""


class View(Protocol):
    """The part of an image that a tile shows: a slice of a volume, or a field of view on a slide."""

    @property
    def size(self) -> int: ...


V = TypeVar("V", bound=View)
Place = TypeVar("Place")
Region = TypeVar("Region")


class NoArguments(Record):
    pass


class SeriesName(Record):
    series: str


class Position(Record):
    x: Coordinate
    y: Coordinate
    frame: int | None = None


class OptionalPosition(Record):
    x: Coordinate | None = None
    y: Coordinate | None = None
    frame: int | None = None


class ScreenLine(Record):
    x1: Coordinate
    y1: Coordinate
    x2: Coordinate
    y2: Coordinate
    frame: int | None = None

    @property
    def ends(self) -> list[Position]:
        return [Position(x=x, y=y, frame=self.frame) for x, y in ((self.x1, self.y1), (self.x2, self.y2))]


@dataclass(frozen=True)
class Placement:
    """Where a resampled series lies. It is stored with each tile, since scoring cannot look it up in the case."""

    space: int
    step_mm: float
    low_ras: tuple[float, ...]
    high_ras: tuple[float, ...]


@dataclass(frozen=True)
class ColourScale:
    """The labels at the two ends of an overlay's colour bar."""

    low: str
    high: str

    def draw(self, image: Image.Image, *, as_mask: bool = False) -> None:
        """Draw the bar on a tile. As a mask it is black throughout, which tells the pixels that it covers."""
        heat = np.arange(255, -1, -1, dtype=np.uint8)[:, None]
        ramp = fused(np.zeros_like(heat), heat, 0 if as_mask else 1)
        colour_bar(image, Image.fromarray(ramp), self.low, self.high)


@dataclass(frozen=True)
class Tile(Generic[V]):
    """A square part of a frame, whose top-left corner is `left` and `top` pixels from the frame's."""

    series: str
    view: V
    left: int = 0
    top: int = 0
    derived: Placement | None = None
    scale: ColourScale | None = None
    # Where marks and measurements lie on a fusion. Shrinking blends them into colours that a fusion has too.
    drawn_boxes: tuple[Box, ...] | None = None
    # Nothing is written on a person's slices, since their page writes the labels at the screen's own resolution.
    bare: Literal[True] | None = None


@cache
def _adapter(view_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(list[Tile[view_type]])


def tiles_of(frame: FrameRecord, view_type: type[V]) -> list[Tile[V]]:
    tiles: list[Tile[V]] = _adapter(view_type).validate_python(frame.view.get("tiles", []))
    return tiles


def extent_of(size: tuple[int, int], positions: Positions) -> tuple[int, int]:
    """The position of the bottom right corner of a frame that was delivered at this size."""
    return size if positions == "pixels" else (SCREEN, SCREEN)


def unit_of(frame: Frame | FrameRecord) -> Positions:
    """The unit in which the tools take positions on this frame."""
    return "pixels" if frame.view.get("positions") == "pixels" else "thousandths"


def position_on(frame: Frame, x: float, y: float) -> dict[str, float]:
    """The arguments with which a control names a point of a frame, which is given in the frame's pixels."""
    (width, height), (right, bottom) = frame.size, extent_of(frame.size, unit_of(frame))
    return {"x": x / width * right, "y": y / height * bottom}


def tile_at(tiles: Iterable[Tile[V]], pixel: Sequence[float]) -> tuple[Tile[V], tuple[float, float]] | None:
    """The tile under a point of a frame as it was drawn, and the point in the tile's pixels."""
    for tile in tiles:
        across, down = pixel[0] - tile.left, pixel[1] - tile.top
        if 0 <= across < tile.view.size and 0 <= down < tile.view.size:
            return tile, (across, down)
    return None


def seen_frames(episode: Episode) -> Iterator[FrameRecord]:
    """The frames shown before the answer, except projections. Results in the answer's own turn came too late."""
    if episode.brief:
        yield from episode.brief.frames
    for call in episode.calls:
        if call.turn < episode.turns:
            yield from (frame for frame in call.result.frames if "projection" not in frame.view)


class Screen(Generic[V]):
    """Makes an episode's frames, numbers them from 1, and remembers their tiles so that positions can be located."""

    def __init__(
        self, options: StudyOptions, placement: Callable[[str, V], Placement | None] = lambda name, view: None
    ) -> None:
        self._bordered = options.viewer_version > 1
        self._positions: Positions = "thousandths" if options.track == "C" else options.positions
        self._delivered: dict[int, tuple[int, int]] = {}
        self._cursors: dict[int, Sequence[float]] = {}
        self._placement = placement
        self._shown: list[tuple[tuple[int, int], Sequence[Tile[V]]]] = []

    def frame(
        self, parts: Sequence[tuple[str, V, Image.Image]], columns: int = 1, scale: ColourScale | None = None
    ) -> Frame:
        """Lay out equal squares, each given as (series, view, pixels), in rows. The first gets the colour bar."""
        side = parts[0][1].size
        image = Image.new("RGB", (side * columns, side * -(-len(parts) // columns)))
        tiles = [
            Tile(
                name,
                view,
                n % columns * side,
                n // columns * side,
                self._placement(name, view),
                None if n else scale,
                pixels.info.get(DRAWN_BOXES),
            )
            for n, (name, view, pixels) in enumerate(parts)
        ]
        for tile, (_, _, pixels) in zip(tiles, parts, strict=True):
            if tile.scale:
                tile.scale.draw(pixels)
            if self._bordered and len(parts) > 1:
                draw_border(pixels)
            image.paste(pixels, (tile.left, tile.top))
        return self._numbered(image, tiles)

    def bare_frame(self, name: str, view: V, image: Image.Image) -> Frame:
        """A frame of one tile that has no labels. Grey pixels stay grey, which is a third of the bytes."""
        return self._numbered(image, [Tile(name, view, bare=True)])

    def _numbered(self, image: Image.Image, tiles: list[Tile[V]]) -> Frame:
        self._shown.append((image.size, tiles))
        stored = _adapter(type(tiles[0].view)).dump_python(tiles, mode="json", exclude_none=True)
        unit = {"positions": "pixels"} if self._positions == "pixels" else {}
        return Frame(image, {"number": len(self._shown), "tiles": stored, **unit})

    def cursor_text(self, thousandths: Sequence[float]) -> str:
        """A sentence on the cursor in the latest frame. In pixels it has to wait until the frame is delivered."""
        self._cursors[len(self._shown)] = thousandths
        return "" if self._positions == "pixels" else _cursor_text(thousandths)

    def delivered(self, shown: Observation) -> Observation:
        """Where positions are pixels, take note of each frame's final size, and state it and the cursor's position."""
        if self._positions != "pixels":
            return shown
        lines, data = shown.text.split("\n"), dict(shown.data)
        for frame in shown.frames:
            number, (width, height) = frame.view.get("number"), frame.size
            if not isinstance(number, int):
                continue
            self._delivered[number], said = frame.size, f" The frame is {width} x {height} pixels."
            if number in self._cursors:
                cursor = [along * side / SCREEN for along, side in zip(self._cursors[number], frame.size, strict=True)]
                said += _cursor_text(cursor)
                data |= {"cursor_on_screen": cursor} if "cursor_on_screen" in data else {}
            lines = [line + said if line.startswith(f"Frame {number}: ") else line for line in lines]
        return replace(shown, text="\n".join(lines), data=data)

    def redrawn(
        self, frame: int | None, draw: Callable[[str, V], Image.Image], scale: ColourScale | None = None
    ) -> tuple[Frame, str]:
        """A new frame with the tiles of an earlier one, and its caption. Positions on both are the same."""
        number = len(self._shown) if frame is None else frame
        tiles = self.tiles(number)
        parts = [(tile.series, tile.view, draw(tile.series, tile.view)) for tile in tiles]
        columns = sum(tile.top == tiles[0].top for tile in tiles)
        return self.frame(parts, columns, scale), f"frame {number} again, as the viewer is now set."

    def projection(self, series: str, image: Image.Image) -> Frame:
        """A frame without depth. It has no tiles, so nothing can be located, marked or grounded on it."""
        self._shown.append((image.size, ()))
        return Frame(image, {"number": len(self._shown), "tiles": [], "projection": series})

    def tiles(self, number: int) -> Sequence[Tile[V]]:
        """The tiles of a frame that an agent refers to."""
        if not 1 <= number <= len(self._shown):
            raise ToolError(f"There is no frame {number}: {len(self._shown)} have been shown so far.")
        _, tiles = self._shown[number - 1]
        if not tiles:
            raise ToolError(f"Frame {number} is a projection, so a position on it has no depth. Use a slice's frame.")
        return tiles

    def locate(self, x: float, y: float, frame: int | None) -> tuple[Tile[V], tuple[float, float]]:
        """The tile under a position on a frame (the latest by default), and the position in the tile's pixels."""
        number = len(self._shown) if frame is None else frame
        tiles, (drawn, _) = self.tiles(number), self._shown[number - 1]
        right, bottom = extent_of(self._delivered.get(number, drawn), self._positions)
        if x > right or y > bottom:
            raise ToolError(
                f"x={x:g}, y={y:g} is outside frame {number}. Positions are {self._positions} of the frame: "
                f"x runs from 0 to {right}, and y from 0 to {bottom}."
            )
        pixel = [
            min(at * side / end, side - 1e-9) for at, side, end in zip((x, y), drawn, (right, bottom), strict=True)
        ]
        if found := tile_at(tiles, pixel):
            return found
        raise ToolError(f"Frame {number} shows no image at x={x:g}, y={y:g}.")


def _cursor_text(position: Sequence[float]) -> str:
    return f" The cursor is at x={position[0]:.0f}, y={position[1]:.0f}."


def observation_of(captioned: Iterable[tuple[Frame, str]], **data: object) -> Observation:
    """An observation of some frames, whose text is each frame's number and caption."""
    frames, captions = zip(*captioned, strict=True)
    lines = (f"Frame {frame.view['number']}: {caption}" for frame, caption in zip(frames, captions, strict=True))
    return Observation("\n".join(lines), frames, {"frames": [frame.view for frame in frames], **data})


def match_name(names: Collection[str], wanted: str, noun: str = "series") -> str:
    """The series or layer that an agent means, whichever letter case it used."""
    for name in names:
        if name.casefold() == wanted.strip().casefold():
            return name
    raise ToolError(f'There is no {noun} "{wanted}". {noun.capitalize()}: {", ".join(names) or "none yet"}.')


@dataclass
class ContourLayer(Generic[Place, Region]):
    place: Place
    region: Region
    colour: tuple[str, tuple[int, int, int]]
    visible: bool = True


class ContourLayers(Generic[Place, Region]):
    """The regions that an agent has made, which are drawn as coloured outlines on its frames.

    Each is drawn only in its own place, which is a frame of reference for volumes and an image for slides.
    """

    def __init__(self) -> None:
        self.named: dict[str, ContourLayer[Place, Region]] = {}

    def add(self, name: str, place: Place, region: Region) -> None:
        self.named[name] = ContourLayer(place, region, CONTOUR_COLOURS[len(self.named) % len(CONTOUR_COLOURS)])

    def legend(self, *places: Place) -> str:
        """A sentence for a caption that names the contours drawn in these places. It is empty if there are none."""
        shown = [f"{name} in {c.colour[0]}" for name, c in self.named.items() if c.visible and c.place in places]
        return f" Outlined: {', '.join(shown)}." if shown else ""

    def draw(self, image: Image.Image, place: Place, section: Callable[[Region], NDArray[np.bool_]]) -> None:
        """Draw each contour just outside its region, so that the line hides no part of a small one."""
        for contour in self.named.values():
            if contour.visible and contour.place == place:
                from scipy.ndimage import binary_dilation

                inside = section(contour.region)
                line = binary_dilation(inside, iterations=2 if image.width >= 400 else 1) & ~inside
                image.paste(contour.colour[1], mask=Image.fromarray(line))
