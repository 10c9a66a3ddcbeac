"""What a session asks of the place where jobs run, and the queue that this machine's workers share."""

import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from stacker.core import StackerError
from stacker.core.resources import cpu_count

# The folders whose frames are left out of a traceback.
_PLUMBING = (Path(__file__).parent, Path(futures.__file__).parent)


@runtime_checkable
class Workers(Protocol):
    size: int

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        """Run `function(shared, *arguments)` when `threads` cores are free.

        `shared` is large, and travels to each worker once.
        """

    def warm(self, *modules: str) -> None:
        """Start the workers importing, while the caller does something else."""

    def stop(self, future: Future[Any]) -> None:
        """End a job now, whether it runs or waits."""

    def has_gpu(self) -> bool:
        """Whether a real operation of some learner's library has succeeded on a GPU."""


class WorkerError(Exception):
    """A job failed in another process. The message's first line is the cause, and any traceback follows it."""


class WorkerLost(WorkerError):
    """A job's worker was killed, crashed or disappeared, so the job itself may be sound."""


def describe(error: BaseException) -> str:
    """The cause of a failure, and then its traceback unless it is a user's mistake."""
    if isinstance(error, WorkerError):
        return str(error)
    cause = f"{type(error).__name__}: {str(error).strip()}"
    if isinstance(error, MemoryError):
        cause = f"It ran out of memory. Use fewer jobs, rows or features. {error}".strip()
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if Path(frame.filename).parent not in _PLUMBING]
    if isinstance(error, StackerError) or not trace.stack:
        return cause
    return "".join([cause, "\n", *trace.format()]).strip()


def cores_for(jobs: int | None) -> int:
    """`None` or -1 asks for all the cores that this process may use."""
    if jobs is not None and (not isinstance(jobs, Integral) or (jobs < 1 and jobs != -1)):
        raise StackerError(f"jobs must be 1 or more, not {jobs!r}.")
    return int(cpu_count() if jobs is None or jobs == -1 else min(jobs, cpu_count()))


def settle(future: Future[Any], work: Callable[[], Any]) -> None:
    """Give a future the result or the exception of `work`, unless it was stopped meanwhile."""
    with suppress(InvalidStateError):
        try:
            result = work()
        except (Exception, SystemExit) as error:
            future.set_exception(error)
        else:
            future.set_result(result)


def abandon(future: Future[Any]) -> bool:
    """Fail a future, and say whether it was still open."""
    with suppress(InvalidStateError):
        future.set_exception(WorkerError("It was stopped."))
        return True
    return False


@dataclass(frozen=True, eq=False)
class QueuedJob:
    """`work` takes the number of the lane that it runs in."""

    work: Callable[[int], Any]
    threads: int
    future: Future[Any]


class JobQueue:
    """Starts tasks in order, each in the lowest free lane, with never more threads at work than `size`."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._lock = threading.RLock()
        self._waiting: deque[QueuedJob] = deque()
        self._running: dict[int, QueuedJob] = {}

    def _enqueue(self, task: QueuedJob) -> Future[Any]:
        with self._lock:
            self._waiting.append(task)
            self._advance()
        return task.future

    def _advance(self) -> None:
        while self._waiting:
            task, busy = self._waiting[0], sum(task.threads for task in self._running.values())
            if task.future.done():
                self._waiting.popleft()
            elif busy and busy + task.threads > self.size:
                return
            else:
                lane = min(set(range(self.size)) - set(self._running))
                self._running[lane] = self._waiting.popleft()
                threading.Thread(target=self._run, args=(lane, task), daemon=True).start()

    def _run(self, lane: int, task: QueuedJob) -> None:
        def work() -> Any:
            try:
                return task.work(lane)
            finally:
                with self._lock:
                    del self._running[lane]
                    self._advance()

        settle(task.future, work)
