"""Command-line agents, against the same work through the environment's own tools."""

import json
import shlex
from pathlib import Path

import pytest

import overread
from overread import Budget, InputError
from overread.agents.command import command_driver, command_name
from overread.agents.endpoints import Secrets, masked_command
from overread.agents.function import function_driver
from overread.agents.loop import model_driver
from overread.agents.models import open_model
from overread.core.benchmark import Benchmark
from overread.core.model import Pace
from overread.runner.concurrency import run_to_end
from overread.runner.episodes import play_episode
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import VerdictCache
from overread.sandbox.commands import shell_code
from tests.support.benchmarks import episodes_of, qa_benchmark
from tests.support.research import BATCH, PILOT, PLAN, PREAMBLE, as_call, scripted, vqa_cohort
from tests.support.server import Says, in_turn

pytestmark = pytest.mark.usefixtures("bubblewrap")

STAND_IN = Path(__file__).parents[1] / "support" / "command_agent.py"
AGENT = f"python -IS /mnt/{STAND_IN.name}"
WRITE_PLAN = f"open('plan/plan.md', 'w').write({PLAN!r})\n"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return vqa_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture
def play(bench, tmp_path):
    """Plays one episode, without the controls or a report. Gives it, and its stages and error codes."""
    plan, folder = Plan(Benchmark(bench), {"mounts": [str(STAND_IN)]}), RunFolder(tmp_path)

    def played(agent, model=None, **budget):
        async def work():
            if not model:
                driver = function_driver(agent) if callable(agent) else command_driver(agent)
                return await play_episode(plan, plan.episodes[0], driver, Budget(**budget), folder)
            async with open_model(model, Pace()) as opened:
                driver = command_driver(agent, opened, model) if agent else model_driver(opened, model)
                return await play_episode(plan, plan.episodes[0], driver, Budget(**budget), folder)

        episode = run_to_end(work(), threads=2)
        items, judge = plan.items_of(plan.episodes[0]), VerdictCache(folder, None)
        score = plan.suite.score(episode, items, plan.benchmark.files, judge, folder.artefacts)[0]
        codes = [check.name for check in score.episode_checks if check.name.startswith("E")]
        return episode, ([score.values[f"s{n}"] for n in range(1, 6)], codes)

    return played


def python(code):
    return shlex.join(["python", "-IS", "-c", code])


def asks_to(*steps):
    calls = [as_call("execute_code", language="bash", code=python(PREAMBLE + code)) for code in steps]
    calls.insert(0, as_call("write_file", path="plan/plan.md", content=PLAN))
    return in_turn(*(Says(calls=each) for each in calls), "Done.")


@pytest.mark.parametrize(
    ("steps", "codes"),
    [
        ((PILOT, BATCH), []),
        (("import no_such_module",), ["E2", "E5"]),
        ((PILOT, "predict(cases[1]); predict(cases[2]); 1 / 0"), ["E4", "E5"]),
        ((BATCH,), ["E3"]),
    ],
    ids=["good", "missing module", "crash", "no pilot"],
)
def test_the_same_work_has_the_same_stages_and_codes_by_both_routes(play, server, steps, codes):
    server.script = asks_to(*steps)
    by_tools, expected = play(None, server.model())
    # A shell that only starts the agent is no command of its own.
    hosted, found = play(f"timeout 600 sh -c '{AGENT}'" if codes else AGENT, server.model())
    assert found == expected and found[1] == codes
    assert (hosted.ending, hosted.turns, hosted.usage) == ("submitted", by_tools.turns, by_tools.usage)
    executions = [[(c.turn, c.arguments) for c in e.calls if c.tool == "execute_code"] for e in (hosted, by_tools)]
    assert executions[0] == executions[1]
    assert "Housekeeping, exit code 128" in hosted.left.text
    assert "call submit" in by_tools.brief.text and "call submit" not in hosted.brief.text


def test_work_in_the_agents_own_process_or_without_a_shell_is_recorded(play):
    expected = play(scripted(f"{PILOT}\n{BATCH}"))[1]
    assert play(python(f"{WRITE_PLAN}{PREAMBLE}{PILOT}\n{BATCH}"))[1] == expected
    expected = play(scripted(PILOT, "import no_such_module", BATCH))[1]
    calls = [["python", "-IS", "-c", PREAMBLE + code] for code in (PILOT, "import no_such_module", BATCH)]
    found = play(python(f"import subprocess\n{WRITE_PLAN}for call in {calls!r}: subprocess.run(call)"))[1]
    assert found == expected and found[1] == ["E2"]


def test_input_output_signals_and_exit_codes_pass_through_and_nested_shells_are_no_steps(play):
    agent = r"""
import os, signal, subprocess as s, sys
assert sys.stdin.read() == open(sys.argv[1]).read() == open(os.environ["OVERREAD_BRIEF"]).read() != ""
code = "cat; env -i /bin/sh -c 'echo wrong >&2'; yes | head -c 300000; exit 3"
done = s.run(["/bin/bash", "-c", code], input=b"\xff", capture_output=True)
assert (done.returncode, done.stdout, done.stderr) == (3, b"\xff" + b"y\n" * 150000, b"wrong\n"), done.stderr
assert s.run("kill -TERM $$", shell=True).returncode == -15
assert s.run("(sleep 0.1; echo late) &", shell=True, capture_output=True).stdout == b"late\n"
assert s.run("test -t 1", shell=True, stdout=os.openpty()[1]).returncode == 0
for number in (signal.SIGTERM, signal.SIGKILL):
    waiting = s.Popen("echo; exec sleep 60", shell=True, stdout=-1)
    waiting.stdout.readline()
    waiting.send_signal(number)
    assert waiting.wait() == -number
os.system("true")
"""
    episode, _ = play(f"exec {python(agent)} {{brief}}")
    assert episode.ending == "submitted", episode.fault
    assert sorted(call.result.facts["exit_code"] for call in episode.calls) == [0, 0, 0, 3, 137, 143, 143]
    assert episode.calls[0].result.text.endswith("y\n\nstderr:\nwrong\n")


