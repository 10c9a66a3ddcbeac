"""One competition's candidates on disk."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock

from stacker.core import StackerError, write_atomically
from stacker.store.documents import read_json, write_json
from stacker.store.records import Label, Outcome, Record


class Store:
    """Records by key, and the names that point to them.

    A candidate's `record.json` is written last and holds its files' checksums, so a candidate is whole or absent.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.key = folder.name
        self.workspace = folder.parent.parent

    @property
    def about(self) -> dict[str, Any]:
        """`name`, `metric`, `greater_is_better`, `task`, `n_rows`, `n_folds`, and the digests `data` and `folds`."""
        return dict(read_json(self.folder / "about.json", {}))

    def _file(self, key: str, name: str) -> Path:
        return self.folder / "candidates" / key / name

    def put(self, outcome: Outcome) -> None:
        key, checksums = outcome.record.key, {}
        for name, array in (("oof.npy", outcome.oof), ("test.npy", outcome.test)):
            if array is not None:
                with write_atomically(self._file(key, name)) as scratch:
                    np.save(scratch, array)
                    checksums[name] = zlib.crc32(scratch.read_bytes())
        if outcome.predictor is not None:
            with write_atomically(self._file(key, "predictor.pkl")) as scratch:
                scratch.write_bytes(outcome.predictor)
            checksums["predictor.pkl"] = zlib.crc32(outcome.predictor)
        write_json(self._file(key, "record.json"), {"record": asdict(outcome.record), "checksums": checksums})

    def record(self, key: str) -> Record | None:
        """Reads metadata only."""
        try:
            return Record(**read_json(self._file(key, "record.json"))["record"])
        except (TypeError, KeyError):
            return None

    def _read(self, key: str, name: str) -> bytes | None:
        """The file's content, if it is what was written."""
        file = self._file(key, name)
        content = file.read_bytes() if file.exists() else b""
        written = read_json(self._file(key, "record.json"), {}).get("checksums", {}).get(name)
        return content if content and zlib.crc32(content) == written else None

    def finished(self, key: str) -> Record | None:
        """The record, if the work succeeded and its files are intact. A pruned predictor is no damage."""
        record = self.record(key)
        names = ["oof.npy", "test.npy", *(["predictor.pkl"] if self._file(key, "predictor.pkl").exists() else [])]
        return record if record and all(self._read(key, name) for name in names) else None

    def predictions(self, key: str, part: Literal["oof", "test"]) -> np.ndarray:
        """Memory-mapped `(n_rows, n_outputs)`. Rows that no fold holds out are NaN."""
        if self._read(key, f"{part}.npy") is None:
            raise StackerError(
                f"{self._file(key, part)}.npy is damaged or missing. Rerun what made it to train it again."
            )
        return np.asarray(np.load(self._file(key, f"{part}.npy"), mmap_mode="r"))

    def predictor(self, key: str) -> bytes | None:
        return self._read(key, "predictor.pkl")

    def labels(self) -> dict[str, Label]:
        """By name, in the order they were first given."""
        return {name: Label(**label) for name, label in read_json(self.folder / "names.json", {}).items()}

    @contextmanager
    def relabel(self) -> Iterator[dict[str, Label]]:
        """Edit the labels, one process at a time."""
        with FileLock(self.folder / "names.lock"):
            before = self.labels()
            yield (labels := dict(before))
            if labels != before:
                write_json(self.folder / "names.json", {name: asdict(label) for name, label in labels.items()})

    def name(self, name: str, key: str) -> None:
        """Point a name at a key. What it pointed at stays, archived as `name@key`."""
        with self.relabel() as labels:
            old = labels.get(name)
            if old and old.key == key:
                return
            if old:
                labels[f"{name}@{old.key[:6]}"] = replace(old, archived=True)
            labels[name] = replace(labels.pop(f"{name}@{key[:6]}", Label(key)), archived=False)

    def entries(self) -> dict[str, tuple[Label, Record]]:
        """Every name's label and record, archived and failed ones too."""
        found = {name: (label, self.record(label.key)) for name, label in self.labels().items()}
        return {name: (label, record) for name, (label, record) in found.items() if record}

    def keep_recipe(self, text: str) -> str:
        """Keep the text of a script or command, and return the digest that records refer to it by."""
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        if self.recipe(digest) is None:
            write_json(self.folder / "recipes" / f"{digest}.json", text)
        return digest

    def recipe(self, digest: str) -> str | None:
        return read_json(self.folder / "recipes" / f"{digest}.json")

    def note(self, topic: str) -> Any:
        """A small JSON document that another package keeps here, or `None`."""
        return read_json(self.folder / "notes" / f"{topic}.json")

    def keep_note(self, topic: str, content: Any) -> None:
        write_json(self.folder / "notes" / f"{topic}.json", content)
