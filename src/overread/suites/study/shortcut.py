"""The shortcut: answers and evidence from all that the brief tells of a case, apart from the pixels.

Playing a policy costs an episode for each case. So policies are first compared on paper, with the masks that the blind
fit has sampled, and only those that beat the blind ones are played.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from overread.core.score import Score
from overread.metrics.guessing import Feature, Guesses, beyond_chance, guess_labels
from overread.metrics.shortcuts import (
    MOST_IN_HINDSIGHT,
    best_threshold,
    clue_of,
    covering,
    guess_options,
    positions_by,
    text_features,
    wording_features,
)
from overread.suites.study.image_kind import Point
from overread.suites.study.scoring import has_evidence
from overread.suites.study.types import StudyCase, StudyItem, StudySeries, StudySettings
from overread.text import words_of

# Besides the evidence's series, those with the commonest names are described one by one.
_SERIES = 4
# The features choose among at most this many places.
_PLACES = 6
_DIRECTIONS = ("from left to right", "from back to front", "from foot to head")
_SIDES = (("left", "back", "lower"), ("right", "front", "upper"))
# Policies are compared on Task, Strict, Evidence, Localization and balanced accuracy, in that order.
_TASK, _STRICT, _BALANCED = 0, 1, 4


@dataclass(frozen=True)
class Survey:
    """A sample of outlined cases, candidates for evidence, and whether each candidate [row] hits each case [column].

    `places` are in fractions of a series' extent, and `points` are in its own coordinates.
    """

    sample: list[StudyItem]
    places: list[Point]
    hits: np.ndarray
    points: list[Point]
    point_hits: np.ndarray


class Support(NamedTuple):
    """The evidence for an answer. If `fixed`, the places are coordinates, and otherwise fractions of the extent."""

    fields: Mapping[str, bool]
    places: Sequence[Point] = ()
    fixed: bool = False
    diameter_mm: float | None = None  # Where findings are asked for, the size that each is given.


_Answers = dict[str, str]


@dataclass(frozen=True, eq=False)
class Policy:
    """The reply to the case at each position, and what it was made from. A blind policy has used nothing."""

    reply: Callable[[int], tuple[_Answers, Support]]
    used: str = ""


@dataclass(frozen=True)
class Shortcuts:
    """The best policy for each metric, in a fixed order, each task's clue, and `Controls.hindsight`."""

    best: Sequence[Policy]
    clues: Mapping[str, str]
    hindsight: Callable[[Sequence[StudyItem]], list[Score]]


def fit_shortcuts(
    items: Sequence[StudyItem],
    settings: StudySettings,
    survey: Survey,
    most_points: int,
    blind: Sequence[tuple[_Answers, Sequence[Point]]],
    best_fields: Callable[[_Answers], Mapping[str, bool]],
) -> Shortcuts:
    """Improve on the `blind` policies, each of which is one set of answers with its places."""
    fit = _Fit(items, settings, survey, most_points, best_fields)
    policies = [_always(answers, Support(best_fields(answers), places)) for answers, places in blind]
    policies += fit.policies()
    earned = [fit.earned(policy) for policy in policies]
    totals = np.array([(each * fit.weights).sum(axis=0) for each in earned]).round(9)
    # Of equals, a blind policy is taken, and then the best all round, so that few have to be played.
    order = sorted(range(len(policies)), key=lambda n: (bool(policies[n].used), -totals[n].sum()))
    best = [order[n] for n in totals[order].argmax(axis=0)]
    clues: dict[str, str] = {}
    for rows, metric in product(positions_by(item.reference.task for item in items), range(len(best))):
        rival = totals[: len(blind), metric].argmax()
        gains = (earned[best[metric]] - earned[rival])[:, metric] * fit.weights[:, metric]
        if clue := clue_of(rows, gains.item, [policies[best[metric]].used] * len(items), fit.patients):
            clues.setdefault(items[rows[0]].reference.task, clue)
    return Shortcuts([policies[n] for n in best], clues, fit.hindsight)


def _always(answers: _Answers, support: Support) -> Policy:
    return Policy(lambda _: (answers, support))


