"""One competition's candidates."""

import hashlib
import io
import re
import shutil
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np

from stacker.core import StackerError, log
from stacker.store.backends import Backend, Content, FolderBackend, MemoryBackend, ReadOnlyError
from stacker.store.documents import read_sealed, read_twin, seal, write_twin
from stacker.store.reads import changed_reads
from stacker.store.records import Alias, Columns, Outcome, Record, from_json

T = TypeVar("T")

_PREDICTOR, _SPEC = "predictor.pkl", "spec.pkl"


class Store:
    """Records by key, and the names that point to them.

    A candidate's `record.json` is written last and holds its files' checksums, so a candidate is whole or absent.
    """

    def __init__(self, folder: Path, backend: Backend | None = None) -> None:
        self.folder = folder
        self.key = folder.name
        self.workspace = folder.parent.parent
        self.on_disk = backend is None
        self._backend = backend or FolderBackend(folder)
        self._entries: dict[str, tuple[Hashable, Record | None, dict[str, int]]] = {}
        self._warned: set[str] = set()
        self._opened_with: dict[str, Columns] | None = None

    @classmethod
    def in_memory(cls, about: dict[str, Any] | None = None, key: str = "memory") -> Self:
        """A store that never touches the disk."""
        store = cls(Path(key), MemoryBackend())
        store.describe(about or {})
        return store

    def before_pickling(self) -> None:
        """Called before storing what an older release could not load. A workspace in an older format replaces it."""

    @property
    def about(self) -> dict[str, Any]:
        """`name`, `metric`, `greater_is_better`, `task`, `n_rows`, `n_folds`, and the digests `data` and `folds`."""
        return read_twin(self._backend, "about.json") or {}

    def describe(self, about: dict[str, Any]) -> None:
        """Add to `about`. Entries that it already has are kept."""
        with self._backend.locked():
            write_twin(self._backend, "about.json", about | self.about)

    def set_columns(self, features: Columns, hidden: Columns, original: str = "") -> None:
        """Note the data's columns as they are now. `hidden` are no features, but feature functions get them.

        `original` is the digest of the original data, if there is any.
        """
        self._opened_with = {"features": features, "hidden": hidden} | (
            {"original": {original: []}} if original else {}
        )
        self.extend_note("columns", features)
        self.keep_note("present", self._opened_with)

    def present_columns(self) -> dict[str, Columns] | None:
        """The "features", the "hidden" columns and any "original" that this object was opened with, else the last."""
        return self._opened_with or self.note("present")

    def put(self, outcome: Outcome, name: str | None = None) -> Record:
        """Keep an outcome and return its record, or the earlier one if another process has done the same work."""
        self.before_pickling()
        key = outcome.record.key
        arrays = {"oof.npy": _as_npy(outcome.oof), "test.npy": _as_npy(outcome.test)}
        files = {**arrays, _PREDICTOR: outcome.predictor, _SPEC: [outcome.spec] if outcome.spec else None}
        with self._backend.locked():
            if (earlier := self.finished(key)) and not self.is_pruned(key):
                return earlier
            checksums = {}
            for file, chunks in files.items():
                if chunks is not None:
                    self._backend.write(_path(key, file), *chunks)
                    checksums[file] = reduce(lambda so_far, chunk: zlib.crc32(chunk, so_far), chunks, 0)
            document = {"record": vars(outcome.record), "checksums": checksums, "name": name}
            self._backend.write(_path(key, "record.json"), seal(document))
            self._entries.pop(key, None)
        return outcome.record

    def _keys(self) -> list[str]:
        """The candidates' keys, without any files that a file manager has put beside them."""
        return [key for key in self._backend.listing("candidates") if key.isalnum()]

    def _entry(self, key: str) -> tuple[Record | None, dict[str, int]]:
        """A candidate's record and its files' checksums. They are read again only if their file has changed."""
        stamp = self._backend.stamp(file := _path(key, "record.json"))
        if key not in self._entries or self._entries[key][0] != stamp:
            saved = read_sealed(self._backend, file)
            record, checksums = (from_json(Record, saved["record"]), saved["checksums"]) if saved else (None, {})
            self._entries[key] = stamp, record, checksums
        return self._entries[key][1:]

    def record(self, key: str) -> Record | None:
        """A candidate's record, if it is there and intact. No predictions are read."""
        return self._entry(key)[0]

    def _read(self, key: str, file: str) -> Content | None:
        """The file's content, if it is what was written."""
        written, content = self._entry(key)[1].get(file), self._backend.read(_path(key, file))
        return content if content is not None and zlib.crc32(content) == written else None

    def finished(self, key: str) -> Record | None:
        """The record, if the work succeeded and its files are intact. A pruned predictor is no damage."""
        record, checksums = self._entry(key)
        files = (file for file in checksums if file != _PREDICTOR or not self.is_pruned(key))
        return record if checksums and all(self._read(key, file) is not None for file in files) else None

    def reusable(self, key: str) -> Record | None:
        """The finished work with this key for which all that the user's code read is still the same."""
        records = (self.record(other) for other in ([key] if self.record(key) else self._keys()) if other.endswith(key))
        unchanged = (record.key for record in records if record and not changed_reads(record.reads, Path.cwd()))
        return next(filter(None, map(self.finished, unchanged)), None)

    def predictions(self, key: str, part: Literal["oof", "test"]) -> np.ndarray:
        """Read-only `(n_rows, n_outputs)`, memory-mapped if large. Rows that no fold validates are NaN."""
        if (content := self._read(key, f"{part}.npy")) is None:
            raise StackerError(
                f"The predictions of {self.name_of(key)!r} are damaged or missing "
                f"({self.folder / _path(key, part)}.npy). Rerun what made it, to train it again."
            )
        return _from_npy(content)

    def predictor(self, key: str) -> bytes | None:
        return bytes(self._read(key, _PREDICTOR) or b"") or None

    def spec(self, key: str) -> bytes | None:
        return bytes(self._read(key, _SPEC) or b"") or None

    def under(self, keys: Iterable[str]) -> list[str]:
        """These keys, and all that their candidates need to predict new rows."""
        found = list(dict.fromkeys(keys))
        for key in found:
            if record := self.record(key):
                needs = record.members.values() if record.needs is None else record.needs
                found += [need for need in dict.fromkeys(needs) if need not in found]
        return found

    def prune(self, keys: Iterable[str]) -> int:
        """Delete fold models, except those that these candidates use, and return the bytes freed. Predictions stay."""
        with self._backend.locked():
            unneeded = {key: self.record(key) for key in set(self._keys()) - set(self.under(keys))}
            files = [_path(key, _PREDICTOR) for key, record in unneeded.items() if not record or record.kind == "model"]
            return sum(map(self._backend.remove, files))

    def is_pruned(self, key: str) -> bool:
        record, checksums = self._entry(key)
        had_models = record is not None and record.kind == "model" and _PREDICTOR in checksums
        return had_models and self._backend.stamp(_path(key, _PREDICTOR)) is None

    def aliases(self) -> dict[str, Alias]:
        """The aliases by name, in the order in which the names were first given."""
        written = self._backend.stamp("spare/names.json") or self._backend.stamp("names.json")
        if (saved := read_twin(self._backend, "names.json")) is None and written:
            return self._first_names()
        return {name: from_json(Alias, alias) for name, alias in (saved or {}).items()}

    def _first_names(self) -> dict[str, Alias]:
        """The aliases rebuilt from the records, each of which holds its first name."""
        self.warn_once(
            "damage",
            f"{self.folder / 'names.json'} and its spare copy are damaged. "
            "Candidates have their first names again; tags and public scores are lost.",
        )
        aliases: dict[str, Alias] = {}
        documents = filter(None, (read_sealed(self._backend, _path(key, "record.json")) for key in self._keys()))
        for saved in sorted(documents, key=lambda saved: saved["record"]["created"]):
            _point(aliases, saved["name"] or saved["record"]["key"], saved["record"]["key"])
        return aliases

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            log.warning("%s", message)
        self._warned.add(topic)

    @contextmanager
    def editing_aliases(self) -> Iterator[dict[str, Alias]]:
        """Edit the aliases, one process at a time."""
        with self._backend.locked():
            yield (aliases := self.aliases())
            write_twin(self._backend, "names.json", {name: vars(alias) for name, alias in aliases.items()})

    def name(self, name: str, key: str) -> None:
        """Point a name at a key. What it pointed at stays, archived as `name@key`."""
        with self.editing_aliases() as aliases:
            _point(aliases, name, key)

    def name_result(self, name: str, record: Record, is_current: Callable[[Record], bool]) -> str:
        """As `name`, but a worse result does not displace a good one. Returns the name that it got.

        A failure then becomes `name@failed`, and a fit that was cut short `name@capped`, unless the holder was cut
        short too or is not current. The next result that gets the name itself archives those.
        """
        with self.editing_aliases() as aliases:
            alias, failed, capped = aliases.get(name), f"{name}@failed", f"{name}@capped"
            holder = alias and not alias.archived and self.record(alias.key)
            if holder and not holder.error and record.error:
                name = failed
            elif holder and not holder.error and record.cut_short and not holder.cut_short and is_current(holder):
                name = capped
            else:
                aliases |= {old: replace(aliases[old], archived=True) for old in (failed, capped) if old in aliases}
            _point(aliases, name, record.key)
        return name

    def claim(self, name: str, key: str) -> str:
        """Give a key the name `stem_N`, or the next free number, unless it has such a name. Returns the name."""
        stem, _, number = name.rpartition("_")
        with self.editing_aliases() as aliases:
            own = (old for old, alias in aliases.items() if alias.key == key and re.fullmatch(r".*_\d+", old))
            later = (f"{stem}_{n:0{len(number)}}" for n in count(int(number)))
            name = next((old for old in own if old.startswith(stem)), "") or next(n for n in later if n not in aliases)
            _point(aliases, name, key)
        return name

    def name_of(self, key: str) -> str:
        """A name of the candidate with this key, or else the key, for messages."""
        return next((name for name, alias in self.aliases().items() if alias.key == key), key)

    def entries(self) -> dict[str, tuple[Alias, Record]]:
        """Every name's alias and record, archived and failed ones too."""
        found = {name: (alias, self.record(alias.key)) for name, alias in self.aliases().items()}
        if lost := ", ".join(repr(name) for name, (alias, record) in found.items() if not (record or alias.archived)):
            self.warn_once("damage", f"The record of {lost} is damaged. Rerun what made it, to train it again.")
        return {name: (alias, record) for name, (alias, record) in found.items() if record}

    def keep_submission(self, key: str, content: bytes, ending: str) -> None:
        """Keep a copy of a candidate's submission file, whose name ends like `ending`; not if read-only."""
        copy = f"submissions/{hashlib.sha256(content).hexdigest()[:12]}{re.sub(r'[^.A-Za-z0-9]', '', ending)[-20:]}"
        with suppress(ReadOnlyError), self.editing_aliases() as aliases:
            self._backend.write(copy, content)
            for name, alias in aliases.items():
                if alias.key == key and copy not in alias.submissions:
                    aliases[name] = replace(alias, submissions=[*alias.submissions, copy])

    def keep_recipe(self, text: str) -> str:
        """Keep the text of a script or command, and return the digest that records refer to it by."""
        digest = hashlib.sha256(content := seal(text)).hexdigest()[:16]
        self._backend.write(f"recipes/{digest}.json", content)
        return digest

    def recipe(self, digest: str) -> str | None:
        return read_sealed(self._backend, f"recipes/{_word(digest)}.json")

    def note(self, topic: str) -> Any:
        """A small JSON document that another package keeps here, or `None`."""
        return read_twin(self._backend, f"notes/{_word(topic)}.json")

    def keep_note(self, topic: str, content: Any) -> None:
        write_twin(self._backend, f"notes/{_word(topic)}.json", content)

    def extend_note(self, topic: str, entries: dict[str, Any]) -> None:
        """Add entries to a note that is a dict, without losing those of another process."""
        with self._backend.locked():
            self.keep_note(topic, (self.note(topic) or {}) | entries)

    def keep_functions(self, key: str, packed: bytes) -> None:
        """Keep the pickled feature functions behind an entry of the note "features"."""
        self.before_pickling()
        self._backend.write(f"functions/{_word(key)}.pkl", packed)

    def functions(self, key: str) -> bytes:
        return bytes(self._backend.read(f"functions/{_word(key)}.pkl") or b"")

    def keep_files(self, topic: str, version: str, write: Callable[[Path], None]) -> None:
        """Have `write` fill a folder, unless an intact copy of this version is there. In memory nothing is kept."""
        if not self.on_disk:
            return
        home = self.folder / _word(topic)
        with self._backend.locked():
            kept, folder = self.note(f"files-{topic}"), home / _word(version)
            if kept != {"version": version, "checksums": _checksums(folder)}:
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                write(folder)
                self.keep_note(f"files-{topic}", {"version": version, "checksums": _checksums(folder)})
            for other in set(home.iterdir()) - {folder}:
                shutil.rmtree(other, ignore_errors=True)

    def read_files(self, topic: str, read: Callable[[Path], T]) -> T | None:
        """What `read` makes of the folder that `keep_files` filled; `None` if there never was one."""
        if (kept := self.note(f"files-{topic}")) is None:
            return None
        folder = self.folder / topic / _word(kept["version"])
        if _checksums(folder) != kept["checksums"]:
            raise StackerError(
                f"The copy of the {topic} in {folder} is damaged. Run the competition again with the same files "
                "and folds: that repairs it, and finished candidates are kept."
            )
        return read(folder)


