"""Noisy volumes with one bright ball and a vessel in each, as a segmentation task of the `research` suite."""

import tempfile
from pathlib import Path

import numpy as np

from overread.core.benchmark import Description, Provenance
from overread.core.disk import write_atomically
from overread.core.writer import BenchmarkWriter
from overread.datasets.research import msd
from overread.imaging.geometry import Grid
from overread.imaging.volume import Volume
from overread.imaging.volumes import stripped

CASES = 9
_TASK = "Segment the bright ball in each of these synthetic volumes."


def generate(writer: BenchmarkWriter) -> Description:
    random, grid = np.random.default_rng(0), Grid((40, 40, 32), np.diag([1.5, 1.5, 2.0, 1.0]))
    ras = grid.ras_of(np.moveaxis(np.indices(grid.shape), 0, -1))
    with tempfile.TemporaryDirectory() as name:
        for number in range(CASES):
            ball = np.linalg.norm(ras - random.uniform(25, 35, 3), axis=-1) < random.uniform(17, 24)
            # A vessel as bright as the ball passes by, and a reader that goes by intensity takes it in.
            vessel = np.linalg.norm(ras[..., :2] - random.uniform(12, 20, 2), axis=-1) < 6
            image = (100 + 60 * (ball | vessel) + random.normal(0, 20, grid.shape)).astype(np.int16)
            for folder, values in (("imagesTr", image), ("labelsTr", ball.astype(np.uint8))):
                content, suffix = stripped(Volume(values, grid))
                write_atomically(Path(name) / folder / f"phantom-{number}{suffix}", content)
        read = msd.IMPORTER.read(Path(name), msd.MSDOptions(question=_TASK, copy_files=True), writer)
    return read.model_copy(
        update={"name": "synthetic-balls", "provenance": Provenance(importer="demo", synthetic=True)}
    )
