"""Running coroutines from ordinary code, and limiting how many run at once."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T], *, threads: int) -> T:
    """Run `work` on a new event loop. This also works where a loop is already running, as in a notebook."""

    async def with_threads() -> T:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads + 2))
        return await work

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as outside:
            return outside.submit(asyncio.run, with_threads()).result()
    return asyncio.run(with_threads())


async def for_each(values: Iterable[T], work: Callable[[T], Awaitable[None]], *, at_once: int) -> None:
    """Call `work` on each value, `at_once` at a time. The first error cancels the rest and is raised unwrapped."""
    remaining = iter(values)

    async def worker() -> None:
        for value in remaining:
            # Inspect keeps each request, images and all, in a context variable. A task per value frees it.
            await asyncio.ensure_future(work(value))

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
