"""What is kept of a run's scores and its controls' while the batches come in."""

from collections import defaultdict
from collections.abc import Sequence

from overread.core.episode import Fault
from overread.runner.batches import ORACLE, RUN, BatchScores, Entry
from overread.runner.plan import Plan
from overread.runner.scoring import Scored, Sharing


class Sheets:
    """The run's rows are kept whole. Of a control's, only what a metric reads is kept, by task and in no order."""

    def __init__(self, plan: Plan) -> None:
        self.waiting: dict[Entry, Sequence[Scored]] = {}
        self.controls: list[dict[str, list[Scored]]] = [defaultdict(list) for _ in range(1 + len(plan.controls.blind))]
        # The cases on which a control could not be scored.
        self.left_out: set[str] = set()
        self._plan = plan
        self._run: list[Sequence[Scored]] = [()] * len(plan.slots)
        self._fault: tuple[Entry, Fault] | None = None
        self._sharing = Sharing()

    @property
    def rows(self) -> list[Scored]:
        """The run's, in the order of the plan."""
        return [row for rows in self._run for row in rows]

    @property
    def control_fault(self) -> Fault | None:
        return self._fault[1] if self._fault else None

    def take(self, scores: BatchScores) -> None:
        """Rows that a verdict may still change wait, until they are scored again or settled."""
        for entry, rows in scores.rows.items():
            if scores.open_questions and any(row.reason and not row.fault for row in rows):
                self.waiting[entry] = tuple(map(self._sharing.row, rows))
            else:
                self.waiting.pop(entry, None)
                self._keep(entry, rows)

    def settle(self) -> None:
        while self.waiting:
            self._keep(*self.waiting.popitem())

    def _keep(self, entry: Entry, rows: Sequence[Scored]) -> None:
        position, sheet = entry
        if sheet == RUN:
            self._run[position] = tuple(map(self._sharing.row, rows))
            return
        for row in rows:
            if row.reason:
                self.left_out.add(row.score.case)
            if row.fault and (self._fault is None or entry < self._fault[0]):
                self._fault = entry, row.fault
            task = self._plan.items[row.score.case].reference.task
            self.controls[sheet - ORACLE][task].append(self._sharing.figures(row))
