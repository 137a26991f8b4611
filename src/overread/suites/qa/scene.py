"""A question and its images. There are no tools."""

from pydantic import JsonValue

from overread.core.files import Files
from overread.core.frame import Frame
from overread.core.scene import Observation, Scene
from overread.core.texts import text_of
from overread.suites.qa.options import QAOptions
from overread.suites.qa.settings import SWAPPED_FOR, Disclosed, shown_image, stand_ins
from overread.suites.qa.types import LETTERS, QACase


def brief_text(case: QACase, options: QAOptions) -> str:
    extent: tuple[str, ...] = ()
    if case.type == "box":
        image = case.images[0]
        corner = options.box_as_written((0, 0, image.width, image.height), image)[2:]
        extent = tuple(f"{side:g}" for side in (corner if options.box_order == "xyxy" else corner[::-1]))
    lettered = zip(LETTERS, case.options, strict=False)
    return text_of(__package__, "brief.jinja", case=case, options=lettered, order=options.box_order, extent=extent)


class QuestionScene(Scene):
    def __init__(self, case: QACase, public: Files, options: QAOptions, disclosed: Disclosed) -> None:
        self._case = case
        self._disclosed = disclosed
        self._public = public
        self._options = options

    def brief(self) -> Observation:
        case, setting = self._case, self._options.setting
        sources = [image.file for image in case.images]
        if setting == "swapped":
            sources = stand_ins(case, self._disclosed, self._public)
        frames = tuple(
            Frame(shown_image(source, image, self._public, self._options))
            for source, image in zip(sources, case.images, strict=True)
            if setting != "no-image"
        )
        data = {
            "type": case.type,
            "question": case.question,
            "options": case.options,
            "original_sizes": [image.size for image in case.images],
            "box_convention": self._options.box_convention,
            "box_order": self._options.box_order,
        }
        facts: dict[str, JsonValue] = {SWAPPED_FOR: list(sources)} if setting == "swapped" else {}
        return Observation(brief_text(case, self._options), frames, data, facts=facts)
