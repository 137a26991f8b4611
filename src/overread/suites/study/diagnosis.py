"""Tables that show where a workflow broke: near misses, steps left out, useless masks, and repeats that differ.

Their titles, descriptions and columns are in `diagnosis.toml`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import NamedTuple

import numpy as np

from overread.core.artefacts import Artefacts
from overread.core.contract import Played
from overread.core.episode import Episode
from overread.core.files import Files
from overread.core.results import Analysis
from overread.core.texts import data_of
from overread.errors import InputError
from overread.imaging.geometry import extent_ml
from overread.imaging.operations.registration import dice
from overread.imaging.volume import Mask
from overread.suites.study.answers import read_submission
from overread.suites.study.findings.tables import FindingsTables
from overread.suites.study.image_kind import ImageKind, Tolerances
from overread.suites.study.operations.workbench import MadeMask, MadeSeries, MadeTransform, load_mask, recorded
from overread.suites.study.options import StudyOptions
from overread.suites.study.registration_grades import RIGHT_MM, ROUGH_MM, Grade, graded_transforms
from overread.suites.study.types import StudyCase, StudyItem, StudySettings
from overread.suites.study.viewer.display import FUSED
from overread.suites.study.viewer.images import CaseImages

_Row = tuple[str | int | float | None, ...]
_OUTCOMES = ("not registered", "not resampled", "not verified", "complete")
# A mask is seed-only if it has no more voxels than each seed and the six that share its faces.
_SEED_VOXELS = 7
_BROAD_TIMES_OUTLINE, _BROAD_SHARE_OF_SERIES = 5, 0.1


class Milestones(NamedTuple):
    """The turns at which an episode registered, resampled with that transform, and looked at that result."""

    registered: int | None = None
    resampled: int | None = None
    verified: int | None = None

    @property
    def reached(self) -> int:
        return sum(turn is not None for turn in self)


def _milestones(episode: Episode, version: int) -> tuple[Milestones, str | None]:
    """The transform that got furthest, after its milestones. Of several, it is the last, or in version 1 the first."""
    series = list(recorded(episode, MadeSeries))
    origins = {made.layer: made.origin for _, made in series}
    chains: list[tuple[Milestones, str | None]] = [(Milestones(), None)]
    for registered, transform in recorded(episode, MadeTransform):
        chains.append((Milestones(registered.turn), transform.layer))
        for resampled, made in series:
            if made.transform == transform.layer:
                steps = Milestones(registered.turn, resampled.turn, _verifying_turn(episode, made, origins))
                chains.append((steps, transform.layer))
    return max(chains if version == 1 else chains[::-1], key=lambda chain: chain[0].reached)


def _outcome(steps: Milestones, grade: Grade | None, version: int) -> _Row:
    """A transform that is known to be off outweighs the steps taken. Version 1 counted the steps alone."""
    outcome = _OUTCOMES[steps.reached]
    if version == 1:
        return (outcome,)
    if grade is None:
        return outcome, None, None
    return (
        outcome if grade.grade in ("right", "not known") else f"{grade.grade} registration",
        grade.grade,
        grade.error_mm,
    )


def _verifying_turn(episode: Episode, made: MadeSeries, origins: dict[str, str]) -> int | None:
    for call in episode.calls:
        pair = call.result.facts.get(FUSED)
        # A result in the answer's own turn came too late to be read.
        seen = episode.submission is None or call.turn < episode.turns
        if seen and isinstance(pair, list) and made.layer in pair:
            others = {origins.get(str(name), name) for name in pair}
            # Laying a series over a copy of itself says nothing of how it fits the other.
            if others != {made.origin}:
                return call.turn
    return None


@dataclass(frozen=True)
class FinalMask:
    made: MadeMask
    mask: Mask
    space: int


def _final_mask(episode: Episode, case: StudyCase, artefacts: Artefacts) -> FinalMask | None:
    """The last mask that is not empty. One in the evidence's frame of reference is preferred to any other."""
    spaces = {series.name: series.space for series in case.series}
    filled = [(call, made) for call, made in recorded(episode, MadeMask) if made.voxels]
    preferred = [(call, made) for call, made in filled if spaces[made.base] == case.main_series.space] or filled
    if not preferred:
        return None
    call, made = preferred[-1]
    return FinalMask(made, load_mask(call, made, artefacts), spaces[made.base])


