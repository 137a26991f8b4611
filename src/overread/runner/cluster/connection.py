"""Reaching a scheduler: the user's, or one of our own on loopback."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import dask.config
from distributed import Client, Scheduler, Security

from overread.core.model import Pace
from overread.errors import InputError
from overread.runner.cluster.processes import DASK_SETTINGS, LISTENING, WorkerProcesses

_CONNECT_SECONDS = 5
_TLS_FIELDS = ("tls_ca_file", "tls_worker_cert", "tls_worker_key")


class _LocalScheduler:
    """A scheduler runs any code sent to it, and other users can reach loopback. So it takes a one-off certificate."""

    def __init__(self, processes: WorkerProcesses) -> None:
        self._processes = processes
        self.security: Any = Security.temporary()

    async def __aenter__(self) -> Self:
        with dask.config.set(DASK_SETTINGS):
            self._scheduler = await Scheduler(port=0, security=self.security, **LISTENING)
        self.address: str = self._scheduler.address
        self._processes.join(self.address, {name: getattr(self.security, name) for name in _TLS_FIELDS})
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._processes.end()
        await self._scheduler.close()


@dataclass(frozen=True)
class Connection:
    client: Any
    address: str
    check: Callable[[], None] = lambda: None

    async def workers(self, timeout: float) -> set[str]:
        self.check()
        try:
            async with asyncio.timeout(timeout):
                return set(await self.client.nthreads())
        except Exception as error:
            fix = "Finished work is kept, and the same command carries on."
            raise InputError(f"the scheduler at {self.address} no longer answers", fix=fix) from error

    async def paused(self, timeout: float) -> list[str]:
        """Workers that are short of memory. They count as present, but start no task."""
        with suppress(Exception):  # `workers` reports a lost scheduler.
            async with asyncio.timeout(timeout):
                workers = (await self.client.scheduler.identity(n_workers=-1))["workers"]
                return [address for address, worker in workers.items() if worker["status"] == "paused"]
        return []


@asynccontextmanager
async def connected(pace: Pace, processes: WorkerProcesses) -> AsyncIterator[Connection]:
    async with AsyncExitStack() as stack:
        # What Dask has to say of lost workers and connections, the crew says in the run's terms.
        for dask_log in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(dask_log.setLevel, dask_log.level)
            dask_log.setLevel(logging.CRITICAL)
        if pace.workers:
            local = await stack.enter_async_context(_LocalScheduler(processes))
            client = await stack.enter_async_context(_client(local.address, local.security))
            yield Connection(client, local.address, processes.check)
        else:
            address = str(pace.cluster)
            yield Connection(await stack.enter_async_context(_client(address, None)), address)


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
