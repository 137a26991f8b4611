"""The five real tools, with MedCTA's names, arguments and output formats.

A call is checked, and then answered from the run's cache or by the tool's backend.
"""

import hashlib
import json
import re
import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock
from PIL import Image
from pydantic import Field, field_validator

from overread.core.disk import sha256_of, write_atomically
from overread.core.frame import Frame
from overread.core.model import Message, ModelSettings
from overread.core.records import Record, Stored, checked, storable
from overread.core.scene import ToolError
from overread.core.services import Ask, Services
from overread.core.texts import data_of
from overread.errors import InputError, Unavailable, missing_extra
from overread.imaging.pictures import fit, read_picture
from overread.suites.tools.calculator import calculate
from overread.suites.tools.options import ToolboxOptions
from overread.suites.tools.search import KEY_NAME, DocumentLibrary, results_text, search_web, serper_key

_TEXTS = data_of(__package__, "tools.toml")
_HELP = _TEXTS["arguments"]
# The digits of a name such as x1 are no coordinate.
_NUMBER = re.compile(r"(?<![A-Za-z\d.])-?(?:\d+(?:\.\d*)?|\.\d+)")
_MOST_DIGITS = 30

_PixelBox = tuple[int, int, int, int]
_MAX_CHARACTERS = 2000
_MAX_OUTPUT_TOKENS = 96
_LONGEST_SIDE = 1024
# Several vision models refuse an image with a side below one patch, or a very long one.
_SHORTEST_SIDE = 32
# One OCR engine serves the process, and it keeps state between the stages of a call.
_ENGINE_LOCK = threading.Lock()


class _ImageArguments(Record):
    image: str = Field(description=_HELP["image"])


class RegionArguments(_ImageArguments):
    bbox: str = Field(description=_HELP["bbox"])
    attribute: str = Field(description=_HELP["attribute"])

    @field_validator("bbox", mode="before")
    @classmethod
    def _as_text(cls, box: object) -> object:
        if isinstance(box, list | tuple) and len(box) == 4 and all(type(edge) in (int, float) for edge in box):
            return "({}, {}, {}, {})".format(*(round(edge, 4) for edge in box))
        return box


class SearchArguments(Record):
    query: str = Field(description=_HELP["query"])
    k: int = Field(default=10, ge=1, description=_HELP["k"])


class CalculatorArguments(Record):
    expression: str = Field(description=_HELP["expression"])


ARGUMENTS: dict[str, type[Record]] = {
    "OCR": _ImageArguments,
    "ImageDescription": _ImageArguments,
    "RegionAttributeDescription": RegionArguments,
    "GoogleSearch": SearchArguments,
    "Calculator": CalculatorArguments,
}
DESCRIPTIONS: dict[str, str] = {name: _TEXTS["descriptions"][name] for name in ARGUMENTS}


def box_of(text: str) -> _PixelBox | None:
    """x1, y1, x2, y2 from a text that holds exactly four numbers, each truncated."""
    numbers = _NUMBER.findall(text)
    if len(numbers) != 4 or max(map(len, numbers)) > _MOST_DIGITS:
        return None
    x1, y1, x2, y2 = (int(float(number)) for number in numbers)
    return x1, y1, x2, y2


class _CachedResult(Stored):
    text: str


class ResultCache:
    """Texts that must repeat, in one file for each key. A key is anything with a JSON form; only its hash is kept."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: object) -> str | None:
        try:
            return _CachedResult.model_validate_json(self._path(key).read_bytes()).text
        except (FileNotFoundError, ValueError):
            return None

    def get_or_make(self, key: object, make: Callable[[], str]) -> str:
        if (found := self.get(key)) is not None:
            return found
        path = self._path(key)
        self._folder.mkdir(exist_ok=True)  # Making its parent too would bring back a run that was renamed.
        # Two episodes that ask at once must see one result, or only one of them could be replayed.
        with FileLock(path.with_name(f".{path.stem}.lock")):
            if (found := self.get(key)) is None:
                found = storable(make())
                write_atomically(path, _CachedResult(text=found).model_dump_json(), within=self._folder)
        return found

    def _path(self, key: object) -> Path:
        return self._folder / f"{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()}.json"


class Toolbox:
    """The real tools of one run. Any number of threads may share it."""

    def __init__(self, options: ToolboxOptions, services: Services) -> None:
        self._options = options
        self._services = services
        self._cache = ResultCache(services.cache)
        self._opening = threading.Lock()
        self._ask: Ask | None = None
        self._library: DocumentLibrary | None = None

    def require(self) -> None:
        """Open every backend, or raise `InputError` with the fix. A replay needs none."""
        if self._services.open_model is None:
            return
        bundled_models()
        self._require_model_name()
        self._opened_library()
        self._opened_model()

    def run(self, name: str, arguments: Record, image: Path | None) -> str:
        """The tool's text. Raises `ToolError` for the caller's mistake, and `Unavailable` for a backend's failure."""
        if name not in ARGUMENTS:
            raise ToolError(f"There is no tool called {name}. Choose from: {', '.join(ARGUMENTS)}.")
        try:
            return self._run(name, arguments, image)
        except (InputError, OSError) as error:
            raise Unavailable("tool_unavailable", str(error)) from error

    def _run(self, name: str, arguments: Record, image: Path | None) -> str:
        if isinstance(arguments, CalculatorArguments):
            return calculate(arguments.expression)
        if isinstance(arguments, SearchArguments):
            query, k = checked_text(arguments.query, "query"), arguments.k
            return self._cached([name, self._options.documents or "serper", query, k], lambda: self._search(query, k))
        if image is None:
            raise Unavailable("tool_no_image", "the case's image is not in the benchmark")
        content = sha256_of([image])
        if name == "OCR":
            return self._cached([name, "rapidocr", content], lambda: read_lines(read_picture(image).image))
        picture = read_picture(image).image
        box, prompt = (0, 0, *picture.size), _TEXTS["prompts"]["image"]
        if isinstance(arguments, RegionArguments):
            box = region_of(arguments.bbox, picture.size)
            prompt = _TEXTS["prompts"]["region"].format(attribute=checked_text(arguments.attribute, "attribute"))
        key = [name, self._options.tool_model, content, box, prompt]
        return self._cached(key, lambda: _describe(self._opened_model(), picture.crop(box), prompt))

    def _cached(self, key: object, make: Callable[[], str]) -> str:
        if self._services.open_model is not None:
            return self._cache.get_or_make(key, make)
        if (found := self._cache.get(key)) is None:
            raise Unavailable("tool_not_cached", "the run's cache holds no result for this call")
        return found

    def _search(self, query: str, k: int) -> str:
        library = self._opened_library()
        return results_text(library.search(query, k) if library else search_web(query, k))

    def _require_model_name(self) -> None:
        if not self._options.tool_model:
            fix = "Give --tool-model M, such as local-vlm/HuggingFaceTB/SmolVLM-256M-Instruct."
            raise InputError("the description tools need a vision model", fix=fix)

    def _opened_model(self) -> Ask:
        self._require_model_name()
        with self._opening:
            if self._ask is None:
                assert self._services.open_model
                settings = {"name": self._options.tool_model, "base_url": self._options.tool_base_url}
                settings_used = {**settings, "temperature": 0, "max_output_tokens": _MAX_OUTPUT_TOKENS}
                self._ask = self._services.open_model(checked(ModelSettings, settings_used))
            return self._ask

    def _opened_library(self) -> DocumentLibrary | None:
        """The folder of documents to search, or None where Serper is the backend."""
        if not self._options.documents:
            if not serper_key():
                fix = f"Give --documents DIR to search a folder offline, or set {KEY_NAME}."
                raise InputError("GoogleSearch has nothing to search", fix=fix)
            return None
        with self._opening:
            if self._library is None:
                self._library = DocumentLibrary(Path(self._options.documents).expanduser())
            return self._library


