"""Worker processes on this machine. Each runs one job at a time, so a crash costs one job."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from stacker.core import StackerError
from stacker.store.code import dumps
from stacker.training.sharing import SharedFile, view_of
from stacker.training.workers import Lanes, Task, WorkerError, abandon, cores_for, settle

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
    "from stacker.training.serving import serve; serve(int(sys.argv[1]))"
)


def local_workers(jobs: int | None = None) -> "LocalWorkers":
    """The process's pool for this many cores; `None` or -1 for all that it may use."""
    return _pool(cores_for(jobs), os.getpid())


@cache
def _pool(size: int, process: int) -> "LocalWorkers":
    return LocalWorkers(size)


class LocalWorkers(Lanes):
    """Processes start when first needed, and stay for later jobs."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._processes: dict[int, _Process] = {}
        self._files: weakref.WeakKeyDictionary[Any, SharedFile] = weakref.WeakKeyDictionary()
        atexit.register(self.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return local_workers, (self.size,)

    def _process(self, lane: int) -> "_Process":
        with self._lock:
            if lane not in self._processes or self._processes[lane].ended.is_set():
                self._processes[lane] = _Process()
            return self._processes[lane]

    def warm(self, *modules: str) -> None:
        request = _request(None, dumps((_import, modules)), 1)
        for lane in range(self.size):
            ask = partial(self._process(lane).ask, request)
            threading.Thread(target=settle, args=(Future(), ask), daemon=True).start()

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        with self._lock:
            if shared not in self._files:
                self._files[shared] = SharedFile(shared)
                if getattr(shared, "is_large", False):
                    shared.adopt(view_of(self._files[shared].address))
        file, future = self._files[shared], Future[Any]()
        call = dumps((function, arguments))

        def work(lane: int) -> Any:
            with self._lock:
                process = None if future.done() else self._process(lane)
            return process and process.ask(_request(file, call, threads))

        return self._enqueue(Task(work, threads, future))

    def stop(self, future: Future[Any]) -> None:
        with self._lock:
            if abandon(future):
                for lane, task in self._running.items():
                    if task.future is future and lane in self._processes:
                        self._processes.pop(lane).kill()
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


def _request(file: SharedFile | None, call: bytes, threads: int) -> bytes:
    """A job sees the folder, import path and environment that this process has now."""
    surroundings = str(Path.cwd()), sys.path, os.environ | _ENVIRONMENT
    return pickle.dumps((file and file.address, call, threads, surroundings))


def _import(shared: None, *modules: str) -> None:
    for module in modules:
        import_module(module)


class _Process:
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
            try:
                self._child.stdin.write(request)
                self._child.stdin.flush()
                result, failure, is_mistake = pickle.load(self._child.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.ended.wait(2)
                self.kill()
                raise WorkerError(_last_words(self._child.returncode)) from None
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
