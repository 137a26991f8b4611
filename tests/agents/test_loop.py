import asyncio
import gc
import threading

import pytest
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageTool,
    ChatMessageUser,
    ContentImage,
    ContentText,
    get_model,
)
from inspect_ai.tool import ToolCall, ToolInfo, ToolParams
from PIL import Image

from overread import Budget, Pace
from overread.agents.loop import model_driver
from overread.agents.models import open_model
from overread.core.environment import Referee
from overread.core.frame import Frame
from overread.core.scene import Observation, Scene, Tool
from overread.runner.concurrency import for_each, run_to_end
from overread.runner.folder import RunFolder
from overread.suites.study.viewer.volumes import VolumeZoom
from tests.support.server import MODEL, Says


class Watched(Frame):
    """Notes the thread of each use of its PNG."""

    def __init__(self):
        super().__init__(Image.new("L", (8, 8), 7))
        self.threads = []

    @property
    def png(self):
        self.threads.append(threading.current_thread())
        return super().png


class Zooming(Scene):
    def __init__(self):
        self.frames = []
        self.tools = [Tool("zoom", "Zoom.", VolumeZoom, self.zoom)]

    def brief(self):
        return Observation("Look.")

    def zoom(self, _):
        self.frames.append(Watched())
        return Observation("Zoomed.", (self.frames[-1],))


def play(server, zooms, *, protocol="native", episodes=1, recorder=None, after=lambda: None):
    call = (
        Says(calls=[("zoom", '{"factor": 2}')]) if protocol == "native" else 'Action: zoom\nAction Input: {"factor": 2}'
    )
    server.script = lambda request: call if request.turn <= zooms else "Final Answer: yes"
    settings, scenes = server.model(protocol=protocol), [Zooming() for _ in range(episodes)]

    async def work():
        async with open_model(settings, Pace(retries=0)) as model:

            async def one(scene):
                await model_driver(model, settings)(Referee(scene, Budget(), recorder), "case")
                after()

            await for_each(scenes, one, at_once=1)

    run_to_end(work(), threads=1)
    return scenes[-1]


def test_the_request_is_the_one_that_inspect_makes_from_plain_messages_and_tools(server):
    scene = play(server, 1)
    ours = server.requests[-1]
    shown = [ContentImage(image=ours.images[0]), ContentText(text="Zoomed.")]
    messages = [
        ChatMessageUser(content="Look."),
        ChatMessageAssistant(content="", tool_calls=[ToolCall("call1-0", "zoom", {"factor": 2})]),
        ChatMessageTool(content=shown, tool_call_id="call1-0", function="zoom"),
    ]
    tools = [
        ToolInfo(name=tool.name, description=tool.description, parameters=ToolParams.model_validate(tool.schema))
        for tool in Referee(scene, Budget()).tools.values()
    ]

    async def plain():
        async with get_model(MODEL, base_url=server.url, memoize=False, strict_tools=False) as model:
            await model.generate(messages, tools)

    asyncio.run(plain())
    assert len(server.requests) == 3 and server.requests[-1].body == ours.body


def test_frames_are_encoded_and_usage_is_written_off_the_event_loop(server, tmp_path):
    writers = []

    class Folder(RunFolder):
        def keep_usage(self, usage):
            writers.append(threading.current_thread())

    # The second frame has the first one's pixels, so storing it does not encode it.
    encoders = [frame.threads[0] for frame in play(server, 2, recorder=Folder(tmp_path)).frames]
    assert (len(encoders), len(writers)) == (2, 3) and threading.current_thread() not in encoders + writers


@pytest.mark.parametrize("protocol", ["native", "react"])
def test_an_old_frame_is_not_encoded_again_in_later_turns(server, protocol):
    first, _, last = play(server, 3, protocol=protocol).frames
    assert len(first.threads) == len(last.threads) and len(server.requests[-1].images) == 3


def test_a_finished_episode_leaves_no_images_in_memory(server):
    held = []

    def count():
        gc.collect()
        held.append(sum(type(each) is ContentImage for each in gc.get_objects()))

    play(server, 2, episodes=2, after=count)
    assert held[1] <= held[0] and gc.get_freeze_count() == 0
