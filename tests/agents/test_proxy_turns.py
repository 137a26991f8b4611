"""The proxy's budgets, its transcript, and whose fault a failed request is."""

import asyncio
import threading
from pathlib import Path

import pytest

from overread.core.environment import Budget
from overread.core.panel import Panel
from overread.errors import InputError
from overread.reports.steps import episode_steps
from overread.runner.bundle.packing import _PathMasker
from tests.support.proxy import proxied
from tests.support.server import KEY, Fails, Says

TOO_LONG = Fails(400, "This model's maximum context length is 4096 tokens.", "context_length_exceeded")


def chat(*texts, **more):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)], **more}


def play(settings, bodies, budget=None, path="/chat/completions", **options):
    async def main():
        async with proxied(settings, budget, **options) as client:
            return client, [await client.post(path, body) for body in bodies]

    return asyncio.run(main())


def outcome(client):
    episode = client.episode()
    return episode.fault.reason if episode.fault else episode.ending


def codes(answers):
    return [answer.json().get("error", {}).get("code") for answer in answers]


@pytest.mark.parametrize(
    ("budget", "ending", "sent", "answered"),
    [
        (Budget(max_turns=2), "turn_limit", 2, 2),
        (Budget(max_tokens=250), "token_limit", 3, 2),
        (Budget(max_cost=150e-6), "cost_limit", 2, 1),
    ],
)
def test_requests_made_at_once_pass_a_limit_by_one_reply_at_most(server, budget, ending, sent, answered):
    async def main():
        async with proxied(server.model(price=(1, 1)), budget) as client:
            return client, await asyncio.gather(*(client.post("/chat/completions", chat(f"{n}")) for n in range(9)))

    client, answers = asyncio.run(main())
    assert (outcome(client), len(server.requests), client.ledger.total.tokens) == (ending, sent, sent * 110)
    assert [step.turn for step in client.referee.steps] == list(range(1, sent + 1))
    assert codes(answers).count("episode_over") == 9 - answered and client.proxy.ended.is_set()
    assert all(answer.headers["x-should-retry"] == "false" for answer in answers)


def test_the_time_limit_ends_an_agent_that_asks_nothing(server):
    async def main():
        async with proxied(server.model(), Budget(max_seconds=0.01)) as client:
            await client.proxy.ended.wait()
        return client

    assert outcome(asyncio.run(main())) == "time_limit"


def test_a_request_whose_client_has_gone_is_paid_for(server):
    arrived, release = threading.Event(), threading.Event()
    server.script = lambda request: (arrived.set(), release.wait(), "Late.")[-1]

    async def main():
        async with proxied(server.model()) as client:
            asking = asyncio.create_task(client.post("/chat/completions", chat("a")))
            await asyncio.to_thread(arrived.wait)
            asking.cancel()
            asyncio.get_running_loop().call_later(0.05, release.set)
        return client

    client = asyncio.run(main())
    assert (client.ledger.total.tokens, client.episode().replies[0].text) == (110, "Late.")


def test_the_driver_is_called_before_each_turn_and_with_each_reply(server):
    seen = []

    async def before_turn():
        seen.append(len(server.requests))

    play(
        server.model(),
        [chat("a"), {}, chat("b")],
        before_turn=before_turn,
        on_reply=lambda said: seen.append(said.text),
    )
    assert seen == [0, "yes", 1, "yes"]


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        (Fails(500, f"bad {KEY}"), "server_error"),
        (Fails(429, KEY), "rate_limit"),
        (Fails(401, KEY), "request_rejected"),
        (Fails(402, KEY), "no_credit"),
        (Says("Half", finish="abort"), "unfinished_reply"),
        (Says('<tool_call>{"name": "bash", "arguments": {}}'), "unparsed_tool_call"),
        (Says("No.", finish="content_filter"), "refusal"),
    ],
)
def test_a_servers_failure_or_a_refusal_ends_the_episode(server, said, reason):
    server.script = lambda request: Says(calls=[("bash", "{}")]) if request.text == "a" else said
    tools = [{"type": "function", "function": {"name": "bash"}}]
    client, answers = play(server.model(), [chat(text, tools=tools) for text in "abc"])
    assert (outcome(client), codes(answers)) == (reason, [None, "episode_over", "episode_over"])
    assert client.ledger.total.tokens == (220 if isinstance(said, Says) else 110)
    assert KEY not in "".join(answer.text for answer in answers) + client.episode().model_dump_json()


def test_a_wrong_key_stops_the_run(server):
    server.script = lambda request: Fails(401)
    with pytest.raises(InputError, match="refuses the key"):
        play(server.model(), [chat("a")])


