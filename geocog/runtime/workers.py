"""Shares work among processes that each have cores of their own."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from geocog.ros.processes import end_with_parent
from geocog.runtime import processor

Item = TypeVar("Item")
Result = TypeVar("Result")
_work: Callable[[Any], Any]


def _start(cores: Any, start: Callable[[], Callable[[Any], Any]]) -> None:
    global _work
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.sched_setaffinity(0, cores.get())
    os.environ["OMP_NUM_THREADS"] = str(processor.cores())
    _work = start()


def _do(item: Any) -> Any:
    return _work(item)


def shared(
    start: Callable[[], Callable[[Item], Result]], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    """Each worker calls `start` once, and what that returns on its batches of `items`."""
    if (workers := min(workers, len(items))) <= 1:
        yield from map(start(), items) if items else ()
        return
    context, allowed = multiprocessing.get_context("spawn"), sorted(os.sched_getaffinity(0))
    cores = context.SimpleQueue()
    for worker in range(workers):
        cores.put(allowed[worker % len(allowed) :: workers])
    with ProcessPoolExecutor(workers, context, _start, (cores, start)) as pool:
        try:
            yield from pool.map(_do, items, chunksize=min(1 + len(items) // (8 * workers), 32))
        finally:
            pool.shutdown(cancel_futures=True)
