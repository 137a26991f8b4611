"""Stopping a run that a setting or an account breaks, and resuming it once that is corrected."""

import time

import pytest

import overread
from overread import InputError, Pace
from overread.runner.episodes import GIVE_UP_ALIKE_AFTER
from tests.support.benchmarks import number_of, qa_benchmark, write_image, yes_no_benchmark
from tests.support.server import MODEL, Fails, Says

OVERFLOW = Fails(400, "This model's maximum context length is 4096 tokens.")


def test_a_run_whose_cases_all_fail_alike_stops_with_the_cure_and_resumes(tmp_path, server, cli, caplog):
    server.script = lambda request: OVERFLOW if request.body["max_tokens"] > 4096 else "yes"
    run = ["run", yes_no_benchmark(tmp_path, 10), "--model", MODEL, "--base-url", server.url, "--out", tmp_path / "run"]
    stopped = cli(*run, "--concurrency", 1, "--max-output-tokens", 8000)
    assert (stopped.exit_code, len(server.requests)) == (1, GIVE_UP_ALIKE_AFTER)
    assert "Lower --max-output-tokens" in stopped.output + caplog.text
    assert cli(*run, "--max-output-tokens", 500).exit_code == 0


def test_quick_failures_do_not_stop_a_run_whose_answers_are_slow(tmp_path, server):
    def script(request):
        if request is not server.requests[0]:
            return Fails(413)
        while len(server.requests) <= GIVE_UP_ALIKE_AFTER:
            time.sleep(0.01)
        time.sleep(0.3)
        return "yes"

    server.script = script
    bench = yes_no_benchmark(tmp_path, 12)
    results = overread.run(bench, out=tmp_path / "run", model=server.model(), pace=Pace(concurrency=2))
    assert results.unscored == {"request_too_large": 11}


def test_an_empty_balance_stops_the_run_at_once_and_keeps_its_work(tmp_path, server):
    server.script = lambda request: "yes" if len(server.requests) < 3 else Fails(402)
    bench = yes_no_benchmark(tmp_path)
    results = overread.run(bench, out=tmp_path / "run", model=server.model(), pace=Pace(concurrency=1))
    assert (results.episodes.finished, results.unscored) == (2, {"no_credit": 1, "not_run": 3})


def test_any_setting_may_change_until_an_episode_finishes_and_the_bill_is_kept(tmp_path, server):
    bench = yes_no_benchmark(tmp_path, 2)
    server.script = lambda request: Says("Yes", "abort")
    results = overread.run(bench, out=tmp_path / "run", model=server.model())
    assert (results.unscored, results.complete) == ({"unfinished_reply": 2}, False)
    server.script = lambda request: "yes"
    results = overread.run(bench, out=tmp_path / "run", model=server.model(protocol="react"))
    assert (results.complete, results.usage.input_tokens) == (True, 400)


def test_the_output_limit_may_fall_as_far_as_the_finished_replies(tmp_path, server):
    def run(limit):
        return overread.run(bench, out=tmp_path / "run", model=server.model(max_output_tokens=limit))

    bench = yes_no_benchmark(tmp_path, 3)
    server.script = lambda request: OVERFLOW if request.body["max_tokens"] > 99 and number_of(request.text) else "yes"
    assert run(4000).episodes.finished == 1
    with pytest.raises(InputError, match="max_output_tokens was 4000, now 5"):
        run(5)
    assert run(50).complete and len(server.requests) == 5
    with pytest.raises(InputError, match="max_output_tokens was 50, now 60"):
        run(60)


def test_the_image_size_may_fall_as_far_as_the_finished_frames(tmp_path, server):
    def run(size):
        return overread.run(bench, out=tmp_path / "run", model=server.model(), options={"image_size": size})

    write_image(tmp_path / "large.png", size=(400, 400))
    bench = qa_benchmark(tmp_path, [{"answer": "yes"}, {"answer": "yes", "image": "large.png"}])
    server.script = lambda request: Fails(413) if len(request.images[0]) > 50_000 else "yes"
    assert run(512).unscored == {"request_too_large": 1}
    with pytest.raises(InputError, match="image_size was 512, now 32"):
        run(32)
    assert run(100).complete and len(server.requests) == 3
    assert overread.replay(tmp_path / "run").difference is None
