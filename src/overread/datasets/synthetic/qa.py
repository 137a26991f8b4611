"""Noisy disc phantoms, most with one round lesion, and a question of each item type about them."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from overread.core.benchmark import Description, Provenance
from overread.core.frame import Frame
from overread.core.texts import data_of
from overread.core.writer import BenchmarkWriter
from overread.datasets.questions import QACaseWriter, SourceQuestion
from overread.metrics.boxes import Box

SIZE, PHANTOMS = 256, 24
_TEXTS = data_of(__package__, "qa.toml")
_WORDING = _TEXTS["wording"]


@dataclass(frozen=True)
class Lesion:
    """A round lesion, and the demo's words for it."""

    box: Box
    bright: bool

    @property
    def brightness(self) -> str:
        return str(_WORDING["options"][0 if self.bright else 1])

    @property
    def quadrant(self) -> str:
        x1, y1, x2, y2 = self.box
        return f"{'upper' if y1 + y2 < SIZE else 'lower'} {'left' if x1 + x2 < SIZE else 'right'}"


def report_of(lesion: Lesion | None) -> str:
    if lesion is None:
        return str(_WORDING["normal"])
    size = "large" if lesion.box[2] - lesion.box[0] > 36 else "small"
    return str(_WORDING["report"]).format(size=size, quadrant=lesion.quadrant, brightness=lesion.brightness.lower())


def generate(writer: BenchmarkWriter) -> Description:
    random = np.random.default_rng(0)
    questions = QACaseWriter(writer)
    for number in range(PHANTOMS):
        lesion = _lesion(random) if number % 3 else None
        image = Frame(disc_phantom(lesion, random)).png

        def ask(task: str, number: int = number, image: bytes = image) -> SourceQuestion:
            return SourceQuestion(f"phantom-{number}-{task}", "open", _TEXTS["questions"][task], [image], task=task)

        questions.add(replace(ask("presence"), type="yes_no", answer="yes" if lesion else "no"))
        questions.add(replace(ask("report"), type="text", answer=report_of(lesion)))
        if lesion:
            questions.add(
                replace(ask("brightness"), type="choice", options=_WORDING["options"], answer=lesion.brightness)
            )
            questions.add(replace(ask("position"), answer=lesion.quadrant))
            questions.add(replace(ask("detection"), type="box", box=lesion.box))
    return Description(name="synthetic-phantoms", suite="qa", provenance=Provenance(importer="demo", synthetic=True))


def _lesion(random: np.random.Generator) -> Lesion:
    radius = int(random.integers(10, 26))
    x, y = (SIZE // 2 + random.choice([-1, 1], 2) * random.integers(18, 50, 2)).tolist()
    return Lesion((x - radius, y - radius, x + radius, y + radius), bright=bool(random.integers(2)))


def disc_phantom(lesion: Lesion | None, random: np.random.Generator) -> Image.Image:
    y, x = np.mgrid[:SIZE, :SIZE] + 0.5
    body = np.hypot(x - SIZE / 2, y - SIZE / 2) < 0.46 * SIZE
    values = 120.0 + random.normal(0, 14, body.shape)
    if lesion:
        x1, y1, x2, y2 = lesion.box
        inside = np.hypot(x - (x1 + x2) / 2, y - (y1 + y2) / 2) < (x2 - x1) / 2
        # Some lesions are faint enough for a threshold to miss.
        values += inside * random.uniform(8, 60) * (1 if lesion.bright else -1)
    return Image.fromarray(np.clip(values * body, 0, 255).astype(np.uint8))
