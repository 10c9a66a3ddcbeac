"""Workers in this process. They start at once and write nothing, but a job cannot be killed or survive a crash."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from stacker.core.openmp import can_clash, needs_own_process
from stacker.parallel.calls import JobCall, on_gpu
from stacker.parallel.processes import local_workers
from stacker.parallel.thread_limits import limit_threads
from stacker.parallel.workers import JobQueue, QueuedJob, cores_for, settle


def thread_workers(jobs: int | None = None) -> "ThreadWorkers":
    """Workers in this process for this many cores; `None` or -1 for all. With one, jobs run in the caller's thread."""
    return ThreadWorkers(cores_for(jobs))


class ThreadWorkers(JobQueue):
    """Runs jobs in threads. One that could harm this process (GPU, clashing libraries) goes to a worker process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return thread_workers, (self.size,)

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        call = JobCall.of(function, *arguments, threads=threads) if on_gpu(arguments) or can_clash() else None

        def work(slot: int = 0) -> Any:
            if call and (call.gpu_users or needs_own_process(call.openmp)):
                return local_workers(self.size).submit(function, shared, *arguments, threads=threads).result()
            with limit_threads(threads):
                return function(shared, *arguments)

        future: Future[Any] = Future()
        if self.size > 1:
            return self._enqueue(QueuedJob(work, threads, future))
        settle(future, work)
        return future

    def has_gpu(self) -> bool:
        return local_workers(self.size).has_gpu()
