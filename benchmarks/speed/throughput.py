"""64 viewer episodes at once against a slow server, through `run` and the OpenAI-compatible provider."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import nibabel
import numpy as np

import overread
from benchmarks.speed import Row
from benchmarks.speed._loopback import ANSWER, loopback
from overread.runner.folder import RunFolder

CT = Path(__file__).parents[3] / "shared/data/soft-tissue-sarcoma-ibsi/STS_001/CT/nifti"
MODEL = "openai-api/loopback/scripted"
# 20 turns is the study suite's own limit.
EPISODES, TURNS, DELAY = 64, 20, 2.0


def studies(folder: Path, count: int) -> Path:
    """A benchmark of one real CT, shifted by a voxel more in each case so that no volume or frame is shared."""
    image = nibabel.load(CT / "image/image.nii.gz")
    voxels = np.asarray(image.dataobj)
    lines = ["id,label,CT,mask"]
    for number in range(count):
        nibabel.Nifti1Image(np.roll(voxels, number, axis=0), image.affine).to_filename(folder / f"{number}.nii.gz")
        lines.append(f"{number},{ANSWER},{number}.nii.gz,{CT / 'mask/mask.nii.gz'}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    overread.import_benchmark("studies", folder / "manifest.csv", out=folder / "bench", options=[ANSWER, "lipoma"])
    return folder / "bench"


def timed_run(bench: Path, out: Path, url: str, workers: int | None = None) -> tuple[float, float, float, float]:
    """Seconds of all of `run`; then of its playing: on the wall, of the process's CPU, and of the event loop's."""
    marks, began = [], time.perf_counter()
    results = overread.run(
        bench,
        out=out,
        model=overread.ModelSettings(name=MODEL, base_url=url),
        pace=overread.Pace(concurrency=EPISODES, retries=0, workers=workers),
        # The loop calls this before the first case is opened, and after each episode is on the disk.
        on_progress=lambda _: marks.append((time.perf_counter(), time.process_time(), time.thread_time())),
    )
    whole, folder = time.perf_counter() - began, RunFolder(out)
    slots = folder.plan().episodes
    assert results.metrics["task"].value == 1
    assert {folder.episode(slot).turns for slot in slots} == {TURNS}
    assert len(list(out.glob("frames/*/*.png"))) == len(slots) * TURNS
    return whole, *np.subtract(marks[-1], marks[0])


def rows() -> Iterator[Row]:
    peer, ideal = f"{DELAY:g} s a reply and nothing else", TURNS * DELAY
    with tempfile.TemporaryDirectory() as scratch, loopback(turns=TURNS, delay=DELAY) as url:
        bench = studies(Path(scratch), EPISODES)
        # A new process, as a command has: it pays for its imports, and finds nothing cached.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            whole, wall, cpu, loop = fresh.submit(timed_run, bench, Path(scratch) / "run", url).result()
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            _, shared, _, _ = fresh.submit(timed_run, bench, Path(scratch) / "workers", url, 2).result()
    work = f"{EPISODES} viewer episodes of {TURNS} turns at once"
    spent = f"{cpu:.0f} s of CPU, {loop:.0f} s of it in the event loop"
    yield Row(f"{work}, first case opened to last episode stored ({spent})", peer, wall, ideal, 0.85)
    yield Row(f"{work}, all of `run`: also imports, controls, scores and the page", peer, whole, ideal)
    yield Row(f"{work}, with `--workers 2`, to the last episode stored", peer, shared, ideal)
