"""An episode as the steps through which the report page's reader moves, each with the frames that belong to it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from overread.core.episode import CallStep, Episode, ReplyStep, Shown
from overread.core.frame import FrameRecord
from overread.core.panel import Mark, Panel
from overread.metrics.shortcuts import evenly
from overread.reports.wording import shortened

MOST_VIEWS = 24

DrawFrame = Callable[[FrameRecord, str, Sequence[Mark]], dict[str, Any]]
"""Puts a frame on the page, with its caption and marks."""


@dataclass(frozen=True)
class _Event:
    action: str
    said: str
    shown: Shown
    call: CallStep | None = None


def episode_steps(
    episode: Episode, panel: Panel, draw: DrawFrame | None, is_stored: Callable[[FrameRecord], bool] | None = None
) -> list[dict[str, Any]]:
    """The brief and each call, one entry per frame. Without `draw` there are no frames, and one entry for each.

    `picture` is a frame that the step returned, and `named` is an earlier one on which its call gave a position.
    `is_stored` is given for a person, whose many views are thinned.
    """
    steps: list[dict[str, Any]] = []
    marks_on, order, earlier = panel.marks_on or (lambda _: ()), count(1), list[FrameRecord]()
    for event in _views(episode, is_stored) if is_stored else _events(episode):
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


def _views(episode: Episode, is_stored: Callable[[FrameRecord], bool]) -> Iterator[_Event]:
    """The opening view without the words that are meant for an agent, and evenly spaced stored views up to the last."""
    views = [call.result for call in episode.calls if call.result.frames]
    opening = len(episode.brief.frames) if episode.brief else 0
    # Two slices can have the same pixels, and a mark lies on only one of them.
    latest = {(view.frames[0].sha256, str(view.frames[0].view.get("tiles"))): n for n, view in enumerate(views)}
    stored = sorted(index for index in latest.values() if is_stored(views[index].frames[0]))
    chosen, total = evenly(stored[::-1], MOST_VIEWS)[::-1], opening + len(views)
    if episode.brief:
        text = (
            f"The reader had no turn limit. Views after this one: {len(views):,}, all of which count for the score. "
            f"Stored, since they stayed on screen: {len(stored):,}. Shown here: {len(chosen)}."
        )
        yield _Event("The opening view", "", episode.brief.model_copy(update={"text": text}))
    for index in chosen:
        yield _Event(f"View {opening + index + 1:,} of {total:,}", "", views[index])


def _events(episode: Episode) -> Iterator[_Event]:
    """The brief and the calls. What the model said in a turn goes with the turn's first call."""
    said = {reply.turn: reply.text for reply in episode.replies}
    if episode.brief:
        yield _Event("The brief", "", episode.brief)
    for call in episode.steps:
        if isinstance(call, ReplyStep):
            if call.transcript:
                yield from _through_proxy(call, said.pop(call.turn, ""))
            continue
        # Code reads better as it was written than as a JSON string.
        long = {name: value for name, value in call.arguments.items() if isinstance(value, str) and "\n" in value}
        short = json.dumps({k: value for k, value in call.arguments.items() if k not in long}, ensure_ascii=False)
        action = "\n".join([f"Turn {call.turn}: {call.tool} {short}", *long.values()])
        yield _Event(action, said.pop(call.turn, ""), call.result, call)


def _through_proxy(reply: ReplyStep, said: str) -> Iterator[_Event]:
    """What a command-line agent sent in a turn, and then the reply with its calls."""
    returned = []
    for entry in reply.transcript:
        if entry.kind in ("call", "error"):
            returned.append(f"{entry.tool} {entry.text}".strip())
        else:
            what = {"tools": "its tools", "tool": f"the result of {entry.tool}"}.get(entry.kind)
            yield _Event(
                f"Turn {reply.turn}: the agent sends {what or f'text as the {entry.kind}'}", "", Shown(text=entry.text)
            )
    yield _Event(f"Turn {reply.turn}: the model replies", said, Shown(text="\n".join(returned)))