class _Fit:
    """Makes the policies for the cases of one task, or of a benchmark whose cases share their questions."""

    def __init__(
        self,
        items: Sequence[StudyItem],
        settings: StudySettings,
        survey: Survey,
        most_points: int,
        best_fields: Callable[[_Answers], Mapping[str, bool]],
    ) -> None:
        self._items = items
        self._own = [settings.of(item.case) for item in items]
        self._survey = survey
        self._most_points = most_points
        self._fields_for = cache(lambda pairs: best_fields(dict(pairs)))
        self._column = {item.case.id: n for n, item in enumerate(survey.sample)}
        self._row = {(False, at): n for n, at in enumerate(survey.places)}
        self._row |= {(True, at): n for n, at in enumerate(survey.points)}
        names = Counter(series.name for item in items for series in item.case.series)
        self._features = [_features(item.case, [name for name, _ in names.most_common(_SERIES)]) for item in items]
        self._labels = [self._first(n, item.reference.answers) for n, item in enumerate(items)]
        self.patients = [item.reference.group for item in items]
        self.weights = self._weights(settings)

    def _first(self, n: int, answers: _Answers) -> str | None:
        return answers.get(self._own[n].questions[0].key)

    def _weights(self, settings: StudySettings) -> np.ndarray:
        """What each case [row] counts for in each metric [column]. A sampled mask stands for those left unopened."""
        weights = np.ones((len(self._items), _BALANCED + 1))
        strata = _rarity([item.reference.stratum for item in self._items])
        for column, key in enumerate(("task", "strict", "evidence", "localization")):
            weights[:, column] = strata if key in settings.balanced else 1
        classes = [own.questions[0].groups.get(label or "") for own, label in zip(self._own, self._labels, strict=True)]
        weights[:, _BALANCED] = _rarity(classes)
        outlined = np.array([bool(item.reference.region) for item in self._items])
        weights[outlined, _STRICT:_BALANCED] *= outlined.sum() / max(len(self._column), 1)
        return weights

    def earned(self, policy: Policy) -> np.ndarray:
        """What the policy would earn on each case [row] in each metric [column], as the scorer has it."""
        rows = []
        for n, (item, own) in enumerate(zip(self._items, self._own, strict=True)):
            (answers, support), truth = policy.reply(n), item.reference.answers
            counted = [answers.get(q.key) == truth[q.key] for q in own.questions if q.counts and q.key in truth]
            task = sum(counted) / len(counted) if counted else 1.0
            hit = self._hits(item, support)
            if own.fields:
                evidence = bool(item.reference.fields) and item.reference.fields.items() <= support.fields.items()
            else:
                evidence = own.is_negative(answers) if own.is_negative(truth) else hit
            said, right = (own.questions[0].groups.get(self._first(n, each) or "") for each in (answers, truth))
            rows.append((task, task * evidence, evidence, hit, right is not None and said == right))
        return np.array(rows, dtype=float)

    def hindsight(self, items: Sequence[StudyItem]) -> list[Score]:
        """What the best threshold for Task, and the best for Strict, would earn on these of the cases."""
        if len(self._items) > MOST_IN_HINDSIGHT:
            return []
        place = {item.case.id: n for n, item in enumerate(self._items)}
        rows = [place[item.case.id] for item in items if item.case.id in place]
        labels = [label for n in rows if (label := self._labels[n]) is not None]
        asked = {tuple(frozenset(question.options) for question in self._own[n].questions) for n in rows}
        if len(labels) < len(items) or list(map(len, asked)) != [1]:
            return []
        supports = {label: self._support_for(label) for label in set(labels)}

        def earned_by(said: Sequence[str]) -> np.ndarray:
            label_at = dict(zip(rows, said, strict=True))

            def reply(n: int) -> tuple[_Answers, Support]:
                answers = {self._own[n].questions[0].key: (label := label_at.get(n, labels[0]))}
                support = Support({}) if self._own[n].is_negative(answers) else supports[label]
                return answers, support._replace(fields=self._fields_for(tuple(answers.items())))

            return self.earned(Policy(reply))[rows]

        worth, features = earned_by(labels) * self.weights[rows], [self._features[n] for n in rows]
        values: list[dict[str, float]] = [{} for _ in rows]
        for metric, keys in ((_TASK, ["task"]), (_STRICT, ["strict", "grounded"])):
            if answers := best_threshold(features, labels, worth[:, metric].tolist()):
                for own, n, value in zip(values, rows, earned_by(answers)[:, metric].tolist(), strict=True):
                    if metric == _TASK or has_evidence(self._items[n].reference, self._own[n]):
                        own |= dict.fromkeys(keys, value)
        return [
            Score(case=item.case.id, passed=False, values=own, stratum=item.reference.stratum)
            for item, own in zip(items, values, strict=True)
        ]

    def _hits(self, item: StudyItem, support: Support) -> bool:
        hits, column = self._survey.point_hits if support.fixed else self._survey.hits, self._column.get(item.case.id)
        return column is not None and any(hits[self._row[support.fixed, at], column] for at in support.places)

    def policies(self) -> Iterator[Policy]:
        """Each way to answer, with each way to support the answer."""
        by_label = {label: self._support_for(label) for label in dict.fromkeys(self._labels)}
        fixed = "one point in the scanner's coordinates" if any(each.fixed for each in by_label.values()) else ""

        def usual(n: int, answers: _Answers) -> Support:
            support = by_label.get(self._first(n, answers), Support({}))
            return support._replace(fields=self._fields_for(tuple(answers.items())))

        supports = [(usual, fixed), *self._guessed_supports()]
        for (answers, answered_by), (support, supported_by) in product(self._answers(by_label), supports):

            def reply(
                n: int, answers: Sequence[_Answers] = answers, support: Callable[[int, _Answers], Support] = support
            ) -> tuple[_Answers, Support]:
                given = support(n, answers[n])
                return answers[n], Support(given.fields) if self._own[n].is_negative(answers[n]) else given

            if answered_by or supported_by:
                yield Policy(reply, answered_by or supported_by)

    def _answers(self, by_label: Mapping[str | None, Support]) -> Iterator[tuple[list[_Answers], str]]:
        """The likeliest answers; then, for the first question, those that do best once evidence or rarity counts."""
        guesses = [self._guess_question(position, _TASK) for position in range(len(self._own[0].questions))]
        used = next((each.clue for each in guesses if each.clue), "") or next((g.used for g in guesses if g.used), "")
        likeliest = [
            {q.key: _best_offered(q.options, each, n) for q, each in zip(own.questions, guesses, strict=False)}
            for n, own in enumerate(self._own)
        ]

        def with_first(pick: Callable[[int], str]) -> list[_Answers]:
            return [likeliest[n] | {own.questions[0].key: pick(n)} for n, own in enumerate(self._own)]

        def weighed(guessed: Guesses[str], worth: Mapping[str | None, float], *, negative: float) -> list[_Answers]:
            def pick(n: int) -> str:
                own = self._own[n]
                return _best_offered(
                    own.questions[0].options, guessed, n, {**worth, **dict.fromkeys(own.negative, negative)}
                )

            return with_first(pick)

        yield likeliest, used
        if self._column:
            rates = {label: self._hit_rate(label, support) for label, support in by_label.items()}
            yield weighed(guesses[0], rates, negative=1), used
            yield weighed(guesses[0], {}, negative=-1), used
        for metric in (_STRICT, _BALANCED):
            if np.ptp(self.weights[:, metric]) and (metric == _BALANCED or "strict" in self._own[0].balanced):
                balanced = self._guess_question(0, metric)
                yield weighed(balanced, {}, negative=1), balanced.used
        yield from self._by_options(with_first)

    def _guess_question(self, position: int, metric: int) -> Guesses[str]:
        keys = (own.questions[position].key for own in self._own)
        labels = [item.reference.answers.get(key) for item, key in zip(self._items, keys, strict=True)]
        return guess_labels(self._features, labels, self.patients, self.weights[:, metric].tolist())

    def _by_options(
        self, with_first: Callable[[Callable[[int], str]], list[_Answers]]
    ) -> Iterator[tuple[list[_Answers], str]]:
        """Where cases have different options, the option that looks most like a right one."""
        asked = [own.questions[0] for own in self._own]
        right = [q.options.index(label) for q, label in zip(asked, self._labels, strict=True) if label in q.options]
        if len({question.options for question in asked}) > 1 and len(right) == len(asked):
            picks, used = guess_options([q.text for q in asked], [q.options for q in asked], right, self.patients)
            yield with_first(lambda n: asked[n].options[picks[n]]), used

    def _sampled(self, label: str | None) -> list[StudyItem]:
        pairs = zip(self._items, self._labels, strict=True)
        return [item for item, own in pairs if own == label and item.case.id in self._column]

    def _hit_rate(self, label: str | None, support: Support) -> float:
        return float(np.mean([self._hits(item, support) for item in self._sampled(label)] or [False]))

    def _support_for(self, label: str | None) -> Support:
        """The places that hit most cases with this label. Fixed coordinates must do better than chance allows."""
        survey, sampled = self._survey, self._sampled(label)
        if not sampled:
            return Support({})
        columns = [self._column[item.case.id] for item in sampled]
        relative, fixed = (
            Support({}, [candidates[n] for n in covering(hits[:, columns], self._most_points)], is_fixed)
            for candidates, hits, is_fixed in (
                (survey.places, survey.hits, False),
                (survey.points, survey.point_hits, True),
            )
        )
        gains = [self._hits(item, fixed) - self._hits(item, relative) for item in sampled]
        return fixed if beyond_chance(gains, [item.reference.group for item in sampled]) else relative

    def _guessed_supports(self) -> Iterator[tuple[Callable[[int, _Answers], Support], str]]:
        """Evidence that the features give away by themselves: each field, or which of a few places hits."""
        fields = {
            field.key: guess_labels(
                self._features, [i.reference.fields.get(field.key) for i in self._items], self.patients
            )
            for field in self._own[0].fields
        }
        if used := next((each.used for each in fields.values() if each.used), ""):
            yield (
                lambda n, _: Support({key: bool(each.labels and each.labels[n]) for key, each in fields.items()}),
                used,
            )
        if fields or not self._column:
            return
        hits = self._survey.hits
        # A place that hits one case alone is that case's own, and says nothing of others.
        rows = [row for row in covering(hits, _PLACES) if hits[row].sum() > 1]
        columns = (self._column.get(item.case.id) for item in self._items)
        first_hit = [None if at is None else next((row for row in rows if hits[row, at]), None) for at in columns]
        guesses = guess_labels(self._features, first_hit, self.patients)
        if guesses.used:

            def support(n: int, _: _Answers) -> Support:
                return Support({}, [self._survey.places[row] for row in list(guesses.shares[n])[: self._most_points]])

            yield support, guesses.used


