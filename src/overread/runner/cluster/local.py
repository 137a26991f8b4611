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

from overread.errors import InputError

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
}
_START = (
    "import json, sys; told = json.loads(sys.stdin.readline()); sys.path[:] = told['path'];"
    f"from {__name__} import serve; serve(told['address'], told['tls'])"
)
_TLS_FIELDS = ("tls_ca_file", "tls_worker_cert", "tls_worker_key")
_TIDY_SECONDS = 3
_FAILED_STARTS = 3


class LocalWorkers:
    """A scheduler runs any code sent to it, and other users can reach loopback. So it takes a one-off certificate."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.security: Any = Security.temporary()

    async def __aenter__(self) -> Self:
        with dask.config.set(_SETTINGS):
            self._scheduler = await Scheduler(port=0, security=self.security, **_LISTENING)
        self.address: str = self._scheduler.address
        self._keepers = [asyncio.create_task(self._keep_one()) for _ in range(self._count)]
        return self

    async def __aexit__(self, *_: object) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        await self._scheduler.close()

    def check(self) -> None:
        for keeper in self._keepers:
            if keeper.done():
                keeper.result()

    async def _keep_one(self) -> None:
        """Start a worker, and another whenever it dies."""
        tls = {name: getattr(self.security, name) for name in _TLS_FIELDS}
        told = json.dumps({"path": list(map(str, sys.path)), "address": self.address, "tls": tls})
        failed_starts = 0
        while failed_starts < _FAILED_STARTS:
            pipe = asyncio.subprocess.PIPE
            # In a session of its own it does not get the terminal's Ctrl-C, and its children can be ended with it.
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-u", "-c", _START, stdin=pipe, stdout=pipe, start_new_session=True
            )
            assert process.stdin and process.stdout
            try:
                process.stdin.write(f"{told}\n".encode())
                failed_starts = 0 if await process.stdout.readline() else failed_starts + 1
                await _exit_of(process)
            finally:
                process.stdin.close()
                with suppress(TimeoutError):
                    await asyncio.wait_for(_exit_of(process), _TIDY_SECONDS + 1)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        raise InputError("a worker process cannot start", fix="Its own message is above.")


async def _exit_of(process: asyncio.subprocess.Process) -> None:
    """`wait` would also wait for pipes that the worker's children may hold."""
    while process.returncode is None:
        await asyncio.sleep(0.02)


def serve(address: str, tls: dict[str, str]) -> None:
    """A worker process. Its standard input closes when the client ends, however it ends."""
    from overread.runner.cluster.worker import engagements

    from_client, to_client = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    ending = threading.Event()

    def end() -> None:
        ending.wait()
        # Interrupted episodes get a moment to remove their sandboxes.
        deadline = time.monotonic() + _TIDY_SECONDS
        while engagements and time.monotonic() < deadline:
            for engagement in list(engagements.values()):
                engagement.lease.ended = True
            time.sleep(0.02)
        os.killpg(0, signal.SIGKILL)

    async def work() -> None:
        security = Security(require_encryption=True, **tls)
        worker = await Worker(address, nthreads=1, memory_limit=0, security=security, **_LISTENING)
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
