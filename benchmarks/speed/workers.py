"""Two workers against one process, on episodes that compute in Python and so hold the interpreter's lock.

Each time is one whole `overread run`: imports, starting and ending the workers, scoring and the report are inside it.
"""

import io
import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import overread
from benchmarks.speed import Row, race

CASES, SIDE, RADIUS = 112, 256, 3


def reader(environment) -> None:
    """Smooths the image with a median filter in plain Python, and says whether a bright spot is left."""
    with Image.open(io.BytesIO(environment.brief.frames[0].png)) as image:
        pixels = np.asarray(image.convert("L")).tolist()
    inside, around = range(RADIUS, SIDE - RADIUS), range(-RADIUS, RADIUS + 1)
    brightest = max(median(pixels[y + dy][x + dx] for dy in around for dx in around) for y in inside for x in inside)
    environment.submit("yes" if brightest > 200 else "no")


def _benchmark(folder: Path) -> Path:
    """Synthetic noise, with a bright spot in every other image."""
    random, lines = np.random.default_rng(0), []
    for number in range(CASES):
        pixels = random.integers(160, size=(SIDE, SIDE), dtype=np.uint8)
        pixels[105:115, 105:115] |= np.uint8(0 if number % 2 else 255)
        Image.fromarray(pixels).save(folder / f"{number}.png")
        row = {"image": f"{number}.png", "question": "Is there a spot?", "answer": "no" if number % 2 else "yes"}
        lines.append(json.dumps({"id": f"q{number}", **row}) + "\n")
    (folder / "table.jsonl").write_text("".join(lines))
    overread.import_benchmark("qa", folder / "table.jsonl", out=folder / "bench")
    return folder / "bench"


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-m", "overread", "run", _benchmark(folder), "--agent", f"{__name__}:reader"]
        run = partial(subprocess.run, check=True, capture_output=True, cwd=Path(__file__).parents[2])
        two, one = race(
            lambda: run([*command, "--out", folder / "two", "--workers", "2"]),
            # Threads would only contend for the lock, so one episode at a time is the single process at its best.
            lambda: run([*command, "--out", folder / "one", "--concurrency", "1"]),
            rounds=1,
        )
        results = (folder / "one/results.json").read_bytes()
        assert results == (folder / "two/results.json").read_bytes()
        assert json.loads(results)["metrics"]["accuracy"]["value"] == 1
    yield Row(f"{CASES} CPU-bound episodes on two workers, start-up included", "one process", two, one, 1.6)
