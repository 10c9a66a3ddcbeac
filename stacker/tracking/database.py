"""MLflow's SQLite file: making it safely, and keeping its artifact paths right when its folder moves."""

import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

from stacker.core import write_atomically
from stacker.tracking.destination import Destination


def create(destination: Destination) -> None:
    """MLflow's migrations survive neither a kill nor a second process, so they run in memory and under a lock."""
    path = Path(destination.address)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.exists() and path.stat().st_size:
            return
        # SQLite would apply a deleted database's journal to the new one.
        Path(f"{path}-journal").unlink(missing_ok=True)
        name = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
        with closing(sqlite3.connect(name, uri=True)) as memory, write_atomically(path) as scratch:
            MlflowClient(f"sqlite:///{name}&uri=true")
            with closing(sqlite3.connect(scratch)) as file:
                memory.backup(file)


def artifact_location(destination: Destination, store_key: str) -> str:
    return (Path(destination.address).parent / "mlartifacts" / store_key).as_uri()


def relocate(destination: Destination, experiment_id: str, old: str, new: str) -> None:
    """MLflow stores artifact locations as absolute paths, and has no call to change them."""
    with closing(sqlite3.connect(destination.address, timeout=20)) as database, database:
        database.execute("UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, experiment_id))
        database.execute(
            "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?",
            (old, new, experiment_id),
        )
