import asyncio
import base64

import pytest
from PIL import Image

from overread import Pace
from overread.agents.inspect_model import LenientClient
from overread.agents.models import open_model
from overread.core.frame import Frame
from overread.core.model import Message, ToolCall
from overread.errors import Unavailable
from tests.support.server import KEY, MODEL, Fails

RED, BLUE = (Frame(Image.new("RGB", (8, 8), colour)) for colour in ("red", "blue"))


def conversation():
    call = ToolCall("call1", "scroll", {"slices": 1})
    return [
        Message("user", "Où?", (RED,)),
        Message("assistant", "", calls=(call,)),
        Message("tool", "Two more.", (BLUE, RED), answers=call),
    ]


def ask(settings, messages, retries=0):
    async def work():
        async with open_model(settings, Pace(retries=retries)) as model:
            return await model.reply(messages)

    return asyncio.run(work())


def test_the_server_gets_what_inspect_sends_by_itself_whichever_model_saw_the_messages_first(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    messages = conversation()
    # Only the `ollama` provider keeps Inspect's own HTTP client.
    for name in (MODEL, "ollama/scripted", "openai/scripted"):
        ask(server.model(name=name), messages)
    ours, plain, other = server.requests
    assert ours.messages == plain.messages == other.messages
    assert ours.images == [f"data:image/png;base64,{base64.b64encode(f.png).decode()}" for f in (RED, BLUE, RED)]


def test_a_request_that_is_tried_again_has_its_images_again(server):
    server.script = lambda _: Fails(503) if len(server.requests) == 1 else "yes"
    ask(server.model(), conversation(), retries=1)
    first, second = server.requests
    assert first.images == second.images and len(first.images) == 3


def test_a_reply_to_a_request_without_its_images_is_never_scored(server, monkeypatch):
    monkeypatch.delattr(LenientClient, "build_request")
    with pytest.raises(Unavailable) as raised:
        ask(server.model(), conversation())
    assert raised.value.reason == "harness_error"
