"""The diagnosis of a run, as tables. Their wording is in `tables.toml`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from overread.core.artefacts import Artefacts
from overread.core.contract import Played
from overread.core.files import Files
from overread.core.results import Analysis
from overread.core.texts import data_of
from overread.errors import InputError
from overread.imaging.volume import Mask
from overread.suites.study.diagnosis import masks
from overread.suites.study.diagnosis.milestones import milestones
from overread.suites.study.diagnosis.repeats import Row, answer_agreement, mask_agreement, registration_spreads
from overread.suites.study.operations.facts import MadeMask, recorded
from overread.suites.study.options import StudyOptions
from overread.suites.study.types import StudyItem, StudySettings

_OUTCOMES = ("not registered", "not resampled", "not verified", "complete")


def analyses(
    played: Iterable[Played], files: Files, artefacts: Artefacts, settings: StudySettings, options: StudyOptions
) -> dict[str, Analysis]:
    """`played` holds a case's repeats together, so only one case's masks are in memory at a time."""
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for case, group in groupby(played, key=lambda each: each.episode.assignment):
        repeats = list(group)
        if len(repeats) > 1:
            asked = settings.of(repeats[0].items[0].case)
            rows["answer_agreement"].append((case, *answer_agreement([each.episode for each in repeats], asked)))
        if options.track == "B" and settings.kind == "volumes":
            for key, row in _operations(repeats, files, artefacts):
                rows[key].append((case, *row))
    limits = {"seed": masks.SEED_VOXELS, "times": masks.BROAD_TIMES_OUTLINE, "share": masks.BROAD_SHARE_OF_SERIES}
    return {
        key: Analysis(
            title=words["title"],
            description=words["description"].format(**limits),
            columns=words["columns"],
            rows=tuple(rows[key]),
        )
        for key, words in data_of(__package__, "tables.toml").items()
        if rows[key]
    }


def _operations(repeats: Sequence[Played], files: Files, artefacts: Artefacts) -> Iterator[tuple[str, Row]]:
    item: StudyItem = repeats[0].items[0]
    episodes, apart = [each.episode for each in repeats], len({series.space for series in item.case.series}) > 1
    reached = [milestones(episode) for episode in episodes]
    finals = [masks.final_mask(episode, item.case, artefacts) for episode in episodes]
    outline = _outline(item, files) if any(finals) else None
    for each, steps, final in zip(repeats, reached, finals, strict=True):
        repeat, passed = each.episode.repeat, _passed(each)
        if apart or any(other.reached for other in reached):
            yield "milestones", (repeat, *steps.turns, _OUTCOMES[steps.reached], passed)
        kind, overlap = masks.classify(final, item.case, outline)
        made = sum(1 for _ in recorded(each.episode, MadeMask))
        about = (final.made.layer, final.made.series, round(final.made.volume_ml, 3)) if final else (None,) * 3
        yield "mask_classes", (repeat, kind, made, *about, None if overlap is None else round(overlap, 4), passed)
    yield from (("registration_spread", row) for row in registration_spreads(episodes))
    if len(finals) > 1 and any(finals):
        yield "mask_agreement", mask_agreement(finals)


def _passed(played: Played) -> str | None:
    return ("yes" if played.scores[0].passed else "no") if played.scores else None


def _outline(item: StudyItem, files: Files) -> Mask | None:
    with suppress(InputError):  # The score already says that it cannot be read.
        return Mask.load(files.path(item.reference.region)) if item.reference.region else None
    return None
