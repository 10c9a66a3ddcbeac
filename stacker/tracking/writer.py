"""The handler of the child process that writes to MLflow. Only that process imports this module."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from stacker.parallel.child_loop import keep_alive
from stacker.store import Store
from stacker.tracking import database
from stacker.tracking.destination import Destination
from stacker.tracking.mirror import Mirror

# MLflow's own defaults back off for minutes when a server is down.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")

# When each database that this process has opened was created.
_OPENED: dict[Destination, int | None] = {}
# A mirror remembers what it wrote, so each store keeps its own.
_mirror = cache(Mirror)


def handle(started: Callable[[], None], folder: Path, destination: Destination) -> tuple[str, str]:
    """Sync the store in a folder. Returns the cause of a failure and a warning for the user; either may be ""."""
    keep_alive()
    warning = ""
    try:
        is_unusable = destination.belongs_to(Store(folder)) and database.is_unusable(destination)
        if destination in _OPENED and (is_unusable or _OPENED[destination] != destination.created()):
            os._exit(0)  # MLflow holds on to the file that it opened, so the call must go to a new process.
        started()
        if destination.is_file:
            warning = database.create(destination, is_unusable)
        mirror = _mirror(folder, destination)
        _OPENED[destination] = destination.created()
        mirror.sync()
    except Exception as error:
        return _root_cause(error), warning
    return "", warning


def _root_cause(error: BaseException) -> str:
    """The innermost error: "Connection refused" says more than the layers around it."""
    inner = error.__cause__ or error.__context__
    return _root_cause(inner) if inner else f"{type(error).__name__}: {error}"
