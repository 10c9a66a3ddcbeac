"""A child process's life: it outlasts the signals that its parent handles, and ends when the parent does."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import psutil


def ignore_stop_signals() -> None:
    """Leave Ctrl-C, SIGTERM and SIGHUP to the parent, even when a terminal or a scheduler sends them to everyone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "win32":
        return
    for number in (signal.SIGTERM, signal.SIGHUP):
        # Unlike SIG_IGN, a handler is not inherited by programs that a learner starts and must be able to terminate.
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
        os.register_at_fork(after_in_child=partial(signal.signal, number, signal.SIG_DFL))


def exit_with(parent: int) -> None:
    """Watch the parent from a thread. Waiting on stdin instead would hang numpy's import on Windows."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
