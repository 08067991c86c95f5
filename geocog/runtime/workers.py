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


def _start(places: Any, start: Callable[[], Callable[[Any], Any]]) -> None:
    global _work
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    processor.keep_to_share(*places.get())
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
    context = multiprocessing.get_context("spawn")
    places = context.SimpleQueue()
    for worker in range(workers):
        places.put((worker, workers))
    with ProcessPoolExecutor(workers, context, _start, (places, start)) as pool:
        try:
            yield from pool.map(_do, items, chunksize=min(1 + len(items) // (8 * workers), 32))
        finally:
            pool.shutdown(cancel_futures=True)
