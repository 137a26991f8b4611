"""Playing and scoring on Dask workers. Dask is imported only once a run asks for them.

The client keeps the run's lock, decides what runs where, asks the judge, and writes every episode and result.
A worker returns its episodes; it writes only usage and files that are named by their content.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from overread.core.model import Pace
from overread.runner.cluster.job import Job, WorkerAgent, agent_for_workers, require_dask
from overread.runner.cluster.processes import WorkerProcesses
from overread.runner.folder import RunFolder
from overread.runner.plan import Plan

if TYPE_CHECKING:
    from overread.runner.cluster.pool import ClusterRunner

__all__ = ["agent_for_workers", "maybe_cluster"]


@asynccontextmanager
async def maybe_cluster(
    plan: Plan, folder: RunFolder, pace: Pace, agent: WorkerAgent | None = None
) -> AsyncIterator["ClusterRunner | None"]:
    """Start or reach the workers that `pace` asks for, if any. The folder must be locked and hold `run.json`."""
    if not pace.distributed:
        yield None
        return
    require_dask()
    async with WorkerProcesses(pace.workers or 0) as processes:
        from overread.runner.cluster.connection import connected
        from overread.runner.cluster.pool import ClusterRunner, WorkerPool

        job = Job.of(plan, folder, pace, agent)
        async with connected(pace, processes) as connection, WorkerPool(connection, job) as pool:
            yield ClusterRunner(pool, plan, folder)