def _best_offered(
    options: Sequence[str], guesses: Guesses[str], n: int, worth: Mapping[str | None, float] | None = None
) -> str:
    """The likeliest of a case's options, or the best once each chance is multiplied by what the option is `worth`."""
    if not guesses.labels:
        return options[0]
    if worth is None and guesses.labels[n] in options:
        return guesses.labels[n]
    return max(options, key=lambda option: (guesses.shares[n].get(option, 0) + 1e-9) * (worth or {}).get(option, 1))


def _rarity(classes: Sequence[object]) -> list[float]:
    sizes = Counter(classes)
    return [len(classes) / len(sizes) / sizes[each] for each in classes]


def _features(case: StudyCase, names: Sequence[str]) -> dict[str, Feature]:
    listed = [series.name for series in case.series]
    features: dict[str, Feature] = {
        "the number of series": len(listed),
        "the names of the series": frozenset(listed),
        "words in the names of the series": frozenset(words_of(" ".join(listed))),
        "the order of the series": "\n".join(listed),
        "the series that evidence is asked in": case.evidence_series,
        "the number of frames of reference": len({series.space for series in case.series}),
    }
    if case.question:
        features |= wording_features(case.question.text, case.question.options)
    for column, text in case.shown.items():
        features |= text_features(column, text)
    features |= _series_features(case.main_series, "the image" if case.main_series.bounds_px else "the series")
    for series in case.series:
        if series.name in names and series.name != case.evidence_series:
            features |= _series_features(series, f'the series "{series.name}"')
    return features


