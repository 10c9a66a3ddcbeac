"""Where jobs run: worker processes on this machine, each on its own so that a crash costs one job."""

import atexit
import os
import shutil
import signal
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import loky

from stacker.core import StackerError

_ENVIRONMENT = {
    # Each job raises these to the threads it is granted.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # Reusing freed arrays saves the page faults of mapping them anew.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


class Workers(Protocol):
    size: int

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        """Run `function(shared, *arguments)`. `shared` is large, and travels to each worker once."""

    def warm(self, *modules: str) -> None:
        """Start the workers importing, while the caller does something else."""

    def stop(self, future: Future[Any]) -> None:
        """End a job now."""


def local_workers(jobs: int | None = None) -> "LocalWorkers":
    """The process's pool for this many cores; `None` or -1 for all that it may use."""
    if jobs is not None and jobs < 1 and jobs != -1:
        raise StackerError(f"jobs must be 1 or more, not {jobs}.")
    cores = loky.cpu_count()
    return _pool(cores if jobs in (None, -1) else min(jobs or 1, cores))


@cache
def _pool(size: int) -> "LocalWorkers":
    return LocalWorkers(size)


class LocalWorkers:
    """Processes start when first needed. Shared arrays are memory-mapped from one scratch file."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._executors: list[Any] = [None] * size
        self._running: dict[Future[Any], int] = {}
        self._files: weakref.WeakKeyDictionary[Any, Path] = weakref.WeakKeyDictionary()
        self._scratch = Path(tempfile.gettempdir()) / f"stacker-{uuid.uuid4().hex}"
        atexit.register(self.close)

    def _executor(self, slot: int) -> Any:
        if self._executors[slot] is None:
            arguments = os.getpid(), self._scratch
            self._executors[slot] = loky.ProcessPoolExecutor(
                1, initializer=_begin, initargs=arguments, env=_ENVIRONMENT
            )
        return self._executors[slot]

    def warm(self, *modules: str) -> None:
        for slot in range(self.size):
            self._executor(slot).submit(_import, modules)

    def submit(self, function: Callable[..., Any], shared: Any, *arguments: Any, threads: int) -> Future[Any]:
        self._running = {future: slot for future, slot in self._running.items() if not future.done()}
        slot = min(range(self.size), key=list(self._running.values()).count)
        call = _call, function, self._share(shared), arguments, threads
        try:
            future = self._executor(slot).submit(*call)
        except loky.BrokenProcessPool:
            self._end(slot)
            future = self._executor(slot).submit(*call)
        self._running[future] = slot
        return future

    def _share(self, shared: Any) -> Path:
        import cloudpickle

        if shared not in self._files:
            self._scratch.mkdir(mode=0o700, exist_ok=True)
            file, buffers = self._scratch / uuid.uuid4().hex, []
            content = cloudpickle.dumps(shared, protocol=5, buffer_callback=buffers.append)
            with file.open("wb") as stream:
                spans = []
                for buffer in buffers:
                    spans.append((stream.tell(), stream.write(buffer.raw())))
                    stream.write(bytes(64 - stream.tell() % 64))
                start = stream.tell()
                stream.write(cloudpickle.dumps((content, spans)) + start.to_bytes(8))
            self._files[shared] = file
            weakref.finalize(shared, file.unlink, missing_ok=True)
        return self._files[shared]

    def stop(self, future: Future[Any]) -> None:
        if not future.done():
            self._end(self._running.pop(future))

    def _end(self, slot: int) -> None:
        executor, self._executors[slot] = self._executors[slot], None
        if executor is not None:
            executor.shutdown(kill_workers=True)

    def close(self) -> None:
        for slot in range(self.size):
            self._end(slot)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _begin(parent: int, scratch: Path) -> None:
    """Ctrl-C is the parent's to handle, and a worker never outlives it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    # What a learner prints is progress, not a result.
    with suppress(OSError):
        os.dup2(2, 1)


def _import(modules: tuple[str, ...]) -> None:
    for module in modules:
        import_module(module)


@lru_cache(maxsize=2)
def _load(file: Path) -> Any:
    import mmap
    import pickle

    with file.open("rb") as stream:
        view = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    content, spans = pickle.loads(view[int.from_bytes(view[-8:]) : -8])
    return pickle.loads(content, buffers=[view[start : start + size] for start, size in spans])


def _call(function: Callable[..., Any], file: Path, arguments: tuple[Any, ...], threads: int) -> Any:
    if threads == 1:
        return function(_load(file), *arguments)
    from threadpoolctl import threadpool_limits

    _import(("scipy.linalg",))
    with threadpool_limits(threads):
        return function(_load(file), *arguments)
