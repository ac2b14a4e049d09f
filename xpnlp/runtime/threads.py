"""Plain Python threads, for work that releases the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from xpnlp.checks import checked_number
from xpnlp.runtime import cgroups

MAX_WORKERS = 4096

Item = TypeVar("Item")
Result = TypeVar("Result")


def allowed_cores() -> set[int]:
    """Return the numbers of the cores that the system lets this process run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def available_cores(processes: int = 1) -> int:
    """Return the default number of threads, for each of so many processes on the same cores.

    It honours the affinity, every CPU quota, and OMP_NUM_THREADS, which counts for one process.
    """
    cores = max(min([len(allowed_cores()), *cgroups.core_limits()]) // processes, 1)
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # "4,2" is nested.
    if asked.isdecimal() and int(asked) > 0:
        return min(cores, int(asked))
    return cores


def checked_workers(workers: int | None) -> int:
    """Return a valid number of threads. -1 and None mean `available_cores()`."""
    if workers in (None, -1):
        return available_cores()
    return checked_number("workers", workers, int, 1, MAX_WORKERS)


@contextmanager
def thread_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool that drops its waiting jobs on an error or Ctrl-C."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="xpnlp")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def run_shares(work: Callable[[int], object], shares: int) -> None:
    """Call work(0) to work(shares - 1) at the same time, the first on this thread."""
    with thread_pool(shares) as pool:
        others = [pool.submit(work, share) for share in range(1, shares)]
        work(0)
        for other in others:
            other.result()


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, most: int = 8
) -> Iterator[Result]:
    """Yield `map(function, items)`, from threads that stay only a few items ahead."""
    workers = min(workers, most)  # One thread takes the results, and cannot keep up with more.
    pending: deque[Future[Result]] = deque()
    with thread_pool(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
