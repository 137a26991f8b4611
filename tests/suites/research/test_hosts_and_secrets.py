import json
import zipfile
from pathlib import Path

import pytest

import overread
from overread import Budget, InputError
from overread.agents.command import command_driver
from overread.agents.models import open_model
from overread.core.benchmark import Benchmark
from overread.core.model import Pace
from overread.reports.stored import StoredRun
from overread.runner.concurrency import run_to_end
from overread.runner.episodes import play_episode
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from tests.support.research import PREAMBLE, as_call, vqa_cohort
from tests.support.server import Says, in_turn
from tests.support.sites import TOKEN, site, without_proxies

pytestmark = pytest.mark.usefixtures("bubblewrap")
CARELESS = """
import os, urllib.request as web
token = os.environ["HUB_PASS"]
print(token, web.urlopen(web.Request("http://{allowed}/weights", headers=dict(Authorization="Bearer " + token))).read())
pathlib.Path("plan/plan.md").write_text("Log in with " + token)
os.makedirs(token), pathlib.Path(token, "named").touch()
for case in cases:
    predict(case)
    path = pathlib.Path("agents_outputs", case.name, "answer.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | dict(model_name=token)))
web.urlopen("https://{other}/")
"""


def test_a_run_records_its_hosts_and_never_its_secret(tmp_path, monkeypatch):
    without_proxies(monkeypatch)
    monkeypatch.setenv("HUB_PASS", TOKEN)
    bench, run, shown = vqa_cohort(tmp_path, 3), tmp_path / "run", []

    def agent(environment):
        shown.append(environment.brief.text)
        shown.append(environment.call("execute_code", code=PREAMBLE + code).text)
        shown.append(environment.call("read_file", path="plan/plan.md").text)
        environment.submit(answer=f"I used {TOKEN}")

    with site() as allowed, site() as other:
        code = CARELESS.format(allowed=allowed.host, other=other.host)
        options = {"allow_host": allowed.host, "secret": "HUB_PASS"}
        results = overread.run(bench, out=run, agent=agent, options=options)
    assert results.metrics["task"].value == pytest.approx(2 / 3)
    assert allowed.host in shown[0] and "$HUB_PASS" in shown[0] and allowed.host in " ".join(results.notes)
    assert "[redacted] b'weights'" in shown[1] and shown[1].endswith(f"only these hosts: {allowed.host}.")
    assert shown[2] == "Log in with [redacted]"
    folder = RunFolder(run)
    facts = folder.episode(folder.plan().episodes[0]).calls[0].result.facts
    assert (facts["hosts_reached"], facts["hosts_refused"]) == ([allowed.host], [other.host])
    assert json.loads((run / "run.json").read_text())["settings"]["options"]["secrets"] == ["HUB_PASS"]

    monkeypatch.delenv("HUB_PASS")
    assert overread.replay(run).difference is None
    overread.bundle(run, out=tmp_path / "sent.zip")
    with zipfile.ZipFile(tmp_path / "sent.zip") as archive:
        archive.extractall(run / "unpacked")
    assert [path for path in run.rglob("*") if path.is_file() and b"Zq8+Lm" in path.read_bytes()] == []
    # The owner's copy of the run must not join the leaderboard of runs without a network.
    overread.score(bench, tmp_path / "sent.zip", out=tmp_path / "received")
    received = RunFolder(tmp_path / "received")
    assert list(StoredRun(received, received.plan()).dividing_options["allow_hosts"]) == [allowed.host]


def test_a_command_line_agent_reaches_its_model_and_a_host_and_passes_on_no_secret(tmp_path, monkeypatch, server):
    without_proxies(monkeypatch)
    monkeypatch.setenv("HUB_PASS", TOKEN)
    program = Path(__file__).parents[2] / "support" / "command_agent.py"

    async def play():
        async with open_model(server.model(), Pace()) as model:
            driver = command_driver(f"python -IS /mnt/{program.name}", model, server.model())
            return await play_episode(plan, plan.episodes[0], driver, Budget(), RunFolder(tmp_path))

    with site() as allowed:
        options = {"allow_host": allowed.host, "secret": "HUB_PASS", "mount": str(program)}
        plan = Plan(Benchmark(vqa_cohort(tmp_path, 3)), options)
        code = f'curl -sH "Authorization: Bearer $HUB_PASS" {allowed.host}/weights; yes "$HUB_PASS" | head -n 700'
        server.script = in_turn(Says(calls=as_call("execute_code", code=code)), "Done.")
        episode = run_to_end(play(), threads=2)
    assert [call.result.facts["hosts_reached"] for call in episode.calls if call.tool == "execute_code"] == [
        [allowed.host]
    ]
    sent = json.dumps(server.requests[-1].body)
    assert "weights[redacted]" in sent and "Value?9" not in sent + episode.model_dump_json()


def test_a_restricted_benchmark_or_an_unset_secret_is_refused_before_the_run(tmp_path):
    bench = vqa_cohort(tmp_path, 3)
    with (bench / "benchmark.yaml").open("a") as manifest:
        manifest.write("restricted: true\n")
    for options, said in ({"allow_host": "a.test"}, "may go to a.test"), ({"secret": "NOT_SET_ANYWHERE"}, "unset"):
        with pytest.raises(InputError, match=said):
            overread.run(bench, out=tmp_path / "run", agent="blind", options=options)
    assert not (tmp_path / "run").exists()
