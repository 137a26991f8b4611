"""Running a tool by name: check the call, then answer from the cache or the backend."""

import threading
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from overread.core.disk import sha256_of
from overread.core.model import ModelSettings
from overread.core.records import Record, checked, storable
from overread.core.scene import ToolError
from overread.core.services import Ask, Services
from overread.errors import InputError, Unavailable
from overread.imaging.pictures import read_picture
from overread.suites.tools.options import ToolboxOptions
from overread.suites.tools.toolbox import ocr, serper, vision
from overread.suites.tools.toolbox.arguments import (
    ARGUMENTS,
    TEXTS,
    CalculatorArguments,
    RegionArguments,
    SearchArguments,
)
from overread.suites.tools.toolbox.cache import ResultCache
from overread.suites.tools.toolbox.calculator import calculate
from overread.suites.tools.toolbox.hits import listed
from overread.suites.tools.toolbox.library import Library

_MAX_CHARACTERS = 2000


class Toolbox:
    """The real tools of one run. Any number of threads may share it."""

    def __init__(self, options: ToolboxOptions, services: Services) -> None:
        self._options = options
        self._services = services
        self._cache = ResultCache(services.cache)
        self._opening = threading.Lock()
        self._ask: Ask | None = None
        self._library: Library | None = None

    def require(self) -> None:
        """Open every backend, or raise `InputError` with the fix. A replay needs none."""
        if self._services.open_model is None:
            return
        ocr.bundled_models()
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
            query, k = words_of(arguments.query, "query"), arguments.k
            return self._cached([name, self._options.documents or "serper", query, k], lambda: self._search(query, k))
        if image is None:
            raise Unavailable("tool_no_image", "the case's image is not in the benchmark")
        content = sha256_of([image])
        if name == "OCR":
            return self._cached([name, "rapidocr", content], lambda: ocr.read_lines(read_picture(image).image))
        picture = read_picture(image).image
        box, prompt = (0, 0, *picture.size), TEXTS["prompts"]["image"]
        if isinstance(arguments, RegionArguments):
            box = vision.region_of(arguments.bbox, picture.size)
            prompt = TEXTS["prompts"]["region"].format(attribute=words_of(arguments.attribute, "attribute"))
        key = [name, self._options.tool_model, content, box, prompt]
        return self._cached(key, lambda: self._describe(picture.crop(box), prompt))

    def _cached(self, key: object, make: Callable[[], str]) -> str:
        if self._services.open_model is not None:
            return self._cache.get_or_make(key, make)
        if (found := self._cache.get(key)) is None:
            raise Unavailable("tool_not_cached", "the run's cache holds no result for this call")
        return found

    def _describe(self, image: Image.Image, prompt: str) -> str:
        return vision.describe(self._opened_model(), image, prompt)

    def _search(self, query: str, k: int) -> str:
        library = self._opened_library()
        return listed(library.search(query, k) if library else serper.search_web(query, k))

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
                settings_used = {**settings, "temperature": 0, "max_output_tokens": vision.MAX_OUTPUT_TOKENS}
                self._ask = self._services.open_model(checked(ModelSettings, settings_used))
            return self._ask

    def _opened_library(self) -> Library | None:
        """None when Serper is the backend."""
        if not self._options.documents:
            if not serper.serper_key():
                fix = f"Give --documents DIR to search a folder offline, or set {serper.KEY_NAME}."
                raise InputError("GoogleSearch has nothing to search", fix=fix)
            return None
        with self._opening:
            if self._library is None:
                self._library = Library(Path(self._options.documents).expanduser())
            return self._library


def words_of(text: str, argument: str) -> str:
    words = " ".join(storable(text).split())
    if not 0 < len(words) <= _MAX_CHARACTERS:
        raise ToolError(f"{argument} must hold between 1 and {_MAX_CHARACTERS} characters.")
    return words
