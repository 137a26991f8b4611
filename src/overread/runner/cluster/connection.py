"""Connecting to a Dask scheduler: the user's for `--cluster`, or one in this process on 127.0.0.1 for `--workers`.

Dask's `LocalCluster` is not used, because its workers import the user's script again and print to standard output.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask.config
from distributed import Client, Scheduler, Security

from overread.core.model import Pace
from overread.errors import InputError
from overread.runner.cluster.processes import DASK_SETTINGS, LISTENING, WorkerProcesses

_CONNECT_SECONDS = 5
_TLS_FIELDS = ("tls_ca_file", "tls_worker_cert", "tls_worker_key")


@dataclass(frozen=True)
class Connection:
    client: Any
    address: str
    processes: WorkerProcesses

    async def workers(self, timeout: float) -> set[str]:
        self.processes.check()
        try:
            async with asyncio.timeout(timeout):
                return set(await self.client.nthreads())
        except Exception as error:
            fix = "Finished work is kept, and the same command carries on."
            raise InputError(f"the scheduler at {self.address} no longer answers", fix=fix) from error

    async def paused(self, timeout: float) -> list[str]:
        """The workers that Dask has paused for lack of memory. They count as present, but start no task."""
        with suppress(Exception):  # `workers` reports a lost scheduler.
            async with asyncio.timeout(timeout):
                workers = (await self.client.scheduler.identity(n_workers=-1))["workers"]
                return [address for address, worker in workers.items() if worker["status"] == "paused"]
        return []


@asynccontextmanager
async def connected(pace: Pace, processes: WorkerProcesses) -> AsyncIterator[Connection]:
    async with AsyncExitStack() as stack:
        # The worker pool reports lost workers and connections itself, so Dask's own messages are silenced.
        for dask_log in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(dask_log.setLevel, dask_log.level)
            dask_log.setLevel(logging.CRITICAL)
        if pace.workers:
            # A scheduler runs any code sent to it, and other users can reach loopback, so it needs a certificate.
            security = Security.temporary()
            with dask.config.set(DASK_SETTINGS):
                scheduler = await Scheduler(port=0, security=security, **LISTENING)
            stack.push_async_callback(scheduler.close)
            stack.push_async_callback(processes.end)
            address = scheduler.address
            processes.join(address, {name: getattr(security, name) for name in _TLS_FIELDS})
        else:
            address, security = str(pace.cluster), None
        yield Connection(await stack.enter_async_context(_client(address, security)), address, processes)


@asynccontextmanager
async def _client(address: str, security: object) -> AsyncIterator[Any]:
    client = None
    try:
        try:
            timeout = 60 if security else _CONNECT_SECONDS
            client = Client(address, asynchronous=True, set_as_default=False, security=security, timeout=timeout)
            async with asyncio.timeout(2 * timeout):
                await client
        except Exception as error:
            cause = f"no Dask scheduler can be reached at {address} ({str(error) or type(error).__name__})"
            raise InputError(cause, fix="Give the address that it prints, as in tcp://HOST:8786.") from error
        yield client
    finally:
        if client:
            with suppress(Exception):
                await asyncio.wait_for(client.close(), _CONNECT_SECONDS)
