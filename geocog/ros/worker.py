"""A thread that always takes the newest item."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class NewestOnly(Generic[T]):
    """Calls `work` off the caller's thread. `skipped` counts items replaced while they waited.

    `idle` is set while there is no item in hand or waiting. `done` counts the finished ones.
    """

    def __init__(self, work: Callable[[T], None]) -> None:
        self.skipped = self.done = 0
        self.idle = threading.Event()
        self.idle.set()
        self._work = work
        self._waiting: T | None = None
        self._stopped = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def offer(self, item: T) -> None:
        with self._changed:
            self.skipped += self._waiting is not None
            self._waiting = item
            self.idle.clear()
            self._changed.notify()

    def stop(self) -> None:
        """Return once the item in hand is finished."""
        with self._changed:
            self._stopped = True
            self._changed.notify()
        self._thread.join()
        self.idle.set()

    def _run(self) -> None:
        while True:
            with self._changed:
                if self._waiting is None:
                    self.idle.set()
                self._changed.wait_for(lambda: self._stopped or self._waiting is not None)
                item, self._waiting = self._waiting, None
                if self._stopped or item is None:
                    return
            self._work(item)
            self.done += 1
