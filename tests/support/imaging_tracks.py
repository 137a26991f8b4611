"""Small segmentation and enhancement benchmarks, and a way to play predictors on them without a sandbox."""

import gzip
import io
import json
import tempfile
from pathlib import Path

import nibabel
import numpy as np

from overread.api.importers import import_benchmark
from overread.core.benchmark import Benchmark, Description, Provenance
from overread.core.writer import writing
from overread.suites.research.tracks import enhancement, segmentation
from overread.suites.research.types import ResearchCase, ResearchReference, ResearchSettings

AFFINE = np.array([[-0.8, 0, 0, 30], [0, 1.1, 0, -12], [0, 0, 2.5, 7], [0, 0, 0, 1]])
SHAPE = (12, 14, 10)


def nifti(values, affine=AFFINE):
    return gzip.compress(nibabel.Nifti1Image(values, affine, dtype=values.dtype).to_bytes(), mtime=0)


def npy(values):
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def block(start, stop, label=1):
    values = np.zeros(SHAPE, np.uint8)
    values[start:stop, 3:9, 2:6] = label
    return values


class Bench:
    """A benchmark with its track. Items are in the order of their source ids."""

    def __init__(self, root):
        benchmark = Benchmark(root)
        self.root, self.files = root, benchmark.files
        self.settings = ResearchSettings.model_validate(benchmark.manifest.settings)
        self.items = sorted(benchmark.items(ResearchCase, ResearchReference), key=lambda item: item.reference.source_id)
        self.ids = [item.reference.source_id for item in self.items]
        track = {"segmentation": segmentation, "enhancement": enhancement}[self.settings.track].TRACK
        self.track = track(self.settings.parameters)

    def outputs(self, contents):
        folder = Path(tempfile.mkdtemp(dir=self.root.parent))
        return {name: put(folder / str(n), content) for n, (name, content) in enumerate(contents.items())}

    def mark(self, *contents):
        """Marks the first cases, one for each mapping of file contents."""
        return self.track.score(self.items[: len(contents)], list(map(self.outputs, contents)), self.files, 0)

    def play(self, predictor):
        return self.mark(*map(predictor, self.items))

    def baseline(self, item):
        names = {}
        exec(self.track.baseline_script(), names)
        case, out = (Path(tempfile.mkdtemp(dir=self.root.parent)) for _ in range(2))
        for name, stored in item.case.files.items():
            put(case / name, self.files.public().path(stored).read_bytes())
        for name, document in item.case.documents.items():
            put(case / name, json.dumps(document).encode())
        names["predict"](case, out)
        assert names["check"](case, out)
        return {path.name: path.read_bytes() for path in out.iterdir()}


def mean(marked, key="task"):
    return float(np.mean([case.values[key] for case in marked]))


def imported(kind, source, out, **options):
    import_benchmark(kind, source, out=out, **options)
    return Bench(out)


def from_staged(folder, track, staged, config, cases, truth=None):
    """`cases` maps each id to its public and its private files."""
    for source_id, halves in cases.items():
        for half, contents in zip(("public", "private"), halves, strict=True):
            for name, content in contents.items():
                put(folder / half / source_id / name, content)
    listed = [(source_id, folder / "public" / source_id, folder / "private" / source_id) for source_id in cases]
    with writing(folder / "bench") as writer:
        settings = ResearchSettings(track=track, description="", parameters=staged(config, listed, truth or {}, writer))
        origin = Provenance(importer="automedbench")
        writer.publish(
            Description(name="t", suite="research", settings=settings.model_dump(mode="json"), provenance=origin)
        )
    return Bench(folder / "bench")
