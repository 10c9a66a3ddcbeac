"""Bringing MLflow up to date: at once, or in the background.

A child process does the writing. There MLflow takes no share of this process's interpreter lock, cannot deadlock its
imports, and leaves alone the user's active run, tracking URI, autologging and environment.
"""

import atexit
import os
import sqlite3
import sys
from threading import Event, Lock, Thread

from stacker.core import StackerError, log
from stacker.parallel.child_process import ONE_THREAD, ChildProcess
from stacker.parallel.workers import WorkerError, WorkerLost
from stacker.store import Store
from stacker.store.backends import FolderBackend, ReadOnlyError
from stacker.tracking.destination import OFFLINE, Destination, without_passwords

# Seconds between syncs, so that changes are batched. The pause doubles with each failure.
_PAUSE, _MAX_PAUSE = 1.0, 30.0
# Seconds to wait for a server that let the last attempt time out.
_PATIENCE = 0.5

# One for all stores, so that MLflow is imported once.
PROCESS = ChildProcess("stacker.tracking.writer", OFFLINE | ONE_THREAD, background=True)
atexit.register(PROCESS.kill)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=PROCESS.reset)


def sync(store: Store, destination: Destination | None = None) -> None:
    """Make MLflow show what the store holds, and wait for it. It does nothing if nothing has changed."""
    destination = destination or Destination.of(store.workspace)
    try:
        if not store.about or destination.is_current(store):
            return
        FolderBackend(store.folder).check_writable()
        failure, warning = PROCESS.call(store.folder.resolve(), destination)
        if warning:
            log.warning("%s", warning)
    except WorkerLost:
        failure = "The process that writes to it ended without an answer; check that `import mlflow` works"
    except (sqlite3.DatabaseError, WorkerError) as error:
        failure = str(error)
    if failure:
        cause = without_passwords(failure).splitlines()[0][:300].rstrip(".")
        remedy = "Nothing is lost: the next run or `stacker ui` catches up."
        raise StackerError(f"MLflow at {destination} was not updated ({cause}). {remedy}")


class Tracker:
    """Keeps MLflow up to date with a store, from the moment it is made. A failure is a warning, never an error."""

    def __init__(self, store: Store) -> None:
        self.store, self.destination = store, Destination.of(store.workspace)
        self._lock, self._hurry = Lock(), Event()
        self._thread: Thread | None = None
        self._changed = self._is_hanging = False
        self.notify()

    def notify(self) -> None:
        """Say that the store has changed. It returns at once."""
        with self._lock:
            self._changed = True
            if not (self._thread and self._thread.is_alive()):
                self._hurry.clear()
                self._thread = Thread(target=self._follow, name="stacker-tracking", daemon=True)
                self._thread.start()
                atexit.register(self.close)

    def close(self) -> None:
        """Wait until MLflow is up to date, or a last attempt has failed. It runs at exit too; `notify` starts again.

        A server that is known to hang is not waited for again, until it has answered.
        """
        with self._lock:
            thread = self._thread
            self._hurry.set()
        atexit.unregister(self.close)
        if thread:
            thread.join(_PATIENCE if self._is_hanging else None)

    def _follow(self) -> None:
        """The background thread: sync until nothing is left, pausing between attempts."""
        failures = 0
        while self._take(retry=failures > 0):
            try:
                sync(self.store, self.destination)
                failures, self._is_hanging = 0, False
            except ReadOnlyError:
                # Nothing can have changed in it.
                failures = 0
            except Exception as error:
                if not (failures or self._is_hanging) and self.store.about:
                    log.warning("%s", error)
                failures, self._is_hanging = failures + 1, self._is_hanging or "timed out" in str(error)
                if self._hurry.is_set():
                    with self._lock:
                        self._thread = None
                    return
            self._hurry.wait(min(_PAUSE * 2 ** min(failures, 10), _MAX_PAUSE))

    def _take(self, retry: bool) -> bool:
        """Whether there is work. If not, the thread is marked as ended in the same step, so no change is missed."""
        with self._lock:
            wanted, self._changed = self._changed or retry, False
            if not wanted:
                self._thread = None
                atexit.unregister(self.close)
            return wanted
