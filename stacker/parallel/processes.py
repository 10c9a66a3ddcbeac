"""Worker processes on this machine. Each runs one job at a time, so a crash costs one job."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stacker.core import StackerError, log
from stacker.parallel import devices
from stacker.parallel.calls import JobCall
from stacker.parallel.shared_memory import SharedFile, view_of
from stacker.parallel.workers import JobQueue, QueuedJob, WorkerError, WorkerLost, abandon, cores_for, settle

_ENVIRONMENT = {
    # Each job raises these to the threads it is granted.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # Reusing freed arrays saves the page faults of mapping them anew.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
# The user's script is never imported, so it needs no `__main__` guard. Ctrl-C is the parent's to handle.
_PROGRAM = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[2:]; "
    "from stacker.parallel.serving import serve; serve(int(sys.argv[1]))"
)
# How many workers in a row may die before they have started a job.
_MAX_STARTS = 3

Warn = Callable[[str], None]


def local_workers(jobs: int | None = None) -> "LocalWorkers":
    """The process's pool for this many cores; `None` or -1 for all that it may use."""
    return _pool(cores_for(jobs), os.getpid())


@cache
def _pool(size: int, process: int) -> "LocalWorkers":
    return LocalWorkers(size)


class LocalWorkers(JobQueue):
    """Processes start when first needed, and stay for later jobs. On macOS, PyTorch has processes of its own."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        # By lane, and by whether it is for PyTorch.
        self._processes: dict[tuple[int, bool], _WorkerProcess] = {}
        self._files: weakref.WeakKeyDictionary[Any, SharedFile] = weakref.WeakKeyDictionary()
        self._has_gpu: bool | None = None
        # The libraries and models that failed on the GPU.
        self._on_cpu: set[str] = set()
        atexit.register(self.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return local_workers, (self.size,)

    def _process(self, lane: int, call: JobCall) -> "_WorkerProcess":
        key = lane, "torch" in call.openmp
        with self._lock:
            if key not in self._processes or self._processes[key].ended.is_set():
                self._processes[key] = _WorkerProcess()
            return self._processes[key]

    def _kill(self, lane: int) -> None:
        with self._lock:
            for key in [key for key in self._processes if key[0] == lane]:
                self._processes.pop(key).kill()

    def warm(self, *modules: str) -> None:
        call = replace(JobCall.of(id), imports=modules)
        for lane in range(self.size):
            ask = partial(self._process(lane, call).ask, _request(None, call))
            threading.Thread(target=settle, args=(Future(), ask), daemon=True).start()

    def has_gpu(self) -> bool:
        """The libraries after the first that works are probed when a job needs them."""
        if self._has_gpu is None:
            installed = filter(find_spec, devices.LIBRARIES)
            has_card = devices.load_driver() is not None and self._probe("driver", log.debug)
            self._has_gpu = has_card and any(self._probe(library, log.warning) for library in installed)
        return self._has_gpu

    def _probe(self, library: str, warn: Warn) -> bool:
        call = replace(JobCall.of(id), gpu_users=frozenset([library]))
        self.submit_call(call, None, warn).result()
        return library not in self._on_cpu

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        return self.submit_call(JobCall.of(function, *arguments, threads=threads), shared, log.warning)

    def submit_call(self, call: JobCall, shared: Any, warn: Warn) -> Future[Any]:
        """As `submit`. `warn` is told when the GPU is given up."""
        with self._lock:
            if shared is not None and shared not in self._files:
                self._files[shared] = SharedFile(shared)
                if getattr(shared, "is_large", False):
                    shared.adopt(view_of(self._files[shared].address))
        file, future = None if shared is None else self._files[shared], Future[Any]()

        return self._enqueue(QueuedJob(partial(self._run_call, future, file, call, warn), call.threads, future))

    def _run_call(self, future: Future[Any], file: SharedFile | None, call: JobCall, warn: Warn, lane: int) -> Any:
        """Run a call on the GPU if it may, and on the CPU if that fails."""
        ask, on_cpu = partial(self._ask, lane, future, file, sent=time.time()), replace(call, gpu_users=frozenset())
        if not call.gpu_users or call.gpu_users & self._on_cpu:
            return ask(on_cpu)
        try:
            return ask(call)
        except (WorkerError, StackerError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
        with self._lock:
            if future.done():
                raise CancelledError
            # After one failure on the GPU, a process may fail from then on.
            self._kill(lane)
            failed = call.gpu_users - self._on_cpu
            self._on_cpu |= failed
        try:
            result = ask(on_cpu)
        except (WorkerError, StackerError):
            # The fault is the job's own, so the GPU stays in use.
            self._on_cpu -= failed
            raise
        if failed:
            warn(f"{' or '.join(sorted(failed))} failed on the GPU ({cause}), so it runs on the CPU.")
        return result

    def _ask(self, lane: int, future: Future[Any], file: SharedFile | None, call: JobCall, sent: float) -> Any:
        """Run a call in the lane's process, or in a fresh one if that dies before it has started the call."""
        for starts_left in reversed(range(_MAX_STARTS)):
            with self._lock:
                if future.done():
                    raise CancelledError
                process = self._process(lane, call)
            try:
                return process.ask(_request(file, call, sent))
            except _NotStartedError:
                if not starts_left:
                    raise

    def stop(self, future: Future[Any]) -> None:
        with self._lock:
            if abandon(future):
                for lane, task in self._running.items():
                    if task.future is future:
                        self._kill(lane)
                self._advance()

    def close(self) -> None:
        """End every job and process. Later jobs start new ones."""
        with self._lock:
            for task in (*self._waiting, *self._running.values()):
                abandon(task.future)
            processes, self._processes = self._processes.values(), {}
        for process in processes:
            process.kill()
        for process in processes:
            process.ended.wait(2)


