"""Speckled phantoms, their masks and a table like a clinic's, for the compiler. Some columns make no fair question."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from overread.core.disk import write_atomically
from overread.tables import csv_text

GOAL = "Evaluate breast ultrasound reading"
READERS = {name: f"{__package__}.echo:{name}" for name in ("median", "gaussian", "unfiltered")}
SIZE, PHANTOMS = 128, 24
_COLUMNS = ("patient_id", "image", "mask", "Shape", "Echogenicity", "Posterior features")
_NOT_VISIBLE = ("Age", "Exam date", "Scanner", "Family history")
# Each as a share of the tissue's brightness.
_ECHO = {"anechoic": (0.03, 0.15), "hypoechoic": (0.4, 0.72), "hyperechoic": (1.35, 1.8)}
_BEHIND = {"shadowing": (0.7, 0.88), "enhancement": (1.12, 1.3)}
_ELONGATION = {"round": (1.0, 1.15), "oval": (1.4, 2.0)}


def generate(folder: Path) -> Path:
    """Write the images and masks, and return the table."""
    random, rows = np.random.default_rng(0), []
    labels = [random.permutation(np.resize(list(each), PHANTOMS)).tolist() for each in (_ELONGATION, _ECHO, _BEHIND)]
    for number, (shape, echo, behind) in enumerate(zip(*labels, strict=True)):
        names = [f"synthetic-{number:03}{part}.png" for part in ("", "-mask")]
        for name, pixels in zip(names, _phantom(random, shape, echo, behind), strict=True):
            Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
            write_atomically(folder / name, buffer.getvalue())
        visit = [int(random.integers(30, 80)), f"2020-{number % 12 + 1:02}-{number + 1:02}"]
        visit += [f"Simulator {'AB'[number % 2]}", random.choice(["yes", "no"])]
        rows.append([f"SYNTHETIC-{number * 3 // 4:03}", *names, shape, echo, behind, *visit])
    table = folder / "synthetic-ultrasound.csv"
    write_atomically(table, csv_text((*_COLUMNS, *_NOT_VISIBLE), rows))
    return table


def _phantom(random: np.random.Generator, shape: str, echo: str, behind: str) -> list[NDArray[np.uint8]]:
    y, x = np.mgrid[:SIZE, :SIZE] + 0.5
    across, down = random.uniform((36, 24), (92, 64))
    half_height = random.uniform(8, 14)
    half_width = half_height * random.uniform(*_ELONGATION[shape])
    lesion = np.hypot((x - across) / half_width, (y - down) / half_height) < 1
    wake = (np.abs(x - across) < 0.8 * half_width) & (y > down)
    gain = np.where(lesion, random.uniform(*_ECHO[echo]), np.where(wake, random.uniform(*_BEHIND[behind]), 1.0))
    speckle = random.gamma(4, 1 / 4, gain.shape)
    return [np.clip(110 * gain * speckle, 0, 255).astype(np.uint8), lesion.astype(np.uint8) * 255]
