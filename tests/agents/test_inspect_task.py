import asyncio
import json

import inspect_ai
import pytest
from inspect_ai.agent import react
from inspect_ai.log._samples import sample_active
from inspect_ai.solver import generate, solver

import overread
from tests.support.benchmarks import episodes_of, number_of, yes_no_benchmark
from tests.support.server import MODEL, Fails, Says
from tests.support.studies import IN_LARGE, at, one_study

ANSWER = json.dumps({"answer": "tumour", "evidence": at(IN_LARGE)})
JUMP = ("jump", json.dumps({"point_ras_mm": IN_LARGE}))


@pytest.fixture
def evaluate(server, tmp_path, monkeypatch):
    for variable in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))

    def evaluated(task, **settings):
        [log] = inspect_ai.eval(
            task,
            model=MODEL,
            model_base_url=server.url,
            model_args={"strict_tools": False},
            log_dir=str(tmp_path / "logs"),
            display="none",
            ctl_server=False,
            max_retries=0,
            **settings,
        )
        return log

    return evaluated


def script(server, *turns):
    server.script = lambda request: turns[min(request.turn, len(turns)) - 1]


def means_of(log):
    return {score.name: score.metrics["mean"].value for score in log.results.scores}


def results_of(folder):
    assert overread.replay(folder / "run").difference is None
    return overread.Results.model_validate_json((folder / "run/results.json").read_text())


@pytest.mark.parametrize(
    ("turns", "grounded"),
    [
        ([Says(calls=[JUMP, ("zoom", '{"factor": 2}')]), Says(calls=[("submit", ANSWER)])], 1),
        ([Says(calls=[JUMP]), ANSWER], 1),
        ([Says(calls=[JUMP, ("submit", ANSWER)])], 0),
        ([Says(calls=[JUMP])], 0),
    ],
)
def test_the_episode_is_the_one_that_our_own_loop_records(tmp_path, server, evaluate, turns, grounded):
    bench = one_study(tmp_path)
    script(server, *turns)
    log = evaluate(overread.inspect_task(bench, out=tmp_path / "run", max_turns=3))
    theirs = list(server.requests)
    overread.run(bench, model=server.model(), out=tmp_path / "ours", budget=overread.Budget(max_turns=3))
    [inspected], [ours] = episodes_of(tmp_path / "run"), episodes_of(tmp_path / "ours")
    assert inspected | {"seconds": 0} == ours | {"seconds": 0}
    assert [(r.text, r.images) for r in theirs] == [(r.text, r.images) for r in server.requests[len(theirs) :]]
    [sample] = log.samples
    assert sample.scores["overread"].value["grounded"] == results_of(tmp_path).metrics["grounded"].value == grounded
    assert (sample.target, sample.metadata) == ("", {})


def test_calls_that_inspect_refuses_are_recorded_and_take_their_turn(tmp_path, server, evaluate):
    script(server, Says(calls=[("nothing", "{}"), ("jump", "{}")]), Says(calls=[("list_series", "{oops")]), ANSWER)
    evaluate(overread.inspect_task(one_study(tmp_path), out=tmp_path / "run"))
    [episode] = episodes_of(tmp_path / "run")
    assert [(step["turn"], step["tool"]) for step in episode["steps"] if step.get("error")] == [
        (1, "nothing"),
        (1, "jump"),
        (2, "list_series"),
    ]
    assert episode["turns"] == 3 and results_of(tmp_path).metrics["strict"].value == 1


SUBMIT = ("submit", json.dumps({"answer": ANSWER}))


@pytest.mark.parametrize(
    ("turns", "strict", "grounded", "ending"),
    [
        ([Says(calls=[JUMP]), "Thinking.", Says("Done.", calls=[SUBMIT])], 1, 1, "submitted"),
        ([Says(calls=[JUMP, SUBMIT])], 1, 0, "submitted"),
        ([Says(calls=[JUMP])], 0, 0, "turn_limit"),
        ([ANSWER], 0, 0, "turn_limit"),
    ],
)
def test_react_plays_within_the_budget(tmp_path, server, evaluate, turns, strict, grounded, ending):
    script(server, *turns)
    evaluate(overread.inspect_task(one_study(tmp_path), out=tmp_path / "run", agent=react, max_turns=3))
    results = results_of(tmp_path)
    assert (results.metrics["strict"].value, results.metrics["grounded"].value) == (strict, grounded)
    assert episodes_of(tmp_path / "run")[0]["ending"] == ending and results.agent.endswith("(react)")