def _request(file: SharedFile | None, call: JobCall, sent: float = 0.0) -> bytes:
    """A job sees the folder, import path and environment that this process has now."""
    surroundings = str(Path.cwd()), sys.path, os.environ | _ENVIRONMENT
    return pickle.dumps((file and file.address, call, sent, surroundings))


class _NotStartedError(WorkerLost):
    """The worker died while it was idle or starting up, so none of the job has run."""


class _WorkerProcess:
    def __init__(self) -> None:
        self.ended, self._turn = threading.Event(), threading.Lock()
        started: Future[subprocess.Popen[bytes]] = Future()
        threading.Thread(target=self._keep, args=(started,), daemon=True).start()
        self._child: Any = started.result()

    def _keep(self, started: "Future[subprocess.Popen[bytes]]") -> None:
        """Linux kills the process when the thread that started it ends, so this one lasts as long as it does."""
        command = [sys.executable, "-Pc", _PROGRAM, str(os.getpid()), *map(str, sys.path)]
        pipe, environment = subprocess.PIPE, os.environ | _ENVIRONMENT
        settle(started, lambda: subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment))
        if not started.exception():
            started.result().wait()
        self.ended.set()

    def ask(self, request: bytes) -> Any:
        with self._turn:
            has_started = False
            try:
                self._child.stdin.write(request)
                self._child.stdin.flush()
                while (answer := pickle.load(self._child.stdout)) is None:
                    has_started = True
            except (EOFError, OSError, pickle.UnpicklingError):
                self.ended.wait(2)
                self.kill()
                self.ended.set()
                raise (WorkerLost if has_started else _NotStartedError)(_last_words(self._child.returncode)) from None
        result, failure, is_mistake = answer
        if failure is not None:
            raise (StackerError if is_mistake else WorkerError)(failure)
        return result

    def kill(self) -> None:
        """With whatever processes a learner started."""
        import psutil

        children = []
        if self._child.returncode is None:
            with suppress(psutil.Error):
                children = psutil.Process(self._child.pid).children(recursive=True)
        for process in (self._child, *children):
            with suppress(psutil.Error):
                process.kill()


def _last_words(code: int | None) -> str:
    if code == -9:
        return "Its worker process was killed, most likely for lack of memory. Use fewer jobs, rows or features."
    if code is not None and code < 0:
        return f"Its worker process crashed ({signal.strsignal(-code)}). Check the learner's parameters and code."
    return f"Its worker process exited with code {code}. Check the learner's parameters and code."
