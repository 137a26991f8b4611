"""What arrives at a server through Inspect's real providers, and what the run records of it."""

import json
import zipfile

import inspect_ai
import pytest

import overread
from overread import Pace
from overread.agents.models import open_model
from overread.core.model import Message
from overread.core.records import Record
from overread.core.scene import Observation, Tool
from overread.runner.concurrency import run_to_end
from tests.support.benchmarks import episodes_of, number_of, yes_no_benchmark
from tests.support.server import KEY, Says

COMPATIBLE = ["openrouter/openai/gpt-4o", "vllm/qwen", "ollama/qwen", "openai-api/loopback/qwen", "together/qwen"]


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "OPENROUTER", "VLLM", "TOGETHER"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
    # Inspect's vllm provider writes this variable.
    monkeypatch.setenv("VLLM_BASE_URL", "")


class Scroll(Record):
    slices: int | None = None


def offer_tool(model):
    async def ask():
        async with open_model(model, Pace(retries=0)) as opened:
            await opened.reply([Message("user", "Go.")], [Tool("scroll", "Scroll.", Scroll, lambda _: Observation(""))])

    run_to_end(ask(), threads=1)


@pytest.mark.parametrize("name", [*COMPATIBLE, "openai/gpt-4o", "anthropic/claude-sonnet-4-5"])
def test_a_tool_with_an_optional_argument_is_not_strict(server, name):
    offer_tool(server.model(name=name))
    [tool] = server.requests[-1].body["tools"]
    assert not tool.get("function", tool).get("strict")


def test_a_user_may_still_ask_for_strict_tools(server):
    offer_tool(server.model(arguments={"strict_tools": True}))
    assert server.requests[-1].body["tools"][0]["function"]["strict"] is True


@pytest.mark.parametrize(
    ("name", "arguments", "sent"),
    [
        ("anthropic/claude-sonnet-4-5", {}, None),
        ("openai/gpt-5", {}, None),
        ("openai/gpt-5", {"responses_api": True}, None),
        ("openai/gpt-4o", {}, 0),
        *((name, {}, 0) for name in COMPATIBLE),
    ],
)
def test_the_recorded_temperature_is_that_of_the_request(tmp_path, server, caplog, name, arguments, sent):
    model = server.model(name=name, temperature=0, arguments=arguments)
    results = overread.run(yes_no_benchmark(tmp_path, 1), out=tmp_path / "run", model=model, pace=Pace(retries=0))
    assert server.requests[-1].body.get("temperature") == sent
    assert episodes_of(tmp_path / "run")[0]["steps"][0]["sent"]["temperature"] == sent
    assert (results.delivery.sent["temperature"], results.delivery.served) == (sent, {"scripted": 1})
    for told in (caplog.text, " ".join(results.notes)):
        assert ("--temperature 0.0 was not sent" in told) == (sent is None)


def test_a_reasoning_effort_that_the_provider_changes_is_recorded_as_sent(tmp_path, server):
    model = server.model(name="ollama/qwen", reasoning_effort="xhigh")
    results = overread.run(yes_no_benchmark(tmp_path, 1), out=tmp_path / "run", model=model, pace=Pace(retries=0))
    assert server.requests[0].body["reasoning"] == {"effort": "high"}
    assert "--reasoning-effort xhigh was not sent. The requests held high." in results.notes


def test_runs_that_differ_only_in_an_unsent_temperature_compare_as_alike_and_resume(tmp_path, server):
    bench, runs = yes_no_benchmark(tmp_path, 2), {tmp_path / "cold": 0.125, tmp_path / "warm": 0.875}
    for out, temperature in [*runs.items()] * 2:
        overread.run(bench, out=out, model=server.model(name="anthropic/claude-sonnet-4-5", temperature=temperature))
    assert len(server.requests) == 4
    assert "temperature" not in overread.compare(list(runs)).model_dump_json()
    page = overread.report(list(runs), out=tmp_path / "page.html").read_text()
    assert page.count("0.875") == page.count("--temperature 0.875 was not sent") == 1
    assert overread.replay(tmp_path / "cold").difference is None


def test_versions_are_counted_and_several_in_one_run_are_a_warning(tmp_path, server, caplog):
    bench, old, new = yes_no_benchmark(tmp_path, 3), "gpt-4o-2024-08-06", "gpt-4o-2024-11-20"
    server.script = lambda request: Says("yes", model=old)
    assert overread.run(bench, out=tmp_path / "one", model=server.model()).delivery.served == {old: 3}
    assert "versions of the model" not in caplog.text
    server.script = lambda request: Says("yes", model=new if number_of(request.text) else old)
    results = overread.run(bench, out=tmp_path / "two", model=server.model())
    assert results.delivery.served == {old: 1, new: 2}
    assert f"mix 2 versions of the model. By episodes: {old} in 1, {new} in 2" in caplog.text
    assert new in (tmp_path / "two/report.html").read_text()
    assert new in overread.compare([tmp_path / "one", tmp_path / "two"]).model_dump_json()


def test_a_bundle_does_not_name_the_folder_of_a_served_file(tmp_path, server):
    server.script = lambda request: Says("yes", model="/mnt/ward-7/smol.gguf")
    overread.run(yes_no_benchmark(tmp_path, 1), out=tmp_path / "run", model=server.model())
    overread.bundle(tmp_path / "run", out=tmp_path / "run.zip")
    with zipfile.ZipFile(tmp_path / "run.zip") as archive:
        text = b"".join(map(archive.read, archive.namelist()))
    assert b"smol.gguf" in text and b"ward-7" not in text


def test_an_inspect_task_records_the_same(tmp_path, server):
    task = overread.inspect_task(yes_no_benchmark(tmp_path, 1), out=tmp_path / "run")
    model = {"model": "anthropic/claude-sonnet-4-5", "model_base_url": server.url, "temperature": 0}
    inspect_ai.eval(task, **model, log_dir=str(tmp_path / "logs"), display="none")
    delivery = json.loads((tmp_path / "run/results.json").read_text())["delivery"]
    assert (delivery["served"], delivery["sent"]["temperature"]) == ({"scripted": 1}, None)
