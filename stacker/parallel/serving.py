"""The life of a worker process: read a job, run it, answer."""

import ctypes
import gc
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from stacker.core import StackerError
from stacker.core.lifetime import exit_with, ignore_stop_signals
from stacker.parallel.calls import JobCall
from stacker.parallel.shared_memory import Address, load
from stacker.parallel.workers import describe
from stacker.store.code import dumps
from stacker.store.origins import is_users

_PR_SET_PDEATHSIG = 1
_LARGE = 2**30


def serve(parent: int) -> None:
    """Each job is answered with `None` when it starts to run, and then with its outcome."""
    ignore_stop_signals()
    _end_with(parent)
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a learner prints is progress, not a result.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    # Most of what imports make lives as long as the process, and looking through it for garbage is slow.
    gc.set_threshold(50_000)

    def send(content: bytes) -> None:
        answers.write(content)
        answers.flush()

    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            send(_answer(send, *pickle.load(requests)))
            _give_back_memory()
    os._exit(0)


def _give_back_memory() -> None:
    """Else one large job's garbage, and what it freed in other threads' arenas, would lie under the next one's."""
    if psutil.Process().memory_info().rss > _LARGE:
        gc.collect()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)


def _end_with(parent: int) -> None:
    """On Linux the kernel sees to it, whatever the job is stuck in."""
    if sys.platform != "linux":
        exit_with(parent)
        return
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
    # When memory runs out, a worker goes before the process that holds the results.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _answer(
    send: Callable[[bytes], None], address: Address | None, call: JobCall, sent: float, surroundings: tuple[Any, ...]
) -> bytes:
    """The result, the cause of a failure, and whether that was the user's mistake."""
    before = set(sys.modules)
    try:
        _move_into(*surroundings)
        run, shared = call.load(sent), address and load(address)
        send(pickle.dumps(None))
        return dumps((run(shared), None, False))
    except StackerError as error:
        return dumps((None, str(error), True))
    except (Exception, SystemExit) as error:
        return dumps((None, describe(error), False))
    finally:
        _forget_helpers(set(sys.modules) - before)


def _move_into(folder: str, path: list[str], environment: dict[str, str]) -> None:
    os.chdir(folder)
    sys.path[:] = path
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


def _forget_helpers(names: set[str]) -> None:
    """A helper that a job imported from its file may be edited before the next job."""
    tops = {name for name in names if "." not in name and getattr(sys.modules[name], "__file__", None)}
    helpers = {top for top in tops if is_users(top)}
    for name in names:
        if name.partition(".")[0] in helpers:
            del sys.modules[name]