def _series_features(series: StudySeries, name: str) -> dict[str, Feature]:
    """What the list of series and the viewer tell of a series. Positions are as exact as they are printed."""
    features: dict[str, Feature] = {f"the modality of {name}": series.modality, f"the units of {name}": series.units}
    if series.bounds_px:
        x, y, width, height = series.bounds_px
        sizes = {"width": width, "height": height, "size": width * height, "shape": round(height / width, 6)}
        return features | {f"the {what} of {name}": n for what, n in (sizes | {"left edge": x, "top edge": y}).items()}
    grid = series.grid
    bounds = grid.bounds_ras
    extents = (bounds[1] - bounds[0]).round(1).tolist()
    features |= {f"the extent of {name} {way}": extent for way, extent in zip(_DIRECTIONS, extents, strict=True)}
    features[f"the volume that {name} covers"] = float(np.prod(extents))
    for sides, corner in zip(_SIDES, bounds.round(1).tolist(), strict=True):
        features |= {f"the position of the {side} edge of {name}": at for side, at in zip(sides, corner, strict=True)}
    for what, spacing, count in zip(("columns", "rows", "slices"), grid.spacing_mm, grid.shape, strict=True):
        features[f"the spacing of the {what} of {name}"] = round(spacing, 3)
        features[f"the number of {what} of {name}"] = count
    features[f"whether {name} is a cine"] = series.cine
    return features
