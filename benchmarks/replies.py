"""How often the reading rules misread a labelled reply, and how often they leave one unread.

From the repository's root: python -m benchmarks.replies FILE [--show]

The file is JSON with a list `replies`. Each has `type`, `question`, `reply` and `reading`, and as its type needs,
`options`, `reference`, or `convention` and `order`. `reading` is an option's letter, "yes" or "no", "same" as or
"different" from the reference, a box in the pixels of an 800 x 600 image, or null for no answer.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from overread.core.benchmark import Item
from overread.core.episode import Episode
from overread.core.score import NOT_JUDGED
from overread.errors import Unavailable
from overread.suites.qa.options import QAOptions
from overread.suites.qa.scoring import score_item
from overread.suites.qa.types import ImageFile, QACase, QAReference

OUTCOMES = ("right", "misread", "unread")


class Measured(NamedTuple):
    """`misread` is a value that differs from the label or stands where it has none. `unread` is a missing value."""

    outcome: str
    rule: str
    read: object


class NoJudge:
    def verdict(self, question: object) -> Any:
        raise Unavailable(NOT_JUDGED, "the rules are measured alone")


def measure(row: dict[str, Any]) -> Measured:
    """Score one reply as a `qa` run does, and compare what was read with its label."""
    kind, label, options = row["type"], row["reading"], tuple(row.get("options", ()))
    image = ImageFile(file="image.png", width=800, height=600)
    case = QACase(id="case", type=kind, question=row["question"], images=(image,), options=options)
    truth = options[0] if options else row.get("reference", "yes")
    box = (0, 0, 1, 1) if kind == "box" else None
    reference = QAReference(id="case", source_id="case", group="case", task=kind, answer=truth, box=box)
    settings = QAOptions(box_convention=row.get("convention", "pixels"), box_order=row.get("order", "xyxy"))
    episode = Episode(assignment="case", submission={"answer": row["reply"]}, ending="submitted")
    score = score_item(episode, Item(case, reference), settings, NoJudge())
    if score.failure:
        return Measured("right" if label is None else "unread", score.rule, None)
    if kind == "box":
        corners = json.loads(score.answer)
        near = label is not None and all(abs(a - b) <= 1.5 for a, b in zip(corners, label, strict=True))
        return Measured("right" if near else "misread", score.rule, corners)
    read = {"choice": score.answer[:1], "yes_no": score.answer, "open": "same" if score.passed else "different"}[kind]
    return Measured("right" if read == label else "misread", score.rule, read)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--show", action="store_true", help="print each reply that is misread or unread")
    arguments = parser.parse_args()
    rows = json.loads(arguments.file.read_text(encoding="utf-8"))["replies"]
    results = [measure(row) for row in rows]
    total = Counter(result.outcome for result in results)
    rates = (f"{total[outcome]} {outcome} ({total[outcome] / len(rows):.1%})" for outcome in OUTCOMES[1:])
    print(f"{len(rows)} replies: {', '.join(rates)}")
    for heading in ("type", "kind", "rule"):
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for row, result in zip(rows, results, strict=True):
            counts[result.rule if heading == "rule" else row.get(heading, "")][result.outcome] += 1
        print(f"\n{heading:24}{'replies':>8}{'misread':>14}{'unread':>14}")
        for name, count in sorted(counts.items()):
            cells = "".join(f"{count[outcome]:7} {count[outcome] / count.total():6.1%}" for outcome in OUTCOMES[1:])
            print(f"{name:24}{count.total():8}{cells}")
    for row, result in zip(rows, results, strict=True):
        if arguments.show and result.outcome != "right":
            print(f"{result.outcome}: {row['reply']!r} is {row['reading']}, read as {result.read} ({result.rule})")


if __name__ == "__main__":
    main()
