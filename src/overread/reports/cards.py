"""One case, or a cohort's whole episode, as plain data for the page's script."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from typing import Any

from PIL import Image

from overread.core.episode import Episode
from overread.core.frame import FrameRecord
from overread.core.panel import Mark, Picture
from overread.core.submission import answer_text
from overread.errors import InputError
from overread.imaging.pictures import read_picture
from overread.reports.wording import figure
from overread.runner.aggregate import case_value
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import Scored

Card = dict[str, Any]
Draw = Callable[[Picture], dict[str, Any]]

_MOST_CHARACTERS = 20_000


class Cards:
    """Makes a run's cards. Their pictures go through `picture` and their frames through `frame`, or are omitted."""

    def __init__(self, folder: RunFolder, plan: Plan, *, picture: Draw | None, frame: Draw | None) -> None:
        self._folder, self._plan, self._picture, self._frame = folder, plan, picture, frame
        self._slots = {slot.id: slot for slot in plan.slots}
        # A cohort's cases share one long episode.
        self._episode = lru_cache(maxsize=32)(lambda name: folder.episode(self._slots[name]))

    def in_cohort(self, row: Scored) -> bool:
        return bool(self._slots[row.episode].assignment.cohort)

    def whole(self, first: Scored) -> Card:
        """The card of a cohort's episode, from its first case's row."""
        episode = self._episode(first.episode)
        return _basics(first, episode, self._plan, whole=True) | {
            "name": f"The whole episode{_repeat(first)}",
            "verdict": "unscored" if first.fault else episode.ending.replace("_", " "),
            "passed": episode.ending == "submitted",
            "question": _cut(episode.brief.text if episode.brief else ""),
            "steps": self._steps(episode, lambda _: ()),
        }

    def case(self, row: Scored) -> Card:
        plan, episode, item = self._plan, self._episode(row.episode), self._plan.items[row.score.case]
        panel = plan.suite.panel(episode, item, plan.benchmark.files, self._folder.artefacts)
        names = [item.reference.source_id, self._slots[row.episode].assignment.part]
        return _basics(row, None if self.in_cohort(row) else episode, plan, whole=False) | {
            "name": ", ".join(filter(None, names)) + _repeat(row),
            "comparison": asdict(panel.comparison) if panel.comparison else None,
            "question": _cut(panel.question),
            "pictures": list(map(self._picture, panel.pictures)) if self._picture else [],
            "steps": self._steps(episode, panel.marks_on) if panel.marks_on else [],
        }

    def _steps(self, episode: Episode, marks_on: Callable[[FrameRecord], Sequence[Mark]]) -> list[dict[str, Any]]:
        """The brief and each call, one entry per frame, with what the model said in that turn."""
        said = {reply.turn: reply.text for reply in episode.replies}
        events = [("The brief", "", episode.brief)] if episode.brief else []
        for call in episode.calls:
            # Code reads better as it was written than as a JSON string.
            long = {name: value for name, value in call.arguments.items() if isinstance(value, str) and "\n" in value}
            short = json.dumps({k: value for k, value in call.arguments.items() if k not in long}, ensure_ascii=False)
            action = "\n".join([f"Turn {call.turn}: {call.tool} {short}", *long.values()])
            events.append((action, said.pop(call.turn, ""), call.result))
        steps: list[dict[str, Any]] = []
        for action, words, shown in events:
            step = {"action": _cut(action), "said": _cut(words), "result": _cut(shown.text)}
            if not self._frame or not shown.frames:
                steps.append(step)
                continue
            for frame in shown.frames:
                picture = Picture(frame.sha256, partial(self._stored, frame), marks=marks_on(frame))
                steps.append(step | {"picture": self._frame(picture)})
        return steps

    def _stored(self, frame: FrameRecord) -> Image.Image:
        path = self._folder.frame_path(frame.sha256)
        if not path.is_file():
            raise InputError("is not stored with the run; a bundle from outside holds no frames unless asked to")
        return read_picture(path).image


def _repeat(row: Scored) -> str:
    return f" (repeat {row.repeat + 1})" if row.repeat else ""


def _basics(row: Scored, episode: Episode | None, plan: Plan, *, whole: bool) -> dict[str, Any]:
    score, last = row.score, episode.replies[-1] if episode and episode.replies else None
    values = [(m.label, case_value(m, score), m.unit) for m in plan.suite.metrics if m.per_episode == whole]
    facts = {
        "Reply": (_submitted(episode) if episode else "") or (last.text if last else ""),
        "Read as": "" if whole else score.answer + (f"  (rule: {score.rule})" if score.answer and score.rule else ""),
        "Reference": "" if whole else score.expected,
        "Scores": ", ".join(f"{label} {figure(value, unit)}" for label, value, unit in values if value is not None),
        "Unscored": f"{row.reason} {row.fault.detail if row.fault else ''}" if row.reason else "",
        "Detail": episode.detail if episode else "",
    }
    return {
        "task": plan.items[score.case].reference.task,
        "verdict": verdict_text(row),
        "passed": score.passed,
        "truncated": row.truncated,
        "pictures": [],
        "facts": [[label, _cut(text)] for label, text in facts.items() if text],
        "checks": [
            check.model_dump() | {"detail": _cut(check.detail)}
            for check in (score.episode_checks if whole else score.checks)
        ],
        "reasoning": _cut(last.reasoning) if last else "",
    }


def _submitted(episode: Episode) -> str:
    fields = {name: value for name, value in (episode.submission or {}).items() if value is not None}
    return json.dumps(fields, ensure_ascii=False) if fields.keys() - {"answer"} else answer_text(fields)


def verdict_text(row: Scored) -> str:
    if row.fault:
        return "unscored"
    return (row.score.verdict or "correct") if row.score.passed else (row.score.failure or "wrong").replace("_", " ")


def _cut(text: str) -> str:
    """Keep both ends of a very long text, since the answer is usually at one of them."""
    if len(text) <= _MOST_CHARACTERS:
        return text
    half = _MOST_CHARACTERS // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters are only in the episode's file …]\n{text[-half:]}"
