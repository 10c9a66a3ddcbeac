"""Where a store's runs go, and whether they are there already."""

import hashlib
import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from stacker.store import Store

# Without these, MLflow contacts hosts that the user did not name.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

# The store's note on the last sync: its `stamp`, its `writer` and the `experiment`'s id.
NOTE = "mlflow"

_SQLITE = "sqlite:///"


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


@dataclass(frozen=True)
class Destination:
    """`address` is the absolute path of an SQLite file if `is_file`, else a tracking URI."""

    address: str
    is_file: bool

    @classmethod
    def of(cls, workspace: Path) -> "Destination":
        """What `MLFLOW_TRACKING_URI` names, or else the workspace's own database."""
        if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
            return cls(str((workspace / "mlflow.db").resolve()), is_file=True)
        if uri.startswith(_SQLITE):
            return cls(str(Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])).resolve()), is_file=True)
        return cls(uri, is_file=False)

    def __str__(self) -> str:
        return without_passwords(self.address)

    @property
    def uri(self) -> str:
        if not self.is_file:
            return self.address
        from sqlalchemy import URL

        return URL.create("sqlite", database=self.address).render_as_string()

    def birth(self) -> int | None:
        """When the database file was made, to tell it from another at the same path."""
        if not self.is_file or not Path(self.address).exists():
            return None
        with closing(sqlite3.connect(f"{Path(self.address).as_uri()}?mode=rw", timeout=20, uri=True)) as database:
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
                return None
            return database.execute("SELECT min(creation_time) FROM experiments").fetchone()[0]

    def stamp(self, entries: dict[str, Any]) -> str:
        """A digest of all that a sync of a store's `entries` depends on."""
        content = [(name, label, record.created) for name, (label, record) in entries.items()]
        return hashlib.sha256(repr((self.address, self.birth(), content)).encode()).hexdigest()

    def is_current(self, store: Store) -> bool:
        return (store.note(NOTE) or {}).get("stamp") == self.stamp(store.entries())
