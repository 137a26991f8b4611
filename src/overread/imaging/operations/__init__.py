"""Segmentation, registration and measurement as pure functions, and `isolated`, which runs one in its own process.

That process can be stopped, and computes on one thread: sums split over threads differ in their last digits with the
number of threads, and an optimiser magnifies that.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from overread.errors import InputError, Unavailable

T = TypeVar("T")

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
# The limit counts processor time, so that a busy machine costs the agent nothing. These bound the wait itself.
_WAIT_FACTOR, _LEAST_WAIT_SECONDS = 20, 60


class OperationError(Exception):
    """The operation cannot be done as asked. The message says what to change."""


def isolated(work: Callable[[], T], *, seconds: float) -> T:
    """Run `work` for at most `seconds` of processor time. It must be picklable, such as a `partial` of a function."""
    settings = dict.fromkeys(_THREAD_SETTINGS, "1") | {
        "PYTHONPATH": os.pathsep.join(entry or "." for entry in sys.path),
        "PYTHONHASHSEED": "0",
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    }
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({seconds})"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | settings, start_new_session=True
    ) as child:
        try:
            reply, log = child.communicate(pickle.dumps(work, protocol=pickle.HIGHEST_PROTOCOL))
        finally:
            # The whole group, since a bundle may have started workers of its own.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode == -signal.SIGPROF:
        raise OperationError(f"The operation was stopped at its limit of {seconds:g} seconds. Ask for less.")
    if child.returncode == -signal.SIGALRM:
        raise Unavailable("operation_stalled", "an operation waited far longer than it computed")
    if child.returncode:
        last = log.decode(errors="replace").strip()[-1500:]
        raise Unavailable("operation_failed", f"its process ended with status {child.returncode}. {last}")
    outcome: T | Exception = pickle.loads(reply)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def serve(seconds: float) -> None:
    """Do the work in the child process. The timers' signals end it even in compiled code, or if its parent died."""
    for timer in (signal.SIGALRM, signal.SIGPROF):
        signal.signal(timer, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, max(_WAIT_FACTOR * seconds, _LEAST_WAIT_SECONDS))
    with os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # What a library prints must not mix with the reply.
        work = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            outcome: Any = work()
        except (OperationError, InputError) as error:
            outcome = error
        signal.setitimer(signal.ITIMER_PROF, 0)
        pickle.dump(outcome, replies, protocol=pickle.HIGHEST_PROTOCOL)
