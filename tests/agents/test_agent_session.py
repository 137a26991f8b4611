import threading
import time

from overread import Budget
from overread.agents.mcp_server import AgentSession
from overread.core.benchmark import Benchmark
from overread.core.records import Record
from overread.core.scene import Observation, TextAnswer, Tool
from overread.runner.episodes import EpisodeHost
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.suites.qa.scene import QuestionScene
from tests.support.benchmarks import episodes_of, yes_no_benchmark


def session_of(bench, **budget):
    (bench.parent / "run").mkdir()
    host = EpisodeHost(Plan(Benchmark(bench), {}), RunFolder(bench.parent / "run"), Budget(**budget))
    return AgentSession(host, lambda: None)


def give_tool(monkeypatch, run):
    monkeypatch.setattr(QuestionScene, "tools", [Tool("work", "Works.", Record, run)])


def test_each_step_is_on_disk_before_its_result_is_given(tmp_path, monkeypatch):
    give_tool(monkeypatch, lambda _: Observation("done", facts={"hidden": "fact"}))
    session = session_of(yes_no_benchmark(tmp_path, 1), max_turns=3)
    assert session.call("work", {}).error and not episodes_of(tmp_path / "run")
    session.call("next_case", {})
    assert episodes_of(tmp_path / "run")[0]["ending"] == "no_answer"
    assert "hidden" not in repr(session.call("work", {}))
    assert len(episodes_of(tmp_path / "run")[0]["steps"]) == 1
    assert "submit included: 2." in session.call("next_case", {}).texts[1]
    assert "last turn" in session.call("work", {}).texts[1]


def test_asking_again_does_not_restart_the_clock(tmp_path):
    session = session_of(yes_no_benchmark(tmp_path, 2), max_seconds=0.5)
    first = session.call("next_case", {})
    time.sleep(0.55)
    assert session.call("next_case", {}).texts[0] != first.texts[0]
    time.sleep(0.55)
    assert "its time is spent" in session.call("submit", {"answer": "yes"}).texts[0]
    assert [episode["ending"] for episode in episodes_of(tmp_path / "run")] == ["time_limit"] * 2


def test_faults_are_unscored_and_their_details_stay_on_the_server(tmp_path, monkeypatch):
    give_tool(monkeypatch, lambda _: (tmp_path / "malignant.nii").read_bytes())
    bench = yes_no_benchmark(tmp_path, 2)
    plan = Plan(Benchmark(bench), {})
    plan.public.path(plan.assignments[0].cases[0].images[0].file).unlink()
    session = session_of(bench)
    responses = [session.call(name, {}) for name in ("next_case", "work", "next_case")]
    assert [response.state for response in responses] == ["open", "done", "done"] and responses[1].error
    assert str(tmp_path) not in repr(responses) and "malignant" not in repr(responses)
    assert [episode["fault"]["reason"] for episode in episodes_of(tmp_path / "run")] == ["bad_file", "harness_error"]


def test_leaving_does_not_wait_for_a_slow_tool_and_its_failure_buys_nothing(tmp_path, monkeypatch):
    started, released = threading.Event(), threading.Event()
    give_tool(monkeypatch, lambda _: (started.set(), released.wait(30), 1 / 0))
    session = session_of(yes_no_benchmark(tmp_path, 2))
    session.call("next_case", {})
    calling = threading.Thread(target=session.call, args=("work", {}))
    calling.start()
    started.wait(30)
    session.leave()
    assert calling.is_alive()
    released.set()
    calling.join()
    assert not session.call("next_case", {}).frames
    assert [episode["ending"] for episode in episodes_of(tmp_path / "run")] == ["no_answer"]


def test_one_list_covers_tools_that_differ_between_cases(tmp_path, monkeypatch):
    def tools(scene):
        if "0" in scene._case.question:
            return [Tool("work", "Works.", Record, print), Tool("rare", "Rare.", TextAnswer, print)]
        return [Tool("work", "Works.", TextAnswer, print)]

    monkeypatch.setattr(QuestionScene, "tools", property(tools))
    session = session_of(yes_no_benchmark(tmp_path, 2))
    schemas = {tool.name: tool.input_schema for tool in session.tools}
    assert schemas["work"] == {"type": "object"} and schemas["rare"]["required"] == ["answer"]
    assert 'The tools of this case: {"work"' in session.call("next_case", {}).texts[1]
