"""`--workers`: a scheduler in this process, and workers that end with it.

Dask's `LocalCluster` is not used: its workers import the user's script again, and print into the result.
"""

import asyncio
import json
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Self

import dask.config
from distributed import Scheduler, Security, Worker

from overread.runner.cluster.processes import TIDY_SECONDS, WorkerProcesses

# Dask opens an HTTP port even without a dashboard. This one serves nothing.
_LISTENING: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tls",
    "dashboard": False,
    "dashboard_address": "127.0.0.1:0",
}
_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.diagnostics.nvml": False,
    # These only feed the dashboard, and take processor time from episodes.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "60s",
    "distributed.admin.system-monitor.gil.enabled": False,
}
_TLS_FIELDS = ("tls_ca_file", "tls_worker_cert", "tls_worker_key")


class LocalWorkers:
    """A scheduler runs any code sent to it, and other users can reach loopback. So it takes a one-off certificate."""

    def __init__(self, processes: WorkerProcesses) -> None:
        self._processes = processes
        self.security: Any = Security.temporary()

    async def __aenter__(self) -> Self:
        with dask.config.set(_SETTINGS):
            self._scheduler = await Scheduler(port=0, security=self.security, **_LISTENING)
        self.address: str = self._scheduler.address
        self._processes.join(self.address, {name: getattr(self.security, name) for name in _TLS_FIELDS})
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._processes.end()
        await self._scheduler.close()


def serve() -> None:
    """A worker process. Its standard input closes when the client ends, however it ends."""
    from overread.runner.cluster.worker import engagements

    if not (line := sys.stdin.readline()):
        return
    told = json.loads(line)
    from_client, to_client = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    ending = threading.Event()

    def end() -> None:
        ending.wait()
        # Interrupted episodes get a moment to remove their sandboxes.
        deadline = time.monotonic() + TIDY_SECONDS
        while engagements and time.monotonic() < deadline:
            for engagement in list(engagements.values()):
                engagement.lease.ended = True
            time.sleep(0.02)
        os.killpg(0, signal.SIGKILL)

    async def work() -> None:
        security = Security(require_encryption=True, **told["tls"])
        worker = await Worker(told["address"], nthreads=1, memory_limit=0, security=security, **_LISTENING)
        with suppress(BrokenPipeError):
            os.write(to_client, b"started\n")
        await worker.finished()
        ending.set()
        await asyncio.Future()

    def watch_client() -> None:
        os.read(from_client, 1)
        ending.set()

    for target in (end, watch_client):
        threading.Thread(target=target, daemon=True).start()
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set(_SETTINGS)
    asyncio.run(work())