def test_a_servers_failure_is_unscored_and_only_that_case_is_played_again(tmp_path, server, evaluate):
    bench = yes_no_benchmark(tmp_path, 4)
    said = ["yes", "yes", Fails(500), Says(finish="content_filter")]
    server.script = lambda request: said[number_of(request.text)]
    log = evaluate(overread.inspect_task(bench, out=tmp_path / "run"))
    results = results_of(tmp_path)
    assert means_of(log)["accuracy"] == pytest.approx(1 / 3) == results.metrics["accuracy"].value
    assert (results.unscored, results.failures) == ({"server_error": 1}, {"refusal": 1})
    said[2], asked = "yes", len(server.requests)
    arguments = {"benchmark": str(bench), "out": str(tmp_path / "run")}
    log = evaluate("overread/benchmark", task_args=arguments)
    shown = means_of(log)
    assert shown["accuracy"] == results_of(tmp_path).metrics["accuracy"].value == 0.5 and "macro_f1" not in shown
    assert len(server.requests) == asked + 1
    for settings, refusal in [({"temperature": 0.5}, "temperature was not set"), ({"epochs": 2}, "repeats")]:
        assert refusal in evaluate("overread/benchmark", task_args=arguments, **settings).error.traceback


@solver
def own():
    async def solve(state, generate):
        number = number_of(state.user_prompt.text)
        state = await generate(state)
        if number == 1:
            raise ValueError("a bug in the solver")
        if number == 2:
            await generate(state)
        state.output.completion = "yes"
        return state

    return solve


def test_a_solvers_own_answer_counts_and_its_crash_or_spent_limit_scores_zero(tmp_path, server, evaluate):
    script(server, "no")
    task = overread.inspect_task(yes_no_benchmark(tmp_path, 3), out=tmp_path / "run")
    log = evaluate(task, solver=own(), token_limit=200)
    results = results_of(tmp_path)
    assert results.failures == {"agent_error": 1, "token_limit": 1}
    assert results.metrics["accuracy"].value == pytest.approx(1 / 3) == means_of(log)["accuracy"]


def test_a_sample_that_a_person_stops_is_not_the_agents_failure(tmp_path, evaluate):
    @solver
    def stopped():
        async def solve(state, generate):
            sample_active().interrupt("score")  # What the button in Inspect's display calls.
            await asyncio.sleep(60)

        return solve

    evaluate(overread.inspect_task(yes_no_benchmark(tmp_path, 1), out=tmp_path / "run"), solver=stopped())
    assert episodes_of(tmp_path / "run")[0]["fault"]["reason"] == "interrupted"


def test_a_cancelled_evaluation_leaves_its_cases_to_be_played(tmp_path, server, evaluate):
    bench = yes_no_benchmark(tmp_path, 1)

    @solver
    def waiting(started):
        async def solve(state, generate):
            started.set()
            await asyncio.sleep(60)

        return solve

    async def cancel():
        task, started = overread.inspect_task(bench, out=tmp_path / "run"), asyncio.Event()
        settings = {"model": MODEL, "model_base_url": server.url, "log_dir": str(tmp_path / "logs")}
        work = inspect_ai.eval_async(inspect_ai.task_with(task, solver=waiting(started)), ctl_server=False, **settings)
        evaluating = asyncio.ensure_future(work)
        await started.wait()
        evaluating.cancel()
        await asyncio.wait([evaluating])

    asyncio.run(cancel())
    assert episodes_of(tmp_path / "run")[0]["fault"]["reason"] == "interrupted"
    evaluate(overread.inspect_task(bench, out=tmp_path / "run"), solver=generate())
    assert results_of(tmp_path).metrics["accuracy"].value == 1


def test_only_replies_that_end_normally_count(tmp_path, server, evaluate):
    said = [Says("yes", "eos_token"), Says("no", "abort"), Fails(400, "The prompt is too long."), Fails(413)]
    server.script = lambda request: said[number_of(request.text)]
    evaluate(overread.inspect_task(yes_no_benchmark(tmp_path, 4), out=tmp_path / "run"))
    results = results_of(tmp_path)
    assert results.unscored == {"unfinished_reply": 1, "context_too_small": 1, "request_too_large": 1}
    assert results.metrics["accuracy"].value == 1


@pytest.mark.parametrize(
    ("third", "failures", "unscored"),
    [
        (Fails(400, code="context_length_exceeded"), {"context_limit": 1}, {}),
        (Says(ANSWER, tokens=(2000, 10)), {}, {"history_cut": 1}),
    ],
)
def test_a_full_context_is_the_agents_unless_the_server_hides_it(tmp_path, server, evaluate, third, failures, unscored):
    script(server, Says(calls=[JUMP], tokens=(2000, 10)), Says(calls=[JUMP], tokens=(3000, 10)), third)
    evaluate(overread.inspect_task(one_study(tmp_path), out=tmp_path / "run"))
    assert (results_of(tmp_path).failures, results_of(tmp_path).unscored) == (failures, unscored)


@pytest.mark.parametrize(("tool_tokens", "unscored"), [(0, {"tools_dropped": 1}), (900, {})])
def test_a_template_that_drops_the_tools_leaves_the_case_unscored(tmp_path, server, evaluate, tool_tokens, unscored):
    def counting(request):
        images = 500 * len(request.images)
        return Says(ANSWER, tokens=(len(request.text.split()) + images + tool_tokens * ("tools" in request.body), 10))

    server.script = counting
    evaluate(overread.inspect_task(one_study(tmp_path), out=tmp_path / "run"), system_message="Be brief. " * 50)
    assert results_of(tmp_path).unscored == unscored and episodes_of(tmp_path / "run")[0]["turns"] == 1
