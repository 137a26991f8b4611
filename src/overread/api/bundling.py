"""`bundle`."""

import logging

from pydantic import Field

from overread.api.common import PathLike, as_path
from overread.core.benchmark import MANIFEST, Benchmark
from overread.core.disk import sha256_of
from overread.core.records import Record
from overread.errors import InputError
from overread.runner.bundle.packing import pack_public_half, pack_run
from overread.runner.folder import RunFolder

log = logging.getLogger(__name__)


class Bundled(Record):
    """What went into a bundle."""

    path: str
    sha256: str
    episodes: int
    artefacts: int = Field(description="Files that the agent made, such as masks.")
    frames: int
    left_out: tuple[str, ...] = Field(description="Options that only the benchmark's owner may set.")

    def __str__(self) -> str:
        pixels = f"{self.frames} frames" if self.frames else "no frames"
        lines = [f"Wrote {self.path}: {self.episodes} episodes, {self.artefacts} files that the agent made, {pixels}."]
        lines += [f"Options that are the owner's to set: {', '.join(self.left_out)}."] if self.left_out else []
        return "\n".join([*lines, f"The owner scores it with `overread score BENCH {self.path} --out RUN`."])


class Shared(Record):
    """What went into a benchmark's public half."""

    path: str
    sha256: str
    cases: int
    images: int

    def __str__(self) -> str:
        wrote = f"Wrote {self.path}: {self.cases} cases and {self.images} images, without references."
        return f"{wrote}\nUnzipped, it is a folder for `overread run`."


def bundle(
    run: PathLike, *, out: PathLike, pixels: bool = False, benchmark: PathLike | None = None
) -> Bundled | Shared:
    """Pack a run's answers, settings, prompts and traces for the benchmark's owner to `score`.

    It holds no scores or references, and images only with `pixels`.
    Given a benchmark in place of a run, it packs the public half, on which others can make such a run.
    `benchmark` is needed only if the benchmark's folder has moved.
    """
    folder, target = RunFolder(as_path(run)), as_path(out)
    if target.suffix.lower() != ".zip":
        raise InputError("is not the name of a ZIP file", file=target, fix="End it in .zip.")
    if (folder.root / MANIFEST).is_file():
        images = pack_public_half(whole := Benchmark(folder.root), target, pixels=pixels)
        return Shared(path=str(target), sha256=sha256_of([target]), cases=whole.manifest.cases, images=images)
    plan = folder.plan(as_path(benchmark) if benchmark else None, or_public_half=True)
    manifest = pack_run(plan, folder, target, pixels=pixels)
    if manifest.settings.agent in ("oracle", "blind"):
        log.warning("This control answers from the references, so its bundle gives them away.")
    if unfinished := sum(bool(folder.episode(slot).fault) for slot in plan.episodes):
        log.warning("%d episodes are unfinished and will score zero. Repeat `run` to play them.", unfinished)
    if len(plan.items) < (cases := plan.benchmark.manifest.cases):
        log.warning("Only %d of the %d cases were run. The others will score zero.", len(plan.items), cases)
    kinds = [name.partition("/")[0] for name in manifest.files]
    return Bundled(
        path=str(target),
        sha256=sha256_of([target]),
        episodes=kinds.count("episodes"),
        artefacts=kinds.count("artefacts"),
        frames=kinds.count("frames"),
        left_out=tuple(manifest.left_out),
    )
