import asyncio
import pickle
import tracemalloc

import pytest

import overread
from overread.core.disk import write_atomically
from overread.core.model import Pace
from overread.runner.folder import RunFolder
from overread.runner.results import ScoreCollector, score_run
from overread.runner.scoring import ORACLE, RUN, Batch, VerdictCache, run_batches, score_batch, score_control
from overread.suites.study.viewer.display import Display
from tests.support.benchmarks import score_answers, yes_no_benchmark
from tests.support.studies import one_study


def scored_run(tmp_path, count):
    score_answers(yes_no_benchmark(tmp_path, count), ["yes"] * count)
    folder = RunFolder(tmp_path / "run")
    return folder.plan(), folder


def test_batches_may_be_pickled_and_come_back_in_any_order(tmp_path):
    plan, folder = scored_run(tmp_path, 12)
    before = {name: (folder.root / name).read_bytes() for name in ("results.json", "scores.jsonl", "cases.csv")}

    async def backwards(batches, take):
        for batch in reversed(pickle.loads(pickle.dumps(list(batches)))):
            take(pickle.loads(pickle.dumps(score_batch(plan, folder, None, batch))))

    asyncio.run(score_run(plan, folder, folder.record(), Pace(), None, backwards))
    assert {name: (folder.root / name).read_bytes() for name in before} == before


def test_a_controls_rows_take_a_few_bytes_each(tmp_path):
    plan, folder = scored_run(tmp_path, 2)
    collector, batch = ScoreCollector(plan), Batch([(0, ORACLE), (1, ORACLE)])
    sent = pickle.dumps(score_batch(plan, folder, None, batch))
    tracemalloc.start()
    for _ in range(500):
        collector.take(pickle.loads(sent))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(map(len, collector.controls[0].values())) == 1000
    assert held < 1000 * 200  # A whole row takes over 2,000 bytes.


def test_controls_play_once_however_often_the_agent_does(tmp_path):
    overread.run(yes_no_benchmark(tmp_path, 3), agent="oracle", repeats=2, out=tmp_path / "run")
    entries = [entry for batch in run_batches(RunFolder(tmp_path / "run").plan()) for entry in batch.entries]
    assert [position for position, agent in entries if agent == RUN] == [0, 1, 2, 3, 4, 5]
    assert [position for position, agent in entries if agent == ORACLE] == [0, 1, 2]


def test_a_blind_policy_scores_the_same_without_drawing(tmp_path, monkeypatch):
    overread.run(one_study(tmp_path), agent="blind", out=tmp_path / "run")
    folder = RunFolder(tmp_path / "run")
    plan = folder.plan()

    def rows(played):
        return score_control(played, plan.episodes[0], plan.controls.blind[0], VerdictCache(folder, None), tmp_path)

    drawn = rows(plan)
    monkeypatch.delattr(Display, "grey")
    assert rows(plan.for_blind) == drawn
    assert drawn[0].score.values["grounded"] == 1
    assert rows(plan)[0].fault


def test_a_file_whose_lines_stop_coming_keeps_its_earlier_content(tmp_path):
    def lines():
        yield "new\n"
        raise KeyboardInterrupt

    write_atomically(tmp_path / "scores.jsonl", iter(["old", "\n"]))
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "scores.jsonl", lines())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"scores.jsonl": "old\n"}