def test_no_word_of_a_servers_error_reaches_the_agent_nor_a_key_in_a_reply(server):
    server.script = lambda request: Fails(400, f"you sent {KEY[::-1]}") if request.text == "a" else f"It is {KEY}."
    client, (error, reply) = play(server.model(), [chat("a"), chat("b")])
    assert KEY[::-1] not in error.text and "It is [redacted]." in reply.text
    assert not client.referee.over


def test_a_secret_that_the_agent_prints_reaches_neither_the_provider_nor_the_record(server):
    client, _ = play(server.model(), [chat('It is "sésame".')], mask=lambda text: text.replace('"sésame"', "[secret]"))
    assert server.requests[0].text == client.episode().replies[0].transcript[0].text == "It is [secret]."


GOOD, BAD = chat("a"), chat("a", "yes", "bad")


@pytest.mark.parametrize(
    ("rejects", "failure", "bodies", "ending"),
    [
        (lambda request, n: "bad" in request.text, Fails(400), [GOOD, BAD], "no_answer"),
        (lambda request, n: "bad" in request.text, Fails(400), [BAD, GOOD], "no_answer"),
        (lambda request, n: "bad" in request.text, Fails(400), [GOOD, *[BAD] * 4], "turn_limit"),
        (lambda request, n: True, Fails(400), [GOOD], "request_rejected"),
        (lambda request, n: True, Fails(400), [GOOD] * 5, "request_rejected"),
        (lambda request, n: n == 2, Fails(400), [GOOD, BAD], "request_rejected"),
        (lambda request, n: request.turn > 1, Fails(400), [GOOD, BAD], "request_rejected"),
        (lambda request, n: n > 1, TOO_LONG, [GOOD, BAD], "context_limit"),
        (lambda request, n: n == 2, TOO_LONG, [GOOD, BAD, chat("summary")], "no_answer"),
        (lambda request, n: True, TOO_LONG, [GOOD], "context_too_small"),
        (lambda request, n: False, None, [GOOD, chat("a", n=2)], "unsupported_request"),
        (lambda request, n: False, None, [{"messages": 1}], "no_answer"),
    ],
)
def test_a_rejection_is_the_agents_only_on_evidence(server, rejects, failure, bodies, ending):
    answered = []
    server.script = lambda request: failure if rejects(request, len(server.requests)) else answered.append(1) or "yes"
    client, answers = play(server.model(), bodies, Budget(max_turns=4))
    assert (outcome(client), client.ledger.total.tokens) == (ending, 110 * len(answered))
    assert ("context_length_exceeded" in codes(answers)) == (failure is TOO_LONG)
    assert len(client.referee.steps) == client.referee.turns


def test_an_overflow_in_a_stream_of_responses_is_a_failed_response(server):
    server.script = lambda request: TOO_LONG

    async def main():
        async with proxied(server.model()) as client:
            return [event async for event in await client.openai.responses.create(model="x", input="a", stream=True)]

    last = asyncio.run(main())[-1]
    assert (last.type, last.response.error.code) == ("response.failed", "context_length_exceeded")


@pytest.mark.parametrize(("history", "ending"), [(("word " * 900, "yes"), "history_cut"), ((), "no_answer")])
def test_a_server_that_cuts_the_history_is_told_from_an_agent_that_compacts_it(server, history, ending):
    server.script = lambda request: Says("yes", tokens=(1000 if len(server.requests) == 1 else 300, 1))
    client, _ = play(server.model(), [chat("word " * 900), chat(*history, "Go on.")])
    assert outcome(client) == ending


def test_each_message_is_recorded_once_shown_in_the_report_and_masked_in_a_bundle(server):
    server.script = lambda request: Fails(400, server.url) if "bad" in request.text else "yes"
    task, again = "Read /data/lab/scans.", ("yes", "Go on.")
    bodies = [chat(task), chat(task, *again), chat(task, *again, *again), BAD, chat(task, "A summary.", "Finish.")]
    episode = play(server.model(), bodies)[0].episode()
    assert server.url in episode.replies[3].transcript[0].text
    shared = _PathMasker([Path("/data/lab")]).episode(episode)
    first, *rest = ([(entry.kind, entry.text) for entry in reply.transcript] for reply in shared.replies)
    assert len(first) == 1 and "/data/lab" not in first[0][1]
    assert rest == [
        *[[("user", "Go on.")]] * 2,
        [("error", "request_rejected")],
        [("assistant", "A summary."), ("user", "Finish.")],
    ]
    steps = episode_steps(episode, Panel(question=""), None)
    assert steps[:2] == [
        {"action": "Turn 1: the agent sends text as the user", "said": "", "result": task},
        {"action": "Turn 1: the model replies", "said": "yes", "result": ""},
    ]