def test_overlapping_commands_keep_the_order_of_reads_and_writes(play):
    first = python(f"{PREAMBLE}predict(cases[0]); print(flush=True); input()\n{BATCH}")
    agent = f"""
import subprocess as s
{WRITE_PLAN}
slow = s.Popen({first!r}, shell=True, stdin=-1, stdout=-1)
slow.stdout.readline()
s.run("cat agents_outputs/*/answer.json", shell=True)
slow.communicate(b"\\n")
"""
    episode, (stages, codes) = play(python(agent))
    assert [call.tool for call in episode.calls] == ["write_file", "execute_code", "execute_code"]
    assert (stages[2:], codes) == ([1, 1, 1], [])


def test_a_budget_kills_the_program_and_its_outputs_are_scored(play, server):
    server.script = asks_to(BATCH, "pass")
    episode, (stages, _) = play(f"{AGENT}; sleep 600", server.model(), max_tokens=250)
    assert (episode.ending, stages[3:]) == ("token_limit", [1, 1])
    agent = f"import os\nos.system('true'); os.system({python(PREAMBLE + BATCH)!r})"
    episode, (stages, _) = play(python(agent), max_turns=1)
    assert (episode.ending, stages[3:]) == ("turn_limit", [0, 0])
    assert play("sleep 600", max_seconds=0.2)[0].ending == "time_limit"


def test_only_a_program_that_did_something_can_fail_by_its_own_fault(play, server):
    for command, model, said in [
        ("no-such-agent", None, "no-such-agent: command not found"),
        (python("open('agent.log', 'w'); import no_such_module"), server.model(), "No module named"),
        ("echo usage", server.model(), "before it asked the model"),
    ]:
        fault = play(command, model)[0].fault
        assert fault.reason == "agent_not_started" and said in fault.detail
    episode, (stages, codes) = play(python(f"{PREAMBLE}{BATCH}\n1 / 0"))
    assert (episode.ending, stages[3:], codes) == ("agent_error", [1, 1], ["E3", "E4"])
    assert "ZeroDivisionError" in episode.detail


def test_a_run_names_its_command_without_keys_and_resumes_only_with_the_same(bench, tmp_path, cli):
    command = f"MY_TOKEN=abc123def456 {python(PREAMBLE + BATCH)}"
    failed = cli("run", bench, "--agent-command", "no-such-agent", "--out", tmp_path)
    assert failed.exit_code == 1 and "--mount" in failed.output
    results = overread.run(bench, agent_command=command, out=tmp_path, repeats=2)
    assert results.agent.startswith("command python ... #") and results.metrics["s4"].value == 1
    assert "MY_TOKEN=[redacted] python" in json.loads((tmp_path / "run.json").read_text())["settings"]["agent_command"]
    assert not any(b"abc123def456" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert len(episodes_of(tmp_path)) == 2 and overread.replay(tmp_path).difference is None
    with pytest.raises(InputError, match="other settings"):
        overread.run(bench, agent_command=f"{command} --fast", out=tmp_path, repeats=2)


def test_what_cannot_work_is_refused(bench, tmp_path):
    for benchmark, arguments, message in [
        (qa_benchmark(tmp_path, [{"answer": "yes"}]), {}, 'the suite "qa" cannot host --agent-command'),
        (bench, {"options": {"sandbox": "none"}}, "cannot be observed"),
        (bench, {"agent": "blind"}, "either --agent or --agent-command"),
        (bench, {"model": overread.ModelSettings(name="m", protocol="react")}, "--protocol does not apply"),
        (bench, {"agent_command": " "}, "is empty"),
    ]:
        with pytest.raises(InputError, match=message):
            overread.run(benchmark, out=tmp_path / "run", **{"agent_command": "true", **arguments})


def test_a_call_of_a_shell_gives_its_code_unless_the_shell_stays_open():
    assert shell_code(["/bin/bash", "--norc", "-eo", "pipefail", "-lc", "ls | wc"], shell=True) == "ls | wc"
    assert shell_code(["/bin/sh", "my script.sh", "-c"], shell=True) == "sh 'my script.sh' -c"
    assert shell_code(["/x/python", "-c", "pass"], shell=False) == "python -c pass"
    assert shell_code(["/bin/bash", "--rcfile", "rc", "-i"], shell=True) is None


def test_names_and_masks():
    assert command_name("oracle", None) == "command oracle"
    long = 'A="b c" \\\n env /mnt/codex/bin/codex exec --skip-git-repo-check -'
    assert command_name(long, overread.ModelSettings(name="m")).startswith("m in codex ... #")
    assert "minisweagent ..." in command_name(f"/mnt/mini/bin/python -I -m minisweagent {'-v ' * 9}", None)
    kept = "codex -c env_key=OPENAI_API_KEY --api-key $OPENAI_API_KEY --max-token 12345678"
    masked = masked_command(f"{kept} --token 'tok-12345' -c a.key=sk-123456 http://me:pass-1234@host", Secrets())
    assert masked == f"{kept} --token '[redacted]' -c a.key=[redacted] http://me:[redacted]@host"
