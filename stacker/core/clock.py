"""The clock that budgets and time limits are read from. Tests pass a simulated one."""

import threading
import time
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Self

_TICK, _MIN_PAUSE = 0.5, 3.0


class Clock:
    """The wall clock."""

    def now(self) -> float:
        return time.time()

    def wait(self, futures: Collection[Future[Any]], seconds: float) -> None:
        """Return when one of the futures is done, or after `seconds`."""
        wait(futures, seconds, FIRST_COMPLETED)

    def pauses(self) -> "Pauses":
        return Pauses()


class Pauses:
    """Measures, while entered, how long this process was suspended: the long gaps between the ticks of a thread."""

    def __init__(self) -> None:
        self._total, self._last, self._done = 0.0, time.time(), threading.Event()

    @property
    def seconds(self) -> float:
        gap = time.time() - self._last
        return self._total + (gap if gap > _MIN_PAUSE else 0.0)

    def _tick(self) -> None:
        while not self._done.wait(_TICK):
            self._total, self._last = self.seconds, time.time()

    def __enter__(self) -> Self:
        self._last = time.time()
        threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
