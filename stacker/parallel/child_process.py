"""A second interpreter that answers calls one at a time. Training workers and MLflow's writer are each one.

loky's executor cannot take its place. It hangs when a worker is killed while sending its result, refuses to start
inside Dask's daemonic workers, and adds two tracker processes that warn of leaked semaphores after a kill.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from stacker.parallel.workers import WorkerLost, settle

# The user's script is never imported, so it needs no `__main__` guard. Ctrl-C is the parent's to handle.
# Most objects that imports make live as long as the process, so frequent garbage collection only slows its start.
_PROGRAM = (
    "import gc, signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); gc.set_threshold(50_000); "
    "sys.path[:] = sys.argv[1:]; from stacker.parallel.child_loop import serve; serve({!r}, {}, {})"
)
# A job raises these to the threads that it is granted.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# How many processes in a row may die before they have started a call.
_MAX_STARTS = 3


def import_path() -> list[str]:
    """The `sys.path` under which another interpreter finds what this one does."""
    return [*map(str, sys.path), str(Path(__file__).parents[2])]


def set_environment(environment: dict[str, str]) -> None:
    """Give this process exactly these environment variables."""
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


class ChildProcess:
    """A process that starts when first needed, starts again after it has died, and never outlives this one.

    module : its `handle` answers the calls; see `child_loop.serve`
    environment : variables set on top of this process's
    background : it prints nothing, is out of the terminal's reach, and ends unless `keep_alive` is called regularly
    """

    def __init__(self, module: str, environment: dict[str, str], background: bool = False) -> None:
        self._module, self._environment, self._background = module, environment, background
        self._is_closed = False
        self.reset()

    def reset(self) -> None:
        """Forget the process without ending it. After a fork, it and the locks belong to the parent."""
        self._popen: Any = None
        self._starting, self._calling = threading.Lock(), threading.Lock()

    def warm(self) -> Any:
        """Start the process unless it runs, and return its `Popen`. This does not wait for its imports."""
        with self._starting:
            if self._is_closed:
                raise CancelledError
            if self._popen is None or self._popen.poll() is not None:
                self._popen = self._start()
            return self._popen

    def _start(self) -> Any:
        program, pipe = _PROGRAM.format(self._module, os.getpid(), self._background), subprocess.PIPE
        command = [sys.executable, "-Pc", program, *import_path()]
        start = partial(subprocess.Popen, command, stdin=pipe, stdout=pipe, env=os.environ | self._environment)
        if self._background:
            # It may be needed at exit, when Python starts no more threads.
            return start(stderr=subprocess.DEVNULL, start_new_session=True)
        started: Future[Any] = Future()

        def start_and_wait() -> None:
            """Linux kills a worker when the thread that started it ends, so this thread lasts as long as it does."""
            settle(started, start)
            if not started.exception():
                started.result().wait()

        threading.Thread(target=start_and_wait, daemon=True).start()
        return started.result()

    def call(self, *arguments: Any) -> Any:
        """Return what the handler returns. If the process dies before it has started the call, a new one gets it.

        The handler's failure is raised as `StackerError` or `WorkerError`, and the process's death as `WorkerLost`.
        """
        with self._calling:
            for starts_left in reversed(range(_MAX_STARTS)):
                popen, has_started = self.warm(), False
                answer: Any = None
                try:
                    pickle.dump(arguments, popen.stdin)
                    popen.stdin.flush()
                    while (answer := pickle.load(popen.stdout)) is None:
                        has_started = True
                    break
                except (EOFError, OSError, pickle.UnpicklingError):
                    self.join()
                    if has_started or not starts_left:
                        raise WorkerLost(_cause_of_death(popen.returncode)) from None
                finally:
                    # Also after Ctrl-C, since a late answer would be taken for the next call's.
                    if answer is None:
                        with suppress(OSError), popen:
                            self.kill()
        result, error = answer
        if error:
            raise error
        return result

    def kill(self) -> None:
        """Kill the process and all that it started. The next call starts a new one."""
        if self._popen and self._popen.poll() is None:
            with suppress(psutil.Error):
                process = psutil.Process(self._popen.pid)
                for each in (process, *process.children(recursive=True)):
                    with suppress(psutil.Error):
                        each.kill()

    def close(self) -> None:
        """Kill the process for good, so that a call that has not started is not tried again."""
        with self._starting:
            self._is_closed = True
        self.kill()

    def join(self) -> None:
        """Wait briefly for a dying process to be gone."""
        if self._popen:
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(2)


def _cause_of_death(code: int | None) -> str:
    if code == -9:
        return "Its worker process was killed, most likely for lack of memory. Use fewer jobs, rows or features."
    if code is not None and code < 0:
        return f"Its worker process crashed ({signal.strsignal(-code)}). Check the learner's parameters and code."
    return f"Its worker process exited with code {code}. Check the learner's parameters and code."