def checked_text(text: str, argument: str) -> str:
    """A text argument with single spaces. Raises `ToolError` if it is empty or too long."""
    words = " ".join(storable(text).split())
    if not 0 < len(words) <= _MAX_CHARACTERS:
        raise ToolError(f"{argument} must hold between 1 and {_MAX_CHARACTERS} characters.")
    return words


def region_of(bbox: str, size: tuple[int, int]) -> _PixelBox:
    """The part of `bbox` that lies on an image of this width and height."""
    box = box_of(bbox)
    if box is None:
        raise ToolError('bbox must hold four numbers, as "(x1, y1, x2, y2)" in pixels.')
    x1, y1, x2, y2 = max(box[0], 0), max(box[1], 0), min(box[2], size[0]), min(box[3], size[1])
    if x1 >= x2 or y1 >= y2:
        raise ToolError(
            f"The box {box} covers no pixel of the image, which is {size[0]} wide and {size[1]} high. "
            "Give whole pixels, with x1 < x2 and y1 < y2."
        )
    return x1, y1, x2, y2


def _describe(ask: Ask, image: Image.Image, prompt: str) -> str:
    """Ask the tool model about an image or a region."""
    fitted = fit(image, _LONGEST_SIDE)
    shown = Image.new(fitted.mode, (max(fitted.width, _SHORTEST_SIDE), max(fitted.height, _SHORTEST_SIDE)))
    shown.paste(fitted, ((shown.width - fitted.width) // 2, (shown.height - fitted.height) // 2))
    try:
        reply = ask([Message("user", prompt, frames=(Frame(shown),))])
    except Unavailable as error:
        raise Unavailable(f"tool_{error.reason}", error.detail) from error
    if not (text := reply.message.text.strip()):
        raise Unavailable("tool_empty_reply", f"the tool model gave no text in {_MAX_OUTPUT_TOKENS} tokens")
    return text


def bundled_models() -> dict[str, str]:
    """The wheel's own model files, as RapidOCR's settings. It downloads any model whose path it is not given."""
    package = find_spec("rapidocr")
    if not package or not package.origin or not find_spec("onnxruntime"):
        raise missing_extra("The real tools", "ocr")
    folder, paths = Path(package.origin).parent / "models", {}
    for stage in ("Det", "Cls", "Rec"):
        found = sorted(folder.glob(f"*_{stage.lower()}_*.onnx"))
        if not found:
            fix = "Run: pip install --force-reinstall --no-deps rapidocr"
            raise InputError(f'lacks RapidOCR\'s "{stage.lower()}" model', file=folder, fix=fix)
        paths[f"{stage}.model_path"] = str(found[0])
    return paths


@cache
def _engine() -> Any:
    models = bundled_models()
    from rapidocr import RapidOCR

    return RapidOCR(params={**models, "Global.log_level": "critical"})


def read_lines(image: Image.Image) -> str:
    """The text that RapidOCR finds, as lines of `(x1, y1, x2, y2) text` in original pixels."""
    try:
        with _ENGINE_LOCK:
            found = _engine()(image.convert("RGB"))
    except Exception as error:  # RapidOCR, OpenCV and ONNX Runtime share no base class.
        raise Unavailable("tool_ocr", f"{type(error).__name__}: {error}") from error
    if not getattr(found, "txts", None):
        return ""
    lines = []
    for corners, text in zip(found.boxes, found.txts, strict=True):
        (x1, y1), (x2, y2) = corners.min(axis=0), corners.max(axis=0)
        lines.append(f"({int(x1)}, {int(y1)}, {int(x2)}, {int(y2)}) {text}")
    return "\n".join(lines)
