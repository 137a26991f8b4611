"""An episode as the steps through which the report page's reader moves, each with the frames that belong to it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from overread.core.episode import CallStep, Episode, Shown
from overread.core.frame import FrameRecord
from overread.core.panel import Mark, Panel
from overread.reports.wording import shortened

DrawFrame = Callable[[FrameRecord, str, Sequence[Mark]], dict[str, Any]]
"""Puts a frame on the page, with its caption and marks."""


@dataclass(frozen=True)
class _Event:
    action: str
    said: str
    shown: Shown
    call: CallStep | None = None


def episode_steps(episode: Episode, panel: Panel, draw: DrawFrame | None) -> list[dict[str, Any]]:
    """The brief and each call, one entry per frame. Without `draw` there are no frames, and one entry for each.

    `picture` is a frame that the step returned, and `named` is an earlier one on which its call gave a position.
    """
    steps: list[dict[str, Any]] = []
    marks_on, order, earlier = panel.marks_on or (lambda _: ()), count(1), list[FrameRecord]()
    for event in _events(episode):
        words = {"action": event.action, "said": event.said, "result": event.shown.text}
        step: dict[str, Any] = {name: shortened(text) for name, text in words.items()}
        if draw is None:
            steps.append(step)
            continue
        named = {}
        if event.call and panel.named_by and (found := panel.named_by(event.call, earlier)):
            named["named"] = {"note": f"This call names frame {found.number}, which the agent had not been shown."}
            if frame := found.frame:
                caption = f"Frame {found.number}, which this call refers to"
                named["named"] = draw(frame, caption, [*marks_on(frame), *found.marks])
        own = [
            {"picture": draw(frame, f"Frame {frame.number or position}", marks_on(frame))}
            for frame, position in zip(event.shown.frames, order, strict=False)
        ]
        first, *further = own or [{}]
        steps += [step | first | named, *(step | each for each in further)]
        earlier += event.shown.frames
    return steps


def _events(episode: Episode) -> Iterator[_Event]:
    """The brief and the calls. What the model said in a turn goes with the turn's first call."""
    said = {reply.turn: reply.text for reply in episode.replies}
    if episode.brief:
        yield _Event("The brief", "", episode.brief)
    for call in episode.calls:
        # Code reads better as it was written than as a JSON string.
        long = {name: value for name, value in call.arguments.items() if isinstance(value, str) and "\n" in value}
        short = json.dumps({k: value for k, value in call.arguments.items() if k not in long}, ensure_ascii=False)
        action = "\n".join([f"Turn {call.turn}: {call.tool} {short}", *long.values()])
        yield _Event(action, said.pop(call.turn, ""), call.result, call)
