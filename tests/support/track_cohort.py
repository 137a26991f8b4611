"""Playing a research track on a benchmark, without the sandbox."""

import json
import shutil
import tempfile
from pathlib import Path

from overread.core.benchmark import Benchmark
from overread.core.score import Score
from overread.suites.research.tracks import track_type
from overread.suites.research.types import ResearchCase, ResearchReference, ResearchSettings


class Cohort:
    def __init__(self, folder, scorers=()):
        benchmark = Benchmark(folder)
        settings = ResearchSettings.model_validate(benchmark.manifest.settings)
        self.files, self.items = benchmark.files, benchmark.items(ResearchCase, ResearchReference)
        self.track = track_type(settings.track)(settings.parameters, scorers)
        self._scratch = folder.parent

    def outputs(self, contents):
        """Files for each case's content, where None is a missing one."""
        folder, [name] = Path(tempfile.mkdtemp(dir=self._scratch)), self.track.outputs
        for number, content in enumerate(contents):
            if content is not None:
                (folder / str(number)).write_bytes(content)
        return [{} if content is None else {name: folder / str(n)} for n, content in enumerate(contents)]

    def mark(self, contents, repeat=0):
        return self.track.score(self.items[: len(contents)], self.outputs(contents), self.files, repeat)

    def contents(self, predictor):
        return [predictor(item)[self.track.outputs[0]] for item in self.items]

    def perfect(self):
        return self.contents(self.track.oracle(self.files))

    def values(self, marked):
        scores = [Score(case="c", passed=True, values=case.values) for case in marked]
        return {metric.key: metric.over(scores) for metric in self.track.metrics}

    def floor(self):
        policies, _ = self.track.blind(self.items, self.files)
        return max(self.values(self.mark(self.contents(policy)))["task"] for policy in policies)

    def baseline(self, item):
        source = {}
        exec(self.track.baseline_script(), source)
        case, out = (Path(tempfile.mkdtemp(dir=self._scratch)) for _ in range(2))
        for name, stored in item.case.files.items():
            (case / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(self.files.path(stored), case / name)
        for name, document in item.case.documents.items():
            (case / name).write_text(json.dumps(document))
        source["predict"](case, out)
        assert source["check"](case, out)
        return {name: (out / name).read_bytes() for name in self.track.outputs}
