"""Servers that drop tools, cut conversations or overflow, and healthy ones whose counts look alike."""

import asyncio
import json

import pytest
from PIL import Image

from overread import Budget, InputError, Pace
from overread.agents.loop import model_driver
from overread.agents.models import open_model, probe
from overread.core.environment import Referee
from overread.core.frame import Frame
from overread.core.records import Record
from overread.core.scene import Observation, Scene, Tool
from tests.support.server import Fails, Says

IMAGE_TOKENS = 500


class Looking(Scene):
    """The brief has 300 words, and each result 200."""

    def __init__(self, frames):
        shown = (Frame(Image.new("L", (8, 8))),) * frames
        self.tools = [Tool("look", "Look at the study.", Record, lambda _: Observation("seen " * 200, shown))]

    def brief(self):
        return Observation("question " * 300)


def sizes(request):
    """The tokens of each message: one a word, and five around it."""
    texts = [json.dumps(message.get("content") or "") for message in request.messages]
    return [5 + len(text.replace("\\n", " ").split()) + IMAGE_TOKENS * text.count("data:image") for text in texts]


def whole(request):
    return sum(sizes(request)) + 150 * ("tools" in request.body)


def without_oldest(request, context=2048):
    kept = sizes(request)
    while sum(kept) + 150 > context:
        kept.pop(0)
    return sum(kept) + 150


def looks(count, turns, written=10, **extra):
    """A model that looks `turns` times and then answers, on a server that counts input with `count`."""

    def script(request):
        calls = [("look", "{}")] if request.turn <= turns and "tools" in request.body else []
        return Says("" if calls else "yes", calls=calls, tokens=(count(request), written), extra=extra)

    return script


def play(server, script, *, episodes=1, frames=0, **settings):
    server.script = script

    async def work():
        async with open_model(server.model(**settings), Pace(retries=0)) as model:
            drive = model_driver(model, server.model(**settings))
            referees = [Referee(Looking(frames), Budget(max_turns=30)) for _ in range(episodes)]
            await asyncio.gather(*(drive(referee, "case") for referee in referees))
        return referees[-1].episode("case", 0)

    episode = asyncio.run(work())
    return episode.fault.reason if episode.fault else episode.ending


def test_a_template_that_drops_the_tools_is_refused(server):
    with pytest.raises(InputError, match="--protocol react"):
        play(server, looks(lambda request: sum(sizes(request)), 0))
    assert play(server, looks(lambda request: sum(sizes(request)), 0), protocol="react") == "submitted"

    async def checked():
        async with open_model(server.model(), Pace()) as model:
            return (await probe(model))[-1].message

    assert "--protocol react" in asyncio.run(checked())


@pytest.mark.parametrize(
    ("count", "turns", "requests"),
    [(whole, 1, 6), (whole, 0, 4), (lambda _: 0, 0, 3), (lambda _: 100, 0, 3), (lambda _: 1000, 0, 4)],
)
def test_other_servers_get_at_most_one_more_request_in_a_run(server, count, turns, requests):
    assert (play(server, looks(count, turns), episodes=3), len(server.requests)) == ("submitted", requests)


def test_a_gateway_that_counts_only_messages_is_cleared_by_a_call(server):
    def script(request):
        return looks(lambda _: sum(sizes(request)), "Call the first" in request.text)(request)

    assert play(server, script) == "submitted"


@pytest.mark.parametrize(
    ("count", "settings"),
    [
        (without_oldest, {}),
        (without_oldest, {"frames": 1}),
        (without_oldest, {"frames": 1, "keep_images": 2}),
        (lambda request: min(whole(request), 2048), {}),
        (lambda request: 2048 if "question" in request.text else 20, {}),
    ],
)
def test_a_conversation_that_the_server_cuts_is_unscored(server, count, settings):
    assert play(server, looks(count, 12), **settings) == "history_cut"


def test_a_first_request_that_the_server_cuts_is_unscored(server):
    script = looks(lambda request: min(whole(request), 2048), 0)
    assert play(server, script, system_prompt="rule " * 3000) == "history_cut"


def only_uncached(request):
    is_cached = request.turn > 1 and request.text.startswith("question")
    return sum(sizes(request)[-2:]) if is_cached else whole(request)


def reasoning_dropped_at_turn_5(request):
    return whole(request) + 900 * (request.turn - 1) * (request.turn < 5)


@pytest.mark.parametrize(
    ("script", "settings", "probes"),
    [
        (looks(whole, 8), {"frames": 2, "keep_images": 2}, 0),
        (looks(whole, 8), {"frames": 3, "keep_images": 1}, 0),
        (looks(reasoning_dropped_at_turn_5, 8, 910, reasoning_content="Hm."), {}, 0),
        (looks(lambda _: 0, 8), {}, 0),
        (looks(lambda _: 1000, 8), {}, 0),
        (looks(lambda _: 4096, 8), {}, 1),
        (looks(only_uncached, 8), {}, 1),
    ],
)
def test_counts_may_stall_or_fall_for_good_reasons(server, script, settings, probes):
    assert (play(server, script, **settings), len(server.requests)) == ("submitted", 9 + probes)


@pytest.mark.parametrize(
    ("context", "limit", "expected"),
    [
        (400, None, "context_too_small"),
        (600, None, "context_too_small"),
        (2048, None, "context_limit"),
        (2048, 128, "context_limit"),
        (2048, 1200, "context_too_small"),
        (2048, 4096, "context_too_small"),
    ],
)
def test_an_overflow_is_the_agents_only_if_its_turns_filled_the_context(server, context, limit, expected):
    def script(request):
        read, room = whole(request), limit or 0
        if read + room <= context:
            return looks(whole, 20)(request)
        parts = f"({read} in the messages, {room} in the completion)"
        return Fails(400, f"The maximum context length is {context} tokens. You requested {read + room} {parts}.")

    assert play(server, script, max_output_tokens=limit) == expected


def test_a_request_of_too_many_bytes_is_never_the_agents(server):
    assert (
        play(server, lambda request: Fails(413) if request.turn > 5 else looks(whole, 9)(request))
        == "request_too_large"
    )
