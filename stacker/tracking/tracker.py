"""Bringing MLflow up to date: at once, or in the background."""

import atexit
import sqlite3
from threading import Event, Lock, Thread

from stacker.core import StackerError, log
from stacker.store import Store
from stacker.store.backends import FolderBackend, ReadOnlyError
from stacker.tracking.destination import Destination, without_passwords
from stacker.tracking.sync_process import PROCESS

# Seconds between syncs, so that changes are batched. The pause doubles with each failure.
_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


def sync(store: Store) -> None:
    """Make MLflow show what the store holds, and wait for it. It does nothing if nothing has changed."""
    _sync(store, Destination.of(store.workspace))


def _sync(store: Store, destination: Destination) -> None:
    try:
        if not store.about or destination.is_current(store):
            return
        FolderBackend(store.folder).check_writable()
        if not (data := PROCESS.ask(store, destination)):
            return
    except sqlite3.DatabaseError as error:
        data = str(error)
    cause = without_passwords(data).splitlines()[0][:300].rstrip(".")
    raise StackerError(
        f"MLflow at {destination} was not updated ({cause}). Nothing is lost: the next run or `stacker ui` catches up."
    )


class Tracker:
    """Keeps MLflow up to date with a store, from the moment it is made. A failure is a warning, never an error."""

    def __init__(self, store: Store) -> None:
        self.store, self.destination = store, Destination.of(store.workspace)
        self._lock, self._hurry = Lock(), Event()
        self._thread: Thread | None = None
        self._changed = False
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
        """Wait until MLflow is up to date, or a last attempt has failed. It runs at exit too; `notify` starts again."""
        with self._lock:
            thread = self._thread
            self._hurry.set()
        atexit.unregister(self.close)
        if thread:
            thread.join()

    def _follow(self) -> None:
        failures = 0
        while self._take(retry=failures > 0):
            try:
                _sync(self.store, self.destination)
                failures = 0
            except ReadOnlyError:
                # Nothing can have changed in it.
                failures = 0
            except Exception as error:
                if not failures and self.store.about:
                    log.warning("%s", error)
                failures += 1
                if self._hurry.is_set():
                    with self._lock:
                        self._thread = None
                    return
            self._hurry.wait(min(_PAUSE * 2 ** min(failures, 10), _LONGEST_PAUSE))

    def _take(self, retry: bool) -> bool:
        """Whether there is work. If not, the thread is marked as ended in the same step, so no change is missed."""
        with self._lock:
            wanted, self._changed = self._changed or retry, False
            if not wanted:
                self._thread = None
                atexit.unregister(self.close)
            return wanted
