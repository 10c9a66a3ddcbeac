"""A folder of stores, one for each set of rows, target, folds and metric."""

from os import PathLike
from pathlib import Path
from typing import Any

from stacker.core import StackerError
from stacker.store.documents import read_json, write_json
from stacker.store.store import Store

FORMAT = 1


class Workspace:
    """Opening one writes nothing. Every path inside is relative, so the folder can be moved."""

    def __init__(self, root: str | PathLike[str]) -> None:
        self.root = Path(root).resolve()
        if self.root.exists() and not self.root.is_dir():
            raise StackerError(f"The workspace {root} is a file. Name a folder.")
        self._marker = self.root / "workspace.json"
        if (found := read_json(self._marker, {}).get("format", FORMAT)) > FORMAT:
            raise StackerError(
                f"The workspace {root} has format {found}, and this stacker reads format {FORMAT}. "
                "Upgrade stacker, or name another workspace."
            )

    def store(self, key: str, about: dict[str, Any]) -> Store:
        """The store with this key, made if need be. It becomes the one that commands work on."""
        store = Store(self.root / "competitions" / key)
        if not store.about:
            write_json(store.folder / "about.json", about)
        if read_json(self._marker) != (marker := {"format": FORMAT, "current": key}):
            write_json(self._marker, marker)
        return store

    def stores(self) -> list[Store]:
        """Oldest first."""
        files = sorted(self.root.glob("competitions/*/about.json"), key=lambda file: file.stat().st_mtime)
        return [Store(file.parent) for file in files]

    def current(self) -> Store:
        """The store that was opened last."""
        if not (stores := self.stores()):
            raise StackerError(
                f"There is no competition in the workspace {self.root}. "
                "Start one with `stacker run DIR`, or name another with --workspace."
            )
        key = read_json(self._marker, {}).get("current")
        return next((store for store in stores if store.key == key), stores[-1])
