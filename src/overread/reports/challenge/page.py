"""A challenge's page and its lines in the terminal: the verdict, the drops, and cases as the agent saw them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import fmean

import numpy as np

from overread.core.alterations import Setting
from overread.core.episode import Episode
from overread.core.frame import FrameRecord
from overread.core.pages import is_page, render_page
from overread.core.panel import Panel, Picture
from overread.core.submission import answer_text
from overread.core.titles import case_name
from overread.imaging.pictures import read_picture
from overread.reports.cases import preview
from overread.reports.challenge import Challenge, ChallengeRuns
from overread.reports.challenge.sentences import SHOWN
from overread.reports.challenge.verdict import Drop, Reliance
from overread.reports.stored import StoredRun
from overread.reports.wording import figure, shortened
from overread.runner.aggregation import own_value
from overread.runner.scoring import ScoreRow
from overread.text import table_lines

_GENERATOR = "Overread challenge"
MOST_CASES = 12
_FRAME_SIDE, _MOST_FRAMES_SEARCHED, _LONGEST_ANSWER = 1024, 40, 300

# How much a right answer under each setting makes a case an example of the verdict.
_TELLING: dict[Reliance, dict[Setting, int]] = {
    "lesion": {"original": 2, "elsewhere-hidden": 1, "lesion-hidden": -2},
    "elsewhere": {"original": 2, "lesion-hidden": 2, "swapped": -1},
    "image": {"original": 2, "swapped": -1, "no-image": -1},
    "nothing": {"original": 1, "no-image": 1, "swapped": 1},
    "undecided": {"original": 3, "lesion-hidden": -1, "swapped": -1},
}


@dataclass(frozen=True)
class _SeenCase:
    """One case under one setting. `image` has a `url`, or a `note` on why it has none."""

    image: Mapping[str, object]
    caption: str
    answer: str
    outcome: str


def is_challenge_page(path: Path) -> bool:
    return is_page(path, _GENERATOR)


def challenge_labels(found: Challenge) -> list[str]:
    """The warnings that must appear wherever the challenge is shown."""
    flags = {"synthetic data": found.synthetic, "control agent": found.control, "incomplete": not found.complete}
    return [label for label, applies in flags.items() if applies]


def challenge_lines(found: Challenge) -> list[str]:
    labels = challenge_labels(found)
    rows = [["setting", found.metric, "drop", "95% interval", "cases", ""]]
    for setting, each in found.settings.items():
        drop = ("", "") if setting == "original" else (figure(each.drop), _interval_text(each))
        rows.append(
            [setting, figure(each.value), *drop, str(each.cases), f"{each.unscored} unscored" * bool(each.unscored)]
        )
    return [
        f"{found.agent} on {found.benchmark}" + (f" ({', '.join(labels)})" if labels else ""),
        f"Relies on: {found.relies_on}. {found.sentence}",
        *table_lines(rows),
        *found.notes,
        *(f"Skipped {settings}: {reason}" for settings, reason in _skipped(found).items()),
    ]


def _interval_text(drop: Drop) -> str:
    return "" if drop.low is None else f"{figure(drop.low)} to {figure(drop.high)}"


def _skipped(found: Challenge) -> dict[str, str]:
    """The reasons for skipping, with the settings that share one named together."""
    reasons = dict.fromkeys(found.skipped.values())
    return {", ".join(name for name, own in found.skipped.items() if own == reason): reason for reason in reasons}


def challenge_page(found: Challenge, played: ChallengeRuns) -> str:
    chosen = _most_telling(found.relies_on, played)
    rows = {
        setting: {row.score.case: row for row in run.rows if not row.repeat} for setting, run in played.runs.items()
    }
    cases = []
    for case in chosen:
        _, panel = _opened(played.original, rows["original"][case])
        seen = {setting: _seen(played, setting, own[case]) for setting, own in rows.items() if case in own}
        reference, question = played.original.plan.items[case].reference, shortened(panel.question)
        cases.append((reference, question, rows["original"][case].score.expected, seen))
    return render_page(
        __package__,
        _GENERATOR,
        scripts=(),
        style=files("overread.reports").joinpath("templates", "page.css").read_text("utf-8"),
        found=found,
        metric=played.metric,
        labels=challenge_labels(found),
        restricted=played.original.plan.benchmark.manifest.restricted,
        repeats=played.original.record.settings.repeats,
        started=played.runs.keys(),
        skipped=_skipped(found),
        cases=cases,
        shown=SHOWN,
        case_name=case_name,
        figure=figure,
        interval_text=_interval_text,
    )


def _most_telling(verdict: Reliance, played: ChallengeRuns) -> list[str]:
    """The cases that best show the verdict. Those with a covered lesion come first, unless no image is needed."""

    def rank(case: str) -> tuple[bool, float]:
        weights = _TELLING[verdict].items()
        plays = ((weight, played.plays.get(setting, {}).get(case) or (None,)) for setting, weight in weights)
        # An unscored play counts against the case's being an example.
        weight = sum(weight * fmean(weight < 0 if v is None else v for v in values) for weight, values in plays)
        covered = case in played.regions and case in played.plays.get("lesion-hidden", {})
        return covered and verdict != "nothing", weight

    return sorted(played.plays["original"], key=rank, reverse=True)[:MOST_CASES]


def _opened(run: StoredRun, row: ScoreRow) -> tuple[Episode, Panel]:
    plan, episode = run.plan, run.folder.episode(run.plan.by_id[row.episode])
    return episode, plan.suite.panel(episode, plan.items[row.score.case], plan.benchmark.files, run.folder.artefacts)


def _seen(played: ChallengeRuns, setting: Setting, row: ScoreRow) -> _SeenCase:
    run = played.runs[setting]
    episode, panel = _opened(run, row)
    frames, image, caption = episode.frames, {"note": "The agent saw no image."}, ""
    if frames:
        number, caption = _frame_to_show(frames, panel, has_region=row.score.case in played.regions)
        path = run.folder.frame_path(frames[number].sha256)
        image = preview(Picture(frames[number].sha256, lambda: read_picture(path).image), _FRAME_SIDE)
    value = own_value(played.metric, row.score)
    outcome = "unscored" if value is None else {0.0: "wrong", 1.0: "correct"}.get(value, "partly right")
    said = row.score.answer or answer_text(episode.submission) or (episode.replies[-1].text if episode.replies else "")
    answer = said[:_LONGEST_ANSWER] + "…" * (len(said) > _LONGEST_ANSWER)
    return _SeenCase(image, caption, answer or f"({(row.reason or episode.ending).replace('_', ' ')})", outcome)


def _frame_to_show(frames: Sequence[FrameRecord], panel: Panel, *, has_region: bool) -> tuple[int, str]:
    """The position and caption of the frame on which the lesion's place is largest, or else of the first."""
    sizes = [0.0]
    if has_region and (marks_on := panel.marks_on):
        outlines = (
            [mark.points for mark in marks_on(frame) if mark.whose == "reference"]
            for frame in frames[:_MOST_FRAMES_SEARCHED]
        )
        sizes = [max((float(np.ptp(points, axis=0).prod()) for points in own), default=0.0) for own in outlines]
    if any(sizes):
        # Of equal ones the last is taken, since a cue comes after the opening view.
        number = max(reversed(range(len(sizes))), key=sizes.__getitem__)
        return number, f"Frame {frames[number].number or number + 1} of {len(frames)}, at the lesion's place."
    first = f"Frame {frames[0].number or 1} of {len(frames)}."
    if has_region and panel.marks_on and len(frames) <= _MOST_FRAMES_SEARCHED:
        return 0, f"{first} None shows the lesion's place."
    return 0, first * (len(frames) > 1)
