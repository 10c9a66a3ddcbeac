"""A folder of stores, one for each combination of rows, target, folds and metric."""

import json
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from stacker.core import StackerError, suggest
from stacker.store.backends import FolderBackend
from stacker.store.store import Store

FORMAT = 2


class Workspace:
    """A folder of stores. Opening one writes nothing, and every path inside is relative, so it can be moved."""

    def __init__(self, root: str | PathLike[str]) -> None:
        self.root = Path(root).resolve()
        if any(path.is_file() for path in (self.root, *self.root.parents)):
            raise StackerError(f"The workspace {root} is a file, or lies under one. Name a folder.")
        found = self._marker().get("format", FORMAT)
        if not isinstance(found, int) or found > FORMAT:
            raise StackerError(
                f"The workspace {root} has format {found}, and this stacker reads format {FORMAT}. "
                "Upgrade stacker, or name another workspace."
            )

    @staticmethod
    def in_memory() -> "Workspace":
        """A workspace that never touches the disk, and holds only the store opened last."""
        return _MemoryWorkspace()

    def _marker(self) -> dict[str, Any]:
        """The content of workspace.json; empty if absent or damaged. It is plain JSON, so every release reads it."""
        try:
            return dict(json.loads((self.root / "workspace.json").read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    def store(self, key: str, about: dict[str, Any]) -> Store:
        """The store with this key, made if need be. It becomes the one that commands work on."""
        store = Store(self.root / "competitions" / key)
        store.describe(about)
        self._mark(key)
        return store

    def _mark(self, *keys: str, format: int = FORMAT) -> None:
        """Write the format in the marker, and put these stores last in its order of use."""
        with (backend := FolderBackend(self.root)).locked():
            marker = {"format": format, "used": [*(other for other in self._used() if other not in keys), *keys]}
            if self._marker() != marker:
                backend.write("workspace.json", json.dumps(marker).encode())

    def _used(self) -> list[str]:
        return list(self._marker().get("used", []))

    def stores(self) -> list[Store]:
        """The stores, in the order in which they were last opened."""
        places = {key: place for place, key in enumerate(self._used())}
        stores = [store for store in map(Store, self.root.glob("competitions/*/")) if store.about]
        return sorted(stores, key=lambda store: (places.get(store.key, -1), store.folder.stat().st_mtime))

    def names(self) -> dict[str, str]:
        """Each store's name by key. Stores that share a name, as under two metrics, are told apart as `NAME@KEY`."""
        names = {store.key: str(store.about["name"]) for store in self.stores()}
        uses = Counter(names.values())
        return {key: name if uses[name] == 1 else f"{name}@{key[:6]}" for key, name in names.items()}

    def named(self, name: str) -> list[Store]:
        """The stores that go by a name or by `NAME@KEY`, in order of use."""
        return [each for each in self.stores() if name in (own := str(each.about["name"]), f"{own}@{each.key[:6]}")]

    def switch(self, store: Store) -> None:
        """Make a store the one that commands work on."""
        self._mark(store.key, format=self._marker().get("format", FORMAT))

    def current(self, name: str | None = None) -> Store:
        """The store that was opened last, of all or of those with this name.

        A workspace keeps an older format until something is added to it.
        """
        stores, used = self.stores(), self._used()
        if not stores and not used:
            raise StackerError(
                f"There is no competition in the workspace {self.root}. "
                "Start one with `stacker run DIR`, or name another with --workspace."
            )
        if name is not None and not (stores := self.named(name)):
            raise StackerError(
                f"There is no competition {name!r} in {self.root}. {suggest(name, self.names().values())}"
            )
        if name is None and used and not (stores and stores[-1].key == used[-1]):
            raise StackerError(
                f"The competition last used in {self.root} is damaged or was deleted. "
                "Run it again: finished candidates that are still there are kept."
            )
        if self._marker().get("format", FORMAT) < FORMAT:
            stores[-1].before_pickling = self._mark  # type: ignore[method-assign]
        return stores[-1]


class _MemoryWorkspace(Workspace):
    def __init__(self) -> None:
        self.root = Path("memory")
        self._stores: list[Store] = []

    def store(self, key: str, about: dict[str, Any]) -> Store:
        if self._used() != [key]:
            self._stores = [Store.in_memory(about, key)]
        return self._stores[0]

    def _used(self) -> list[str]:
        return [store.key for store in self._stores]

    def stores(self) -> list[Store]:
        return list(self._stores)
