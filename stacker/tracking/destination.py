"""Where a store's runs go, and whether they are there already."""

import hashlib
import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from stacker.core import StackerError
from stacker.leaderboard.standing import Standing, standings
from stacker.store import Store

# Without these, MLflow contacts hosts that the user did not name.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

# The store's note on the last sync: its `stamp`, its `writer` and the `experiment`'s id.
NOTE = "mlflow"

_SQLITE = "sqlite:///"
# What SQLite says of a file that is damaged or lacks a table, as opposed to one that is locked or out of reach.
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@cache
def mlflow_version() -> str:
    """The installed MLflow's version, without importing it."""
    try:
        return metadata.version("mlflow")
    except metadata.PackageNotFoundError:
        raise StackerError(
            "MLflow is not installed, so nothing is logged, shown or exported with it. "
            "No result is lost: after `pip install mlflow`, `stacker ui` catches up."
        ) from None


def without_passwords(text: str) -> str:
    """The text without the `user:password@` of any URL in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _own_file(workspace: Path) -> str:
    return str((workspace / "mlflow.db").resolve())


@dataclass(frozen=True)
class Destination:
    """An MLflow database or server. `address` is the absolute path of an SQLite file if `is_file`, else a URI."""

    address: str
    is_file: bool

    @classmethod
    def of(cls, workspace: Path) -> "Destination":
        """What `MLFLOW_TRACKING_URI` names, or else the workspace's own database."""
        if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
            return cls(_own_file(workspace), is_file=True)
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

    def belongs_to(self, store: Store) -> bool:
        """Whether it is the workspace's own database, as opposed to one that the user keeps."""
        return self.address == _own_file(store.workspace)

    def created(self) -> int | None:
        """When the database file was made, to tell it from another at the same path."""
        return self._query("SELECT min(creation_time) FROM experiments")

    def revision(self) -> str | None:
        """The file's schema revision; `None` if it is absent or damaged."""
        is_intact = self._query("PRAGMA quick_check(1)") == "ok"
        return self._query("SELECT max(version_num) FROM alembic_version") if is_intact else None

    def _query(self, statement: str) -> Any:
        """The first value of the result; `None` if there is no sound file with those tables."""
        if not self.is_file or not Path(self.address).exists():
            return None
        try:
            with closing(sqlite3.connect(f"{Path(self.address).as_uri()}?mode=rw", timeout=20, uri=True)) as database:
                return database.execute(statement).fetchone()[0]
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
                return None
            raise

    def stamp(self, store: Store, entries: dict[str, Any], standing: dict[str, Standing]) -> str:
        """Digests of all that a sync depends on: first the store's `entries`, and then their `standing`."""
        return self._entries_stamp(store, entries) + _digest(standing)

    def _entries_stamp(self, store: Store, entries: dict[str, Any]) -> str:
        content = [(name, alias, record.created) for name, (alias, record) in entries.items()]
        version = mlflow_version()
        schema = (self.revision(), version) if self.belongs_to(store) else None
        return _digest((self.address, self.created(), schema, content))

    def is_current(self, store: Store) -> bool:
        """Whether the last sync wrote all that the store holds now."""
        written, first = (store.note(NOTE) or {}).get("stamp") or "", self._entries_stamp(store, store.entries())
        # While a run adds candidates the first part differs, which spares ranking them.
        return written.startswith(first) and written == first + _digest(standings(store))