def _classify(final: FinalMask | None, case: StudyCase, outline: Mask | None) -> tuple[str, float | None]:
    """The mask's class, and its Dice with the case's outline where the two can be compared."""
    if final is None:
        return "absent", None
    if outline is not None and final.space == case.main_series.space:
        overlap, most_ml = dice(final.mask, outline), _BROAD_TIMES_OUTLINE * outline.volume_ml
    else:
        overlap, most_ml = None, _BROAD_SHARE_OF_SERIES * extent_ml(case.series_named(final.made.base).grid)
    if final.made.voxels <= _SEED_VOXELS * final.made.seeds:
        return "seed-only", overlap
    return ("broad" if final.made.volume_ml > most_ml else "local"), overlap


def _answer_agreement(episodes: Sequence[Episode], settings: StudySettings) -> _Row:
    """How far the repeats' answers agree. A missing answer agrees with none, so that silence is not consistency."""
    readings = (read_submission(episode.submission, settings).answers for episode in episodes)
    keys = [question.key for question in settings.questions]
    counts = Counter(tuple(answers.get(key, "?") for key in keys) for answers in readings if answers)
    agreeing = sum(count * (count - 1) for count in counts.values()) / (len(episodes) * (len(episodes) - 1))
    commonest, times = min(counts.items(), key=lambda entry: (-entry[1], entry[0]), default=((), 0))
    return len(episodes), counts.total(), len(counts), ", ".join(commonest) or None, times, round(agreeing, 4)


def registration_spreads(episodes: Sequence[Episode]) -> Iterator[_Row]:
    """A row for each pair of series that several repeats registered, which compares their last transforms."""
    landmarks = defaultdict(list)
    for episode in episodes:
        last = {(made.base, made.origin): made for _, made in recorded(episode, MadeTransform)}
        for pair, made in last.items():
            landmarks[pair].append(np.array(made.landmarks_ras))
    for (fixed, moving), found in sorted(landmarks.items()):
        if gaps := [float(np.linalg.norm(a - b, axis=1).mean()) for a, b in combinations(found, 2)]:
            yield fixed, moving, len(found), round(float(np.mean(gaps)), 2), round(max(gaps), 2)


def _mask_agreement(finals: Sequence[FinalMask | None]) -> _Row:
    """The Dice of each pair of repeats. A mask against none is 0. Other pairs need masks in one frame of reference."""
    scores = []
    for first, second in combinations(finals, 2):
        if first and second:
            scores += [dice(first.mask, second.mask) or 0.0] if first.space == second.space else []
        elif first or second:
            scores.append(0.0)
    mean, least = (round(float(np.mean(scores)), 4), round(min(scores), 4)) if scores else (None, None)
    return len(finals), sum(final is not None for final in finals), len(scores), mean, least


class _HitRates:
    """Counts the outlined cases that were hit, and those that were missed by no more than each tolerance."""

    def __init__(self, files: Files, image_kind: ImageKind, settings: StudySettings) -> None:
        self._files, self._image_kind, self._settings = files, image_kind, settings
        self._cases = self._hits = 0
        self._misses: defaultdict[Tolerances, list[float]] = defaultdict(list)

    def add(self, played: Played) -> None:
        item = played.items[0]
        if not (played.scores and "localization" in played.scores[0].values):
            return
        first = played.scores[0].checks[0]
        self._cases += 1
        self._hits += first.passed
        reading = read_submission(played.episode.submission, self._settings.of(item.case))
        # Too many points, or a point beside a negative answer on a slide, fail at any distance.
        missed = first.name == "point" and not first.passed and bool(reading.point or reading.points)
        if missed or not self._misses:
            with suppress(InputError):
                if target := self._image_kind.target_of(item, self._files):
                    distance, tolerances = target.miss_distance(reading, CaseImages.unaltered(item.case, self._files))
                    self._misses[tolerances] += [distance] if missed else []

    def rows(self) -> Iterator[_Row]:
        """Where cases are measured in several units, a row counts each at that unit's own step."""
        if not self._misses:
            return
        kinds = sorted(self._misses, key=lambda tolerances: tolerances.unit)
        yield "inside (Localization)", self._hits, self._cases, round(self._hits / self._cases, 4)
        for steps in zip(*(kind.steps for kind in kinds), strict=True):
            limits = list(zip(kinds, steps, strict=True))
            hits = self._hits + sum(distance <= step for kind, step in limits for distance in self._misses[kind])
            within = " or ".join(f"{step:g} {kind.unit}" for kind, step in limits)
            yield within, hits, self._cases, round(hits / self._cases, 4)


