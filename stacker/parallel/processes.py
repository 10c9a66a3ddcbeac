"""Worker processes on this machine. Each runs one job at a time, so a crash costs one job."""

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stacker.core import StackerError, log
from stacker.parallel import devices
from stacker.parallel.calls import JobCall
from stacker.parallel.child_process import ONE_THREAD, ChildProcess
from stacker.parallel.shared_memory import SharedFile, view_of
from stacker.parallel.workers import JobQueue, QueuedJob, T, WorkerError, abandon, cores_for, settle

# Reusing freed arrays saves the page faults of mapping them anew.
_ENVIRONMENT = ONE_THREAD | {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}

Warn = Callable[[str], None]


def local_workers(jobs: int | None = None) -> "LocalWorkers":
    """This process's pool for this many cores; `None` or -1 for all that it may use."""
    return _pool(cores_for(jobs), os.getpid())


@cache
def _pool(size: int, pid: int) -> "LocalWorkers":
    """A forked process has another `pid`, and so pools of its own."""
    return LocalWorkers(size)


class LocalWorkers(JobQueue):
    """A pool with a process for each slot, which stays for later jobs. On macOS, PyTorch has processes of its own."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        # By slot, and by whether it is for PyTorch.
        self._processes: dict[tuple[int, bool], ChildProcess] = {}
        self._files: weakref.WeakKeyDictionary[Any, SharedFile] = weakref.WeakKeyDictionary()
        self._has_gpu: bool | None = None
        # The libraries and models that failed on the GPU.
        self._on_cpu: set[str] = set()
        atexit.register(self.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return local_workers, (self.size,)

    def _process(self, slot: int, call: JobCall) -> ChildProcess:
        key = slot, "torch" in call.openmp
        with self._lock:
            return self._processes.setdefault(key, ChildProcess("stacker.parallel.serving", _ENVIRONMENT))

    def _kill(self, slot: int) -> None:
        """End a slot's processes. The caller holds the lock."""
        for key in [key for key in self._processes if key[0] == slot]:
            self._processes.pop(key).close()

    def _file(self, shared: Any) -> SharedFile:
        with self._lock:
            if shared not in self._files:
                self._files[shared] = SharedFile(shared)
            return self._files[shared]

    def share(self, shared: T) -> T:
        return view_of(self._file(shared).address)

    def warm(self, *modules: str) -> None:
        call = replace(JobCall.of(id), imports=modules)
        for slot in range(self.size):
            (process := self._process(slot, call)).warm()
            threading.Thread(target=settle, args=(Future(), partial(_run_in, process, call)), daemon=True).start()

    def has_gpu(self) -> bool:
        """Probe the driver, and then libraries until one works. The others are probed when a job needs them."""
        if self._has_gpu is None:
            installed = filter(find_spec, devices.LIBRARIES)
            has_card = devices.load_driver() is not None and self._probe("driver", log.debug)
            self._has_gpu = has_card and any(self._probe(library, log.warning) for library in installed)
        return self._has_gpu

    def _probe(self, library: str, warn: Warn) -> bool:
        self.submit_call(replace(JobCall.of(id), gpu_users=frozenset([library])), warn=warn).result()
        return library not in self._on_cpu

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        call = JobCall.of(function, *arguments, threads=threads)
        return self.submit_call(call, None if shared is None else self._file(shared))

    def submit_call(self, call: JobCall, file: SharedFile | None = None, warn: Warn = log.warning) -> Future[Any]:
        """As `submit`, with the shared data in `file`. `warn` is told when the GPU is given up."""
        future = Future[Any]()
        return self._enqueue(QueuedJob(partial(self._run_call, future, file, call, warn), call.threads, future))

    def _run_call(self, future: Future[Any], file: SharedFile | None, call: JobCall, warn: Warn, slot: int) -> Any:
        """Run a call on the GPU if it may, and on the CPU if that fails."""
        sent, on_cpu = time.time(), replace(call, gpu_users=frozenset())

        def attempt(call: JobCall) -> Any:
            with self._lock:
                if future.done():
                    raise CancelledError
                process = self._process(slot, call)
            return _run_in(process, call, file, sent)

        if not call.gpu_users or call.gpu_users & self._on_cpu:
            return attempt(on_cpu)
        try:
            return attempt(call)
        except (WorkerError, StackerError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
        with self._lock:
            if future.done():
                raise CancelledError
            # After one failure on the GPU, a process may fail from then on.
            self._kill(slot)
            failed = call.gpu_users - self._on_cpu
            self._on_cpu |= failed
        try:
            result = attempt(on_cpu)
        except Exception:
            # The fault is the job's own, or it was stopped, so the GPU stays in use.
            self._on_cpu -= failed
            raise
        if failed:
            warn(f"{' or '.join(sorted(failed))} failed on the GPU ({cause}), so it runs on the CPU.")
        return result

    def stop(self, future: Future[Any]) -> None:
        with self._lock:
            if abandon(future):
                for slot, job in self._running.items():
                    if job.future is future:
                        self._kill(slot)
                self._advance()

    def close(self) -> None:
        """End every job and process. Later jobs start new ones."""
        with self._lock:
            for job in (*self._waiting, *self._running.values()):
                abandon(job.future)
            processes, self._processes = self._processes.values(), {}
        for process in processes:
            process.close()
        for process in processes:
            process.join()


def _run_in(process: ChildProcess, call: JobCall, file: SharedFile | None = None, sent: float = 0.0) -> Any:
    """Run a call in a worker, with the folder, import path and environment that this process has now."""
    return process.call(file and file.address, call, sent, (str(Path.cwd()), sys.path, os.environ | _ENVIRONMENT))