def _word(text: str) -> str:
    """Check that text is safe in a path, even if it comes from a workspace that somebody else wrote."""
    if not re.fullmatch(r"[\w-]+", text):
        raise StackerError(f"{text!r} is no key of a store. Name a workspace that stacker wrote.")
    return text


def _path(key: str, file: str) -> str:
    return f"candidates/{_word(key)}/{file}"


def _point(aliases: dict[str, Alias], name: str, key: str) -> None:
    old = aliases.get(name)
    if old and old.key == key:
        return
    if old:
        aliases[f"{name}@{old.key[:6]}"] = replace(old, archived=True)
    aliases[name] = replace(aliases.pop(f"{name}@{key[:6]}", Alias(key)), key=key, archived=False)


def _checksums(path: Path) -> dict[str, int]:
    folder = FolderBackend(path)
    return {name: zlib.crc32(folder.read(name) or b"") for name in folder.listing("") if not name.startswith(".")}


def _as_npy(array: np.ndarray | None) -> list[bytes] | None:
    if array is None:
        return None
    np.lib.format.write_array(stream := io.BytesIO(), np.ascontiguousarray(array), (1, 0), allow_pickle=False)
    return [stream.getvalue()]


def _from_npy(content: Content) -> np.ndarray:
    """The array in a .npy file's content, without a copy."""
    np.lib.format.read_magic(header := io.BytesIO(content[:1024]))
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    return np.frombuffer(content, dtype, offset=header.tell()).reshape(shape)