def analyses(
    played: Iterable[Played],
    files: Files,
    artefacts: Artefacts,
    image_kind: ImageKind,
    settings: StudySettings,
    options: StudyOptions,
) -> dict[str, Analysis]:
    """The tables that apply to a run. `played` is ordered by case, so only one case's masks are held at a time."""
    rows: defaultdict[str, list[_Row]] = defaultdict(list)
    hit_rates, findings = _HitRates(files, image_kind, settings), FindingsTables(settings)
    for case, group in groupby(played, key=lambda each: each.episode.assignment):
        repeats = list(group)
        for each in repeats:
            hit_rates.add(each)
            for score in each.scores:
                findings.add(score)
        if len(repeats) > 1:
            asked = settings.of(repeats[0].items[0].case)
            rows["answer_agreement"].append((case, *_answer_agreement([each.episode for each in repeats], asked)))
        if options.track == "B" and settings.kind == "volumes":
            for key, row in _operation_rows(repeats, files, artefacts, options.viewer_version):
                rows[key].append((case, *row))
    rows["hits_by_distance"] += hit_rates.rows()
    rows.update(findings.rows())
    scored = f"Episodes counted: {findings.episodes}. Any that errored are left out, with their lesions."
    limits = {"seed": _SEED_VOXELS, "times": _BROAD_TIMES_OUTLINE, "share": _BROAD_SHARE_OF_SERIES}
    limits |= {"right": RIGHT_MM, "rough": ROUGH_MM}
    # An old run replays to the tables that it stored.
    version = f"version{options.viewer_version}"
    tables = {key: words | words.get(version, {}) for key, words in data_of(__package__, "diagnosis.toml").items()}
    return {
        key: Analysis(
            title=words["title"],
            description=words["description"].format(**limits, scored=scored),
            columns=words["columns"],
            rows=tuple(rows[key]),
            curve=words.get("curve"),
        )
        for key, words in tables.items()
        if rows[key]
    }


def _operation_rows(
    repeats: Sequence[Played], files: Files, artefacts: Artefacts, version: int
) -> Iterator[tuple[str, _Row]]:
    item: StudyItem = repeats[0].items[0]
    episodes = [each.episode for each in repeats]
    several_spaces = len({series.space for series in item.case.series}) > 1
    reached = [_milestones(episode, version) for episode in episodes]
    registered = any(steps.reached for steps, _ in reached)
    finals = [_final_mask(episode, item.case, artefacts) for episode in episodes]
    outline = _outline(item, files) if registered or any(finals) else None
    for each, (steps, layer), final in zip(repeats, reached, finals, strict=True):
        repeat = each.episode.repeat
        passed = ("yes" if each.scores[0].passed else "no") if each.scores else None
        chosen = None
        for transform, grade in graded_transforms(each.episode, item, outline, artefacts):
            yield (
                "registrations",
                (repeat, transform.layer, transform.method, transform.fixed, transform.moving, *grade),
            )
            chosen = grade if transform.layer == layer else chosen
        if several_spaces or registered:
            yield "milestones", (repeat, *steps, *_outcome(steps, chosen, version), passed)
        kind, overlap = _classify(final, item.case, outline)
        made = sum(1 for _ in recorded(each.episode, MadeMask))
        about = (final.made.layer, final.made.series, round(final.made.volume_ml, 3)) if final else (None,) * 3
        yield "mask_classes", (repeat, kind, made, *about, None if overlap is None else round(overlap, 4), passed)
    yield from (("registration_spread", row) for row in registration_spreads(episodes))
    if len(finals) > 1 and any(finals):
        yield "mask_agreement", _mask_agreement(finals)


def _outline(item: StudyItem, files: Files) -> Mask | None:
    with suppress(InputError):  # The score already says that it cannot be read.
        return Mask.load(files.path(item.reference.region)) if item.reference.region else None
    return None
