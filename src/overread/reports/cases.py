"""Which of a run's cases a page holds, and the counts by which all of them are filtered."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from overread.core.panel import Picture
from overread.reports.cards import Card, Cards, verdict_text
from overread.reports.gallery import Allowance, Gallery
from overread.reports.stored import StoredRun
from overread.runner.scoring import Scored

MOST_CASES, MOST_TEXT = 10_000, 30_000_000
MOST_PICTURES, MOST_PICTURE_TEXT = 5_000, 60_000_000

# Longest sides in pixels. Smaller previews let the budget reach more of a large run's cases.
_FRAME_SIDE, _PICTURE_SIDE, _SMALL_SIDE, _SMALL_ABOVE_CASES = 1024, 512, 320, 2_000
# So many cases of each group go first, so that a link to correct cases finds some among many failures.
_EXAMPLES = 2

Facets = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Cases:
    """`data` is for the page's script, and `left_out` says in words what the budget had no room for."""

    data: dict[str, Any]
    verdicts: Counter[str]
    left_out: str


def page_cases(
    runs: Sequence[StoredRun], subgroups: Sequence[Mapping[str, Mapping[str, str]]], gallery: Gallery | None
) -> list[Cases]:
    """Each run's cases, within one budget for the page. `subgroups` gives, per run and column, each case's value."""
    text, pictures = Allowance(MOST_CASES, MOST_TEXT), Allowance(MOST_PICTURES, MOST_PICTURE_TEXT)
    made = {}
    # Small runs go first, since what they leave of their share goes to the large ones.
    for done, n in enumerate(sorted(range(len(runs)), key=lambda n: len(runs[n].rows))):
        among = len(runs) - done
        made[n] = _cases(runs[n], subgroups[n], gallery, text.share(among), pictures.share(among))
    return [made[n] for n in range(len(runs))]


def _cases(
    run: StoredRun,
    subgroups: Mapping[str, Mapping[str, str]],
    gallery: Gallery | None,
    text: Allowance,
    pictures: Allowance,
) -> Cases:
    rows, unshown, most_groups = run.rows, set(), 2 * text.count

    def draw(longest: int, picture: Picture) -> dict[str, Any]:
        if gallery and (placed := gallery.add(picture, longest, pictures)):
            return placed
        unshown.add(picture.key)
        return {"marks": []}

    def counted(card: Card) -> Card:
        text.take(len(json.dumps(card, ensure_ascii=False, separators=(",", ":"))))
        return card

    side = _SMALL_SIDE if len(rows) > _SMALL_ABOVE_CASES else _PICTURE_SIDE
    picture, frame = (partial(draw, longest) if gallery else None for longest in (side, _FRAME_SIDE))
    maker = Cards(run.folder, run.plan, picture=picture, frame=frame)
    firsts = {row.episode: row for row in reversed(rows) if maker.in_cohort(row)}
    episodes = [counted(maker.whole(row)) for row in reversed(firsts.values()) if not text.spent]
    facets = [_facets(run, row, subgroups) for row in rows]
    cards, numbers = {}, dict[Facets, int]()
    for n in _by_priority(rows, facets):
        if text.spent:
            break
        cards[n] = counted(maker.case(rows[n]) | {"group": numbers.setdefault(facets[n], len(numbers))})
    sizes = Counter(facets)
    groups = [*numbers, *(group for group, _ in sizes.most_common() if group not in numbers)][:most_groups]
    data = {
        # A suite may have a more modest word for a pass.
        "outcomes": {verdict_of(row): verdict_text(row) for row in rows},
        "groups": [[dict(group), sizes[group]] for group in groups],
        "counted": len(groups) == len(sizes),
        "cards": [cards[n] for n in sorted(cards)],
        "episodes": episodes,
    }
    return Cases(data, Counter(map(verdict_of, rows)), _left_out(len(cards), len(rows), len(unshown)))


def verdict_of(row: Scored) -> str:
    return "unscored" if row.fault else "correct" if row.score.passed else row.score.failure or "wrong"


def _facets(run: StoredRun, row: Scored, subgroups: Mapping[str, Mapping[str, str]]) -> Facets:
    case, item = row.score.case, run.plan.items[row.score.case]
    classes = None if row.fault else run.plan.suite.classes(item, row.score)
    return (
        ("task", item.reference.task),
        ("verdict", verdict_of(row)),
        *zip(("expected", "answer"), classes or (), strict=False),
        *((f"by.{column}", values[case]) for column, values in subgroups.items() if case in values),
    )


def _by_priority(rows: Sequence[Scored], facets: Sequence[Facets]) -> list[int]:
    """A few cases of every group, then the failures, then the rest, each taken from the groups in turn."""
    seen, keys = Counter[Facets](), []
    for row, group in zip(rows, facets, strict=True):
        keys.append((seen[group] >= _EXAMPLES, row.score.passed, seen[group]))
        seen[group] += 1
    return sorted(range(len(rows)), key=keys.__getitem__)


def _left_out(shown: int, cases: int, pictures: int) -> str:
    parts = [f"{cases - shown:,} of the {cases:,} cases"] if shown < cases else []
    parts += [f"{pictures:,} images of the cases shown"] if pictures else []
    words = (
        f"To stay quick, this page leaves out {' and '.join(parts)}. Cases that went wrong were kept first, so these "
        "are no fair sample. Scores and counts cover every case, and so does cases.csv in the run's folder."
    )
    return words if parts else ""
