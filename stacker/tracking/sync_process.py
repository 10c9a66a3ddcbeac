"""The handle on the process that talks to MLflow.

In a process of its own, MLflow takes no share of this one's interpreter lock, cannot deadlock its imports, and
leaves alone the user's active run, tracking URI, autologging and environment.
"""

import atexit
import json
import os
import subprocess
import sys
from pathlib import Path
from threading import Lock

from stacker.core import log
from stacker.store import Store
from stacker.tracking.destination import OFFLINE, Destination

# MLflow's own defaults back off for minutes when a server is down.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


class SyncProcess:
    """Started on the first request, and shared by all stores so that MLflow is imported once."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def warm(self) -> None:
        """Start importing MLflow, while the caller makes what there will be to log."""
        with self._lock:
            self._child = self._child or _start()

    def ask(self, store: Store, destination: Destination) -> str:
        """Sync, and return what went wrong, or ""."""
        request = json.dumps([str(store.folder.resolve()), destination.address, destination.is_file])
        with self._lock:
            # One that was idle may have ended since. After an interruption, its answer would be taken for the next.
            for _ in range(2 if self._child else 1):
                answer = b""
                try:
                    answer = self._exchange(f"{request}\n".encode())
                finally:
                    if not answer:
                        self.stop()
                if answer:
                    data, warning = json.loads(answer)
                    if warning:
                        log.warning("%s", warning)
                    return str(data)
        return "The process that writes to MLflow ended without an answer; check that `import mlflow` works"

    def _exchange(self, request: bytes) -> bytes:
        child = self._child = self._child or _start()
        assert child.stdin and child.stdout
        try:
            child.stdin.write(request)
        except OSError:
            return b""
        return child.stdout.readline()

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            with child:
                child.kill()

    def forget(self) -> None:
        """After a fork, the process and the lock are the parent's."""
        child, self._child, self._lock = self._child, None, Lock()
        if child and child.stdin:
            child.stdin.close()


def import_path() -> dict[str, str]:
    """The setting under which another interpreter finds what this one does."""
    return {"PYTHONPATH": os.pathsep.join([*filter(None, map(str, sys.path)), str(Path(__file__).parents[2])])}


def _start() -> "subprocess.Popen[bytes]":
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __package__, str(os.getpid())],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**_IMPATIENT, **os.environ, **OFFLINE, **one_thread, **import_path()},
        # Out of reach of Ctrl-C, so that an interrupted run still logs what it finished.
        start_new_session=True,
    )


PROCESS = SyncProcess()
atexit.register(PROCESS.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=PROCESS.forget)
