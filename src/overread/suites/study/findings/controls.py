"""The oracle, the blind policies and the shortcuts of a benchmark that asks for findings."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from overread.core.environment import Agent, Environment, as_fault
from overread.core.score import Score
from overread.errors import InputError
from overread.imaging.geometry import Floats
from overread.metrics.guessing import beyond_chance
from overread.suites.study.controls import StudyControls
from overread.suites.study.findings.entries import POINT_KEYS
from overread.suites.study.findings.places import RankedPlaces, Ranking
from overread.suites.study.findings.tour import show_lesions
from overread.suites.study.image_kind import Point, StudyTarget
from overread.suites.study.response import true_sums
from overread.suites.study.scoring import has_evidence
from overread.suites.study.shortcut import Policy, Shortcuts, Support, Survey
from overread.suites.study.types import StudyItem
from overread.suites.study.viewer.images import CaseImages

_Answers = dict[str, str]
_FIXED = "the same places in the scanner's coordinates"


class FindingsControls(StudyControls):
    """The answers are fitted as in any study. A policy's marks are the first so many of a case's ranked places."""

    note = (
        "The blind floor reads no pixels and is fitted on the scored labels and masks: one answer for all cases, and "
        "marks of one size at fixed places, up to the cap. A case's places are those that hit most lesions in the "
        "other patients, so that its own are not remembered. With few patients, those tell little of where lesions lie."
    )
    shortcut_note = (
        "The shortcut floor reads no pixels either. A model that is cross-validated by patient guesses the answer from "
        "all that the brief tells, and the marks are at the other patients' best places for that answer."
    )

    def agents(self) -> list[Agent]:
        """The oracle, the policy that marks up to the cap, and those for False marks and Complete read."""
        oracle, marking, complete, unmarked = self.best_by_metric()
        return [oracle, marking, complete, unmarked] if self._best_read[1] else [oracle, marking, complete]

    def best_by_metric(self) -> list[Agent]:
        commonest = self._policies[0][0]
        replies = [(commonest, self._cap), self._best_read, (commonest, 0)]
        blind = (self._marking([said] * len(self._items), self._blind_ranking, count, "") for said, count in replies)
        return [self._oracle, *map(self.playing, blind)]

    def shortcuts(self) -> Shortcuts:
        """The guessed answer with the marks that go with it: up to the cap, and as many as complete most reads."""
        answering, items = super().shortcuts(), self._in_order
        guess, clues = answering.best[0], dict(answering.clues)
        places = self._better_places()
        used = guess.used or _FIXED * (places is not self._places)
        if places is not self._places:
            clues = dict.fromkeys((item.reference.task for item in items), _FIXED) | clues
        said = [guess.reply(n)[0] for n in range(len(items))]

        def ranking(n: int) -> Ranking:
            if not guess.used:
                return places.for_case(items[n])
            negative = self._settings.of(items[n].case).is_negative(said[n])
            return Ranking([], []) if negative else places.for_case(items[n], said[n])

        def hindsight(some: Sequence[StudyItem]) -> list[Score]:
            scores = answering.hindsight(some)
            return [s.model_copy(update={"values": {"task": s.values["task"]}}) for s in scores if "task" in s.values]

        right = [n for n, item in enumerate(items) if item.reference.answers.items() <= said[n].items()]
        # A case that gets no marks is complete, or is not, whatever their number is in the others.
        reads = self._complete_reads([n for n in right if ranking(n).points], ranking)
        best = [self._marking(said, ranking, count, used) for count in (self._cap, int(reads.argmax()))]
        return Shortcuts(best, clues, hindsight)

    def playing(self, policy: Policy) -> Agent:
        def control(environment: Environment) -> None:
            answers, support = policy.reply(self._positions[environment.id])
            if self._options.track != "C":
                _ = environment.brief
                self._visit_hits(environment, self._items[environment.id], support.places)
            ranked = enumerate(support.places)
            self._submit(environment, answers, [(at, support.diameter_mm, 1 - n / self._cap) for n, at in ranked])

        return control

    def _oracle(self, environment: Environment) -> None:
        item = self._items[environment.id]
        if self._options.track != "C":
            parts = zip(item.reference.lesions, self._parts(item), strict=False)
            counted = [part for lesion, part in parts if lesion.counts]
            images = CaseImages.unaltered(item.case, self._files)
            try:
                show_lesions(environment, item.case, images, self._image_kind, counted, self._options)
            except InputError as error:
                raise as_fault(error) from error
        findings = [(lesion.point, lesion.diameter_mm, 1.0) for lesion in item.reference.lesions if lesion.counts]
        self._submit(environment, item.reference.answers, findings, true_sums(item.reference))

    def _submit(
        self,
        environment: Environment,
        answers: Mapping[str, str],
        marks: Sequence[tuple[Point, float | None, float]],
        sums: Mapping[str, object] | None = None,
    ) -> None:
        """Submit marks, each a point with its diameter and confidence. A case without a label still gets an answer."""
        own = self._settings.of(self._items[environment.id].case)
        said = {q.key: answers.get(q.key) or min(q.options, key=own.negative.__contains__) for q in own.questions}
        findings: list[dict[str, Any]] = [
            {POINT_KEYS[own.kind]: point, "confidence": confidence} | ({"diameter_mm": size} if size else {})
            for point, size, confidence in marks
        ]
        environment.submit(
            said if len(said) > 1 else next(iter(said.values())), findings=findings, **(sums or self._blind_sums)
        )

    def _visit_hits(self, environment: Environment, item: StudyItem, points: Sequence[Point]) -> None:
        """Earn the Grounded recall of an agent that zooms in on each mark. Frames of the misses would add nothing."""
        for part in self._parts(item, points):
            if any(inside := part.contains(points)):
                self._image_kind.visit(environment, item.case, points[inside.index(True)], part.width())

    def _parts(self, item: StudyItem, hit_by: Sequence[Point] | None = None) -> Sequence[StudyTarget]:
        """The case's lesions. Telling them apart takes time, so it is skipped if no point of `hit_by` hits any."""
        try:
            target = self._image_kind.target_of(item, self._files)
        except InputError as error:
            raise as_fault(error) from error
        return target.parts() if target and (hit_by is None or (hit_by and any(target.contains(hit_by)))) else ()

    def _marking(self, said: Sequence[_Answers], ranking: Callable[[int], Ranking], count: int, used: str) -> Policy:
        size = self._best_size(ranking)
        return Policy(lambda n: (said[n], Support({}, ranking(n).points[:count], fixed=True, diameter_mm=size)), used)

    def _blind_ranking(self, n: int) -> Ranking:
        return self._places.for_case(self._in_order[n])

    @cached_property
    def _best_read(self) -> tuple[_Answers, int]:
        """The answers, and the number of leading places, with which most reads are complete."""
        items, by_answers = self._in_order, dict[frozenset[tuple[str, str]], list[int]]()
        for n, item in enumerate(items):
            by_answers.setdefault(frozenset(item.reference.answers.items()), []).append(n)
        unlabelled = by_answers.get(frozenset(), [])
        reads = {
            answers: self._complete_reads({*rows, *unlabelled}, self._blind_ranking)
            for answers, rows in by_answers.items()
        }
        best = max(reads, key=lambda answers: reads[answers].max())
        return dict(best), int(reads[best].argmax())

    def _complete_reads(self, rows: Collection[int], ranking: Callable[[int], Ranking]) -> Floats:
        """For each number of marks, how many of these cases would have all lesions hit and no false mark."""
        reads = np.zeros(self._cap + 1)
        # A sampled mask stands for those that were left unopened, and only such a case can need a mark.
        weight = sum(bool(item.reference.region) for item in self._in_order) / max(len(self._outlined), 1)
        for n in rows:
            reference = self._in_order[n].reference
            if has_evidence(reference, self._settings.of(self._in_order[n].case)):
                counts = ranking(n).complete_with(reference.lesions)
                reads[counts.start : counts.stop] += weight if counts.start else 1
        return reads

    def _best_size(self, ranking: Callable[[int], Ranking]) -> float | None:
        """The one diameter with the least error on the lesions that are hit. No error exceeds its lesion's size."""
        items = ((self._positions[item.case.id], item) for item in self._outlined)
        hit = (item.reference.lesions[number] for n, item in items for number in ranking(n).found())
        sizes = np.sort([lesion.diameter_mm for lesion in hit if lesion.diameter_mm])
        return min(sizes.tolist(), key=lambda size: np.minimum(np.abs(sizes - size), sizes).sum(), default=None)

    def _better_places(self) -> RankedPlaces:
        """Fixed coordinates, if they hit more lesions, or sooner, than fractions of the extent do, beyond chance."""
        if len({self._image_kind.extent(item.case.main_series) for item in self._in_order}) == 1:
            return self._places
        fixed, items = self._ranked(fixed=True), self._outlined
        gains = [fixed.for_case(item).worth - self._places.for_case(item).worth for item in items]
        return fixed if items and beyond_chance(gains, [item.reference.group for item in items]) else self._places

    @cached_property
    def _places(self) -> RankedPlaces:
        return self._ranked(fixed=False)

    def _ranked(self, *, fixed: bool) -> RankedPlaces:
        sample = self._readable_targets(self._outlined)
        return RankedPlaces(self._in_order, sample, self._image_kind, self._cap, fixed=fixed)

    @cached_property
    def _survey(self) -> Survey:
        """No single point is asked for, so the answers are fitted without one."""
        return Survey([], [], np.zeros((0, 0), bool), [], np.zeros((0, 0), bool))

    @cached_property
    def _in_order(self) -> list[StudyItem]:
        return list(self._items.values())

    @property
    def _cap(self) -> int:
        assert self._settings.findings
        return self._settings.findings.max_marks
