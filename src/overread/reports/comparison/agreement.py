"""How far readers agree with each other, and the cases in which they agree against the reference."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from pydantic import Field

from overread.core.benchmark import Reference
from overread.core.contract import Played
from overread.core.reading import ReadersAnswers
from overread.core.records import Record
from overread.core.results import Estimate
from overread.errors import some
from overread.metrics.fractions import Interval
from overread.metrics.readers import concordance
from overread.reports.stored import StoredRun
from overread.runner.aggregation import grouped, rounded

CORRECTING = (
    "These references may be wrong, or the cases hard: check them against the source. To correct one, mend the table "
    "or the mask, import it again, and run `overread rescore RUN --benchmark NEW` on every run. Correcting only the "
    "cases that the readers dispute favours the readers."
)
VARYING_OPTIONS = "options differ between cases, so kappa may be too high"


class ReaderAgreement(Record):
    """How far some readers agree, over the answers that each of them gave. The reference plays no part."""

    readers: tuple[int, ...]
    share: Estimate = Field(description="The share of pairs of answers that are the same.")
    kappa: Estimate = Field(description="Null in `value` if only one answer was ever given.")


class TaskAgreement(Record):
    task: str
    topic: str = Field(description='One of several questions, or "lesions_found". Empty for the only question.')
    same_options: bool = Field(description="If not, readers agree by chance more often than kappa allows for.")
    everyone: ReaderAgreement | None = Field(
        description="With Fleiss' kappa. Null if no case has all readers' answers."
    )
    pairs: tuple[ReaderAgreement, ...] = Field(description="With Cohen's kappa.")


class DisputedLabel(Record):
    """An answer other than the reference's, from two or more readers and from most of those who read the case."""

    id: str
    source_id: str
    task: str
    about: str = Field(description="The question, the lesion or the place. Empty for a case's only question.")
    reference: str
    answer: str
    readers: tuple[int, ...] = Field(description="Those who gave this answer.")
    read_by: int
    unanimous: bool
    confidence: tuple[int | None, ...] = Field(description="Each one's, from 1 to 5. Empty for a lesion or a place.")

    @property
    def support(self) -> str:
        return f"all {self.read_by}" if self.unanimous else f"majority: {len(self.readers)} of {self.read_by}"


@dataclass(frozen=True)
class _Point:
    """One point of one case. `given` and `confidence` are by the position of each reader who read the case."""

    reference: Reference
    answers: ReadersAnswers
    given: Mapping[int, str]
    confidence: Mapping[int, int | None]


@dataclass(frozen=True)
class PanelAnswers:
    """The answers of the readers, who are keyed by their positions among the runs."""

    readers: Mapping[int, StoredRun]

    @cached_property
    def _points(self) -> list[_Point]:
        # Only a first read counts, since a reader may remember a case.
        rows = [(at, row) for at, run in self.readers.items() for row in run.rows if not (row.fault or row.repeat)]
        points = []
        for case, own in sorted(grouped(rows, lambda pair: pair[1].score.case).items()):
            if len(own) < 2:
                continue
            reads = {}
            for position, row in own:
                run, plan = self.readers[position], self.readers[position].plan
                reads[position] = Played(run.folder.episode(plan.by_id[row.episode]), [plan.items[case]], [row.score])
            confidence = {position: read.episode.confidence for position, read in reads.items()}
            for answers in plan.suite.reporting().readers_answers(list(reads.values()), plan.benchmark.files):
                given = dict(zip(reads, answers.given, strict=False))
                points.append(_Point(plan.items[case].reference, answers, given, confidence))
        return points

    def agreement(self, *, pairs: bool = True) -> list[TaskAgreement]:
        """Each task apart, since answers to different questions have no chance agreement in common."""
        choices = (point for point in self._points if len(point.answers.options) > 1)
        return [
            TaskAgreement(
                task=task,
                topic=topic,
                same_options=len({frozenset(point.answers.options) for point in points}) == 1,
                everyone=_agreement(points, tuple(self.readers), own_habits=False),
                pairs=tuple(
                    found
                    for pair in (combinations(self.readers, 2) if pairs else ())
                    if (found := _agreement(points, pair, own_habits=True))
                ),
            )
            for (task, topic), points in sorted(grouped(choices, lambda p: (p.reference.task, p.answers.topic)).items())
        ]

    def disputed(self) -> list[DisputedLabel]:
        """Those on which all readers agree come first."""
        found = (label for point in self._points if (label := _disputed(point)))
        return sorted(found, key=lambda label: (not label.unanimous, -len(label.readers), label.source_id))

    def notes(self) -> Iterator[str]:
        cases = defaultdict(list)
        for point in self._points:
            if point.answers.unknown:
                cases[point.answers.unknown].append(point.reference.source_id)
        yield from (f"A case's marks are not compared where {why}: {some(ids)}." for why, ids in cases.items())


def _agreement(points: Sequence[_Point], readers: tuple[int, ...], *, own_habits: bool) -> ReaderAgreement | None:
    answered = [point for point in points if all(map(point.given.get, readers))]
    if not answered:
        return None
    answers = [[point.given[reader] for reader in readers] for point in answered]
    found = concordance(answers, [point.reference.group for point in answered], own_habits=own_habits)

    def estimate(value: float, interval: Interval | None) -> Estimate:
        low, high = map(rounded, interval) if interval else (None, None)
        return Estimate(value=rounded(value), low=low, high=high, n=len(answered))

    return ReaderAgreement(
        readers=readers,
        share=estimate(found.share, found.share_interval),
        kappa=estimate(found.kappa, found.kappa_interval),
    )


def _disputed(point: _Point) -> DisputedLabel | None:
    answers, reference = point.answers, point.reference
    answer, count = max(Counter(point.given.values()).items(), key=lambda pair: pair[1], default=("", 0))
    if not answers.expected or answer in ("", answers.expected) or 2 * count <= len(point.given):
        return None
    readers = tuple(reader for reader, given in point.given.items() if given == answer)
    return DisputedLabel(
        id=reference.id,
        source_id=reference.source_id,
        task=reference.task,
        about=answers.place or answers.topic.replace("_", " "),
        reference=answers.expected,
        answer=answer,
        readers=readers,
        read_by=len(point.given),
        unanimous=count == len(point.given),
        confidence=() if answers.place else tuple(point.confidence[reader] for reader in readers),
    )
