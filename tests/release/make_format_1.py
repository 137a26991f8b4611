"""How `format-1/` was made: `python -m tests.release.make_format_1 NEW_FOLDER`.

That folder stands for what users have on disk, so it is never made again. A new format gets a folder of its own.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

import overread
from overread.core.writer import writing
from overread.datasets.synthetic import tools
from tests.support import research, specifications, studies
from tests.support.benchmarks import qa_benchmark


def adopt(made, suite):
    """Move a benchmark out of its sources' folder, and label it."""
    Path(suite).mkdir()
    manifest = made.rename(Path(suite, "bench")) / "benchmark.yaml"
    content = yaml.safe_load(manifest.read_text())
    content["name"], content["provenance"]["synthetic"] = f"synthetic-{suite}", True
    manifest.write_text(yaml.safe_dump(content, sort_keys=False))


def answers_yes(environment):
    assert environment.brief.frames  # Reading the brief puts its frame on record.
    environment.submit("yes")


def points_at_the_lesion(environment):
    environment.call("jump", point_ras_mm=list(studies.IN_LARGE))
    environment.submit("C", evidence=studies.at(studies.IN_LARGE))


def make(scratch):
    for name in ("qa", "study", "research"):
        (scratch / name).mkdir(parents=True)
    adopt(qa_benchmark(scratch / "qa", [{"answer": answer} for answer in ("yes", "no", "yes")], size=(16, 12)), "qa")
    adopt(studies.one_study(scratch / "study", copy_files=True), "study")
    adopt(research.vqa_cohort(scratch / "research", 3), "research")
    with writing(scratch / "tools") as writer:
        tools.CASES = 3
        writer.publish(tools.generate(writer))
    adopt(scratch / "tools", "tools")
    for suite, agent, options in (
        ("qa", answers_yes, {}),
        ("study", points_at_the_lesion, {"image_size": 128}),
        ("research", research.scripted(research.PILOT, research.BATCH), {}),
        ("tools", tools.reader, {"tools": "recorded", "allow_drafts": True}),
    ):
        overread.run(f"{suite}/bench", agent=agent, options=options, out=f"{suite}/run")
        Path(suite, "run/report.html").unlink()
        Path(suite, "run/.lock").unlink()
        record = Path(suite, "run/run.json")
        record.write_text(record.read_text().replace(str(Path.cwd()), "/moved"))
    overread.bundle("qa/run", out="qa/bundle.zip")

    spec = specifications.planned(Path("compiler").absolute(), rows=12)
    overread.lock(spec)
    built = scratch / "built"
    overread.build(spec, out=built)
    (built / "private/references.jsonl").rename("compiler/built-references.jsonl")
    (built / "public/cases.jsonl").rename("compiler/built-cases.jsonl")
    Path("SYNTHETIC.txt").write_text(
        "Everything here is generated, and was written by Overread 0.1.0. Never edit it.\n"
    )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    with TemporaryDirectory(dir=".") as folder:
        make(Path(folder).absolute())
