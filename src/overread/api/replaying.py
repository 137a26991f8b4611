"""`replay`."""

from overread.api.common import PathLike, as_path
from overread.core.services import Services
from overread.errors import InputError
from overread.runner.folder import TOOL_CACHE, RunFolder
from overread.runner.replay import Replayed, replay_run


def replay(run: PathLike, *, benchmark: PathLike | None = None, trust_code: bool = False) -> Replayed:
    """Repeat a run's recorded actions in fresh environments and score them again, changing nothing in the run.

    The result's `difference` is the first thing that is not as recorded, or None.
    `benchmark` is needed only if the benchmark's folder has moved.
    """
    folder = RunFolder(as_path(run))
    plan = folder.plan(as_path(benchmark) if benchmark else None)
    if (code := plan.suite.playing().outside_code) and not trust_code:
        raise InputError(
            f"replaying it would run the code in {code}", file=folder.root, fix="If you trust that, add --trust-code."
        )
    if plan.suite.playing().reproducible and folder.record().submission is None:
        plan.suite.start(Services(folder.root / TOOL_CACHE))
    return replay_run(plan, folder)
