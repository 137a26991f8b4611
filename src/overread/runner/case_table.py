"""`cases.csv`: a row per case and repeat, for a spreadsheet or a data frame."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from overread.core.results import Results
from overread.core.submission import answer_text
from overread.runner.aggregate import case_value
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan
from overread.runner.scoring import Scored
from overread.tables import csv_lines

# Excel cuts a cell at 32,767 characters and spills the rest into new rows. The episode has the whole reply.
_MOST_CHARACTERS = 30_000


def case_table(plan: Plan, folder: RunFolder, rows: Sequence[Scored], results: Results) -> Iterator[str]:
    means = [
        metric
        for metric in plan.suite.metrics
        if metric.key in results.metrics and any(case_value(metric, row.score) is not None for row in rows)
    ]
    slots = {slot.id: slot for slot in plan.slots}
    # A metric may be called "task", so the case's task is "task_name".
    columns = ["id", "source_id", "group", "task_name", "repeat", *(metric.key for metric in means)]
    columns += ["answer", "expected", "rule", "failure", "truncated", "unscored", "detail", "reply"]
    columns += ["turns", "seconds", "input_tokens", "output_tokens", "cost"]

    episode_of = lru_cache(maxsize=1)(lambda name: folder.episode(slots[name]))

    def lines() -> Iterator[list[object]]:
        for row in rows:
            score, episode = row.score, episode_of(row.episode)
            reference, usage = plan.items[score.case].reference, episode.usage
            reply = answer_text(episode.submission) or (episode.replies[-1].text if episode.replies else "")
            failed = "; ".join(f"{check.name}: {check.detail}" for check in score.checks if not check.passed)
            cells = [score.case, reference.source_id, reference.group, reference.task, row.repeat]
            cells += [case_value(metric, score) for metric in means]
            cells += [score.answer, score.expected, score.rule, score.failure, int(row.truncated), row.reason]
            cells += [row.fault.detail if row.fault else episode.detail or failed, reply]
            cells += [episode.turns, episode.seconds, usage.input_tokens, usage.output_tokens, usage.cost]
            yield [cell[:_MOST_CHARACTERS] if isinstance(cell, str) else cell for cell in cells]

    return csv_lines(columns, lines())
