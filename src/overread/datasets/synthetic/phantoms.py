"""Generated PET/CT volumes and stained slides for the `study` suite, and balls to segment for `research`."""

import io
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from overread.core.benchmark import Description, Provenance
from overread.core.disk import write_atomically
from overread.core.writer import BenchmarkWriter
from overread.datasets.research import msd
from overread.datasets.studies import Study, StudyWriter
from overread.datasets.study_lesions import measured_lesions
from overread.imaging.geometry import Grid
from overread.imaging.volume import Volume
from overread.imaging.volumes import stripped
from overread.suites.study.types import StudyQuestion, StudySettings

_STUDY_CASES = 12
_LEAST_DIAMETER_MM = {"volumes": 3.0, "slides": 0.1}
_QUESTION = StudyQuestion(
    key="finding", text="Does this synthetic phantom contain a lesion?", options=("lesion", "normal")
)

# Given a random source and whether there is a lesion, makes the content of each series' file, and of "mask".
_Phantom = Callable[[np.random.Generator, bool], dict[str, tuple[bytes, str]]]
_BALL_CASES = 9
_BALL_TASK = "Segment the bright ball in each of these synthetic volumes."


def generate_studies(
    writer: BenchmarkWriter,
    name: str,
    phantom: _Phantom,
    *,
    diseased: Sequence[bool] = (),
    evidence: str | None = "points",
) -> Description:
    """A case for each entry of `diseased`, if given. The evidence that they ask for is "points", "findings" or none."""
    random, studies = np.random.default_rng(0), StudyWriter(writer, copy=True)
    with tempfile.TemporaryDirectory() as folder:
        for number, has_lesion in enumerate(diseased or [bool(number % 3) for number in range(_STUDY_CASES)]):
            paths = {}
            for part, (content, suffix) in phantom(random, has_lesion).items():
                paths[part] = Path(folder) / f"{number}-{part}{suffix}"
                paths[part].write_bytes(content)
            mask, answers = paths.pop("mask"), {_QUESTION.key: "lesion" if has_lesion else "normal"}
            studies.add(Study(f"phantom-{number}", paths, answers, mask if evidence else None))
    cases, rules = studies.added, None
    if evidence == "findings":
        cases, rules = measured_lesions(cases, writer, _LEAST_DIAMETER_MM[studies.kind or "volumes"])
    studies.write(_QUESTION.key, cases)
    settings = StudySettings(
        kind=studies.kind or "volumes", questions=(_QUESTION,), negative=("normal",), findings=rules
    )
    provenance = Provenance(importer="demo", synthetic=True)
    return Description(name=name, suite="study", settings=settings.as_json(), provenance=provenance)


def pet_ct(random: np.random.Generator, diseased: bool) -> dict[str, tuple[bytes, str]]:
    grid = Grid((64, 48, 40), np.array([[-5.0, 0, 0, 157.5], [0, -5, 0, 117.5], [0, 0, 6, -117], [0, 0, 0, 1]]))
    ras = grid.ras_of(np.moveaxis(np.indices(grid.shape), 0, -1))
    body = np.linalg.norm(ras[..., :2] / (145, 100), axis=-1) < 1
    spine = np.linalg.norm(ras[..., :2] - (0, -65), axis=-1) < 16
    centre = random.uniform((-85, -30, -80), (85, 45, 80))
    lesion = (np.linalg.norm(ras - centre, axis=-1) < random.uniform(14, 24)) & diseased
    # Normal uptake, as in a bladder, which a reader that only seeks the brightest blob can fall for.
    decoy = np.linalg.norm(ras - (0, 45, -100), axis=-1) < 16
    ct = np.where(body, 40 + 600 * spine + 25 * lesion + random.normal(0, 10, grid.shape), -1000)
    uptake = 1 + lesion * random.uniform(2, 6) + decoy * random.choice([0.0, 6.0], p=[0.75, 0.25])
    pet = body * (uptake + random.normal(0, 0.08, grid.shape))
    arrays = {"PET": pet.astype(np.float32), "CT": ct.astype(np.int16), "mask": lesion.astype(np.uint8)}
    return {name: stripped(Volume(values, grid)) for name, values in arrays.items()}


def stained_tissue(random: np.random.Generator, diseased: bool) -> dict[str, tuple[bytes, str]]:
    y, x = np.mgrid[:768, :1024]
    tissue = np.hypot((x - 512) / 470, (y - 384) / 330) < 1
    centre = random.uniform((250, 220), (770, 550))
    lesion = (np.hypot(x - centre[0], y - centre[1]) < random.uniform(25, 60)) & diseased
    # Some lesions are too sparse for a reader that seeks the darkest patch.
    nuclei = np.kron(random.random((192, 256)), np.ones((4, 4))) < 0.08 + lesion * random.uniform(0.05, 0.55)
    colours = np.array([(244, 244, 246), (232, 170, 200), (92, 52, 140)], dtype=np.uint8)
    files = {}
    for name, pixels in {"stain": colours[tissue * (1 + nuclei)], "mask": lesion}.items():
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "PNG")
        files[name] = (buffer.getvalue(), ".png")
    return files


def generate_volumes(writer: BenchmarkWriter) -> Description:
    return generate_studies(writer, "synthetic-pet-ct", pet_ct)


def generate_slides(writer: BenchmarkWriter) -> Description:
    return generate_studies(writer, "synthetic-tissue", stained_tissue)


def generate_balls(writer: BenchmarkWriter) -> Description:
    """Noisy volumes that each hold one bright ball, which is to be segmented, and a vessel."""
    random, grid = np.random.default_rng(0), Grid((40, 40, 32), np.diag([1.5, 1.5, 2.0, 1.0]))
    ras = grid.ras_of(np.moveaxis(np.indices(grid.shape), 0, -1))
    with tempfile.TemporaryDirectory() as name:
        for number in range(_BALL_CASES):
            ball = np.linalg.norm(ras - random.uniform(25, 35, 3), axis=-1) < random.uniform(17, 24)
            # A vessel as bright as the ball passes by, and a reader that goes by intensity takes it in.
            vessel = np.linalg.norm(ras[..., :2] - random.uniform(12, 20, 2), axis=-1) < 6
            image = (100 + 60 * (ball | vessel) + random.normal(0, 20, grid.shape)).astype(np.int16)
            for folder, values in (("imagesTr", image), ("labelsTr", ball.astype(np.uint8))):
                content, suffix = stripped(Volume(values, grid))
                write_atomically(Path(name) / folder / f"phantom-{number}{suffix}", content)
        read = msd.IMPORTER.read(Path(name), msd.MSDOptions(question=_BALL_TASK, copy_files=True), writer)
    return read.model_copy(
        update={"name": "synthetic-balls", "provenance": Provenance(importer="demo", synthetic=True)}
    )
