"""What runs inside a `ChildProcess`: read a request, answer it, and end when the parent does."""

import ctypes
import faulthandler
import gc
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import psutil

from stacker.core import StackerError
from stacker.parallel.workers import WorkerError, describe
from stacker.store.code import dumps

_PR_SET_PDEATHSIG = 1
_MAX_IDLE_SECONDS = 120
_LARGE_BYTES = 2**30


def serve(module: str, parent: int, background: bool) -> None:
    """Answer the requests on stdin with `module.handle(started, *arguments)`.

    Each gets two pickles on stdout: `None` when the handler calls `started()`, and then `(result, exception)`.
    """
    _ignore_stop_signals()
    if background:
        keep_alive()
        # Its garbage is small objects only, so collections can be rarer still than in a worker.
        gc.set_threshold(1_000_000)
    if background or sys.platform != "linux":
        threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
    else:
        # The kernel kills this process with its parent, even while a learner holds the interpreter lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        # When memory runs out, a worker is killed before the process that holds the results.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever a library prints goes to stderr, and nothing else can read the requests.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    handle = import_module(module).handle

    def send(answer: object) -> None:
        answers.write(dumps(answer))
        answers.flush()

    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            arguments = pickle.load(requests)
            try:
                send((handle(partial(send, None), *arguments), None))
            except StackerError as error:
                send((None, StackerError(str(error))))
            except (Exception, SystemExit) as error:
                send((None, WorkerError(describe(error))))
            _give_back_memory()
    os._exit(0)


def keep_alive() -> None:
    """Restart the timer that ends a background child, so that nobody waits for ever on one that hangs."""
    faulthandler.dump_traceback_later(_MAX_IDLE_SECONDS, exit=True)


def _give_back_memory() -> None:
    """Free a large job's garbage, and what it left in other threads' malloc arenas, before the next job."""
    if psutil.Process().memory_info().rss > _LARGE_BYTES:
        gc.collect()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)


def _ignore_stop_signals() -> None:
    """Leave SIGTERM and SIGHUP to the parent, even when a terminal or a scheduler sends them to every process."""
    for number in () if sys.platform == "win32" else (signal.SIGTERM, signal.SIGHUP):
        # Unlike SIG_IGN, a handler is not inherited by programs that a learner starts and must be able to terminate.
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
        os.register_at_fork(after_in_child=partial(signal.signal, number, signal.SIG_DFL))


def _exit_after(parent: int) -> None:
    """Poll the parent until it is gone, and exit. Waiting on stdin instead would hang numpy's import on Windows."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    os._exit(1)
