"""A plug-in written against version 0.1. `extending-0.1.md` is that version's page, and is never edited."""

import json
import re
from pathlib import Path

import pytest

import overread
from overread.core.suite import Suite
from overread.testing import check_suite
from tests.support.plugins import blocks, counting_plugin, run_lines

PAGE = Path(__file__).with_name("extending-0.1.md").read_text(encoding="utf-8")
EVERY_HOOK = """
from overread.core.audit import Exposure, Finding
from overread.core.results import Analysis
from overread.core.suite import Assignment, Played, RunScores

CALLED = set()


def table(title):
    return {title: Analysis(title=title, columns=("a",), rows=((1,),))}


class CountOptions(Record):
    loud: bool = False
    network: bool = False


class CountSuite(CountSuite):
    options_type = CountOptions
    default_turns = 7
    submission_options = {"loud": True}
    portable_options = frozenset({"loud"})
    leading_metrics = ("exact",)

    @property
    def default_seconds(self):
        return 99.0

    def plan(self, items):
        return super().plan(items)[::-1]

    def connect(self, services):
        CALLED.add("connect")

    def prepare(self, hidden):
        CALLED.add(f"prepare {hidden[0].name}" if hidden else "prepare")

    def baseline(self):
        return partial(say, 3)

    def read_submission(self, path):
        return super().read_submission(path)[:1]

    def exposure(self, item):
        CALLED.add("exposure")
        return Exposure([item.case.image])

    def audit(self, items, files):
        return [Finding(check="mine", severity="info", count=1, message="Seen.", fix="None.")]

    def classes(self, item, score):
        CALLED.add("classes")
        return score.expected, score.answer

    def analyses(self, played, files, artefacts):
        return table("of one run")

    @classmethod
    def across(cls, runs):
        return table("of several runs")

    def notes(self, items):
        return [*super().notes(items), "A note."]

    def export(self, episode, item, files, artefacts):
        return {"count.txt": b"3"}
"""


def test_the_released_example_runs_and_passes_the_contract(cli, tmp_path):
    with counting_plugin(PAGE, tmp_path):
        run_lines(cli, *blocks(PAGE, "sh").splitlines())
        check_suite("bench")
    assert json.loads((tmp_path / "run/results.json").read_text())["metrics"]["exact"]["value"] == 0.4


def test_every_released_hook_is_still_a_member():
    rows = re.findall(r"^\| (`.*?) \|", PAGE.split("## The hooks")[1], re.M)
    hooks = set(re.findall(r"`(\w+)`", " ".join(rows)))
    assert len(hooks) == 35
    assert hooks <= {*dir(Suite), *(name for base in Suite.__mro__ for name in vars(base).get("__annotations__", ()))}


def test_the_released_hooks_still_take_effect(tmp_path):
    with counting_plugin(PAGE, tmp_path, EVERY_HOOK):
        overread.import_benchmark("counts", "spots.csv", out="bench")
        played = overread.run("bench", agent="baseline", out="run")
        assert played.metrics["exact"].value == 0.2
        assert "A note." in played.notes and "of one run" in played.analyses
        budget = json.loads(Path("run/run.json").read_text())["settings"]["budget"]
        assert (budget["max_turns"], budget["max_seconds"]) == (7, 99)
        Path("answers.csv").write_text("id,answer\na.png,2\nb.png,2\n")
        scored = overread.score("bench", "answers.csv", out="scored")
        assert (scored.metrics["exact"].value, scored.options) == (0.2, {"loud": True, "network": False})
        assert "mine" in [finding.check for finding in overread.audit("bench").findings]
        overread.run("bench", agent=lambda environment: environment.submit(5), out="five")
        assert "of several runs" in overread.report(["five", "scored"], out="report.html").read_text()
        assert (overread.export("run", out="evidence")[0] / "count.txt").read_text() == "3"
        assert overread.bundle("scored", out="scored.zip").left_out == ()
        overread.import_benchmark("counts", "spots.csv", out="restricted", restricted=True)
        with pytest.raises(overread.InputError, match="is restricted"):
            overread.run("restricted", agent="blind", out="online", options={"network": True})
        assert {"connect", "prepare bench", "exposure", "classes"} <= __import__("counting").CALLED
