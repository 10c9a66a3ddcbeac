"""MLflow's SQLite file: making it safely, and keeping its artifact paths right when its folder moves."""

import sqlite3
import time
import uuid
from contextlib import closing
from functools import cache
from pathlib import Path

from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store import db_migrations

from stacker.core import write_atomically
from stacker.tracking.destination import Destination


@cache
def _expected_revision() -> str | None:
    return ScriptDirectory(db_migrations.__path__[0]).get_current_head()


def is_unusable(destination: Destination) -> bool:
    """Whether there is a file that is damaged, or has the schema of another version of MLflow."""
    return _has_content(Path(destination.address)) and destination.revision() != _expected_revision()


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def create(destination: Destination, may_set_aside: bool) -> str:
    """Make the database unless it is there, replacing an unusable one if `may_set_aside`.

    Returns what to tell the user, or "". MLflow's migrations survive neither a kill nor a second process, so they run
    in memory and under a lock.
    """
    path, warning = Path(destination.address), ""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if may_set_aside and is_unusable(destination):
            warning = (
                f"{path} was damaged or made by another version of MLflow. "
                f"It is kept as {_set_aside(path).name}, and rebuilt from the workspace."
            )
        if _has_content(path):
            return ""
        # SQLite would apply a deleted database's journal to the new one.
        Path(f"{path}-journal").unlink(missing_ok=True)
        name = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
        with closing(sqlite3.connect(name, uri=True)) as memory, write_atomically(path) as scratch:
            MlflowClient(f"sqlite:///{name}&uri=true")
            with closing(sqlite3.connect(scratch)) as file:
                memory.backup(file)
    return warning


def _set_aside(path: Path) -> Path:
    """Rename a database and its journals to a backup, and return its path."""
    backup = path.with_name(f"{path.name}.{time.strftime('%Y%m%d')}-{uuid.uuid4().hex[:6]}.bak")
    for ending in ("-journal", "-wal", "-shm", ""):
        if (file := Path(f"{path}{ending}")).exists():
            file.rename(f"{backup}{ending}")
    return backup


def artifact_location(destination: Destination, store_key: str) -> str:
    return (Path(destination.address).parent / "mlartifacts" / store_key).as_uri()


def relocate(destination: Destination, experiment_id: str, old: str, new: str) -> None:
    """Rewrite an experiment's artifact paths. MLflow stores them as absolute, and has no call to change them."""
    with closing(sqlite3.connect(destination.address, timeout=20)) as database, database:
        database.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment_id))
        database.execute(
            "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?",
            (old, new, experiment_id),
        )
