"""The `Workers` protocol, the errors of a job, and the queue behind this machine's workers."""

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
from typing import Any, Protocol, TypeVar, runtime_checkable

from stacker.core import StackerError
from stacker.core.resources import cpu_count

T = TypeVar("T")

# The folders whose frames are left out of a traceback.
_PLUMBING = (Path(__file__).parent, Path(futures.__file__).parent)


@runtime_checkable
class Workers(Protocol):
    """Where jobs run. `size` is the number of cores, and `is_local` says that they are this machine's.

    A subclass need only define `submit` and `has_gpu`.
    """

    size: int
    is_local: bool

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        """Run `function(shared, *arguments)` when `threads` cores are free.

        `shared` is large, and travels to each worker once.
        """

    def share(self, shared: T) -> T:
        """An equal object that reads its arrays from the local workers' copy; without such a copy, `shared` itself."""
        return shared

    def warm(self, *modules: str) -> None:
        """Start the workers importing, while the caller does something else. Threads have nothing to start."""
        return None

    def stop(self, future: Future[Any]) -> None:
        """End a job now, whether it runs or waits."""
        abandon(future)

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
    """The number of cores to use. `None` or -1 asks for all that this process may use."""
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
    """Fail a future as stopped, and return whether it was still pending."""
    with suppress(InvalidStateError):
        future.set_exception(WorkerError("It was stopped."))
        return True
    return False


@dataclass(frozen=True, eq=False)
class QueuedJob:
    """A job in a `JobQueue`. `work` takes the number of the slot that it runs in."""

    work: Callable[[int], Any]
    threads: int
    future: Future[Any]


class JobQueue(Workers):
    """Starts jobs in order, each in the lowest free slot, with never more threads at work than `size`."""

    is_local = True

    def __init__(self, size: int) -> None:
        self.size = size
        self._lock = threading.RLock()
        self._waiting: deque[QueuedJob] = deque()
        self._running: dict[int, QueuedJob] = {}

    def _enqueue(self, job: QueuedJob) -> Future[Any]:
        with self._lock:
            self._waiting.append(job)
            self._advance()
        return job.future

    def _advance(self) -> None:
        """Start the waiting jobs that fit. The caller holds the lock."""
        while self._waiting:
            job, busy = self._waiting[0], sum(other.threads for other in self._running.values())
            if job.future.done():
                self._waiting.popleft()
            elif busy and busy + job.threads > self.size:
                return
            else:
                slot = min(set(range(self.size)) - set(self._running))
                self._running[slot] = self._waiting.popleft()
                threading.Thread(target=self._run, args=(slot, job), daemon=True).start()

    def _run(self, slot: int, job: QueuedJob) -> None:
        def work() -> Any:
            try:
                return job.work(slot)
            finally:
                with self._lock:
                    del self._running[slot]
                    self._advance()

        settle(job.future, work)
