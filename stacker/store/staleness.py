"""Which stored candidates the present files cannot reproduce. It reads no predictions and unpickles nothing."""

from pathlib import Path
from typing import Any, NamedTuple

from stacker.store.reads import ABSENT, CONTENT_KINDS, PRESENT, Reads, state_of
from stacker.store.records import Columns, Record
from stacker.store.store import Store


class Stale(NamedTuple):
    """Why a candidate is set aside. `is_refused` if its predictions are for other test rows than today's."""

    reason: str
    is_refused: bool = False


class Staleness:
    """Judges records against the columns and files as they are when it is made.

    unchecked : the files met so far whose whole folder is missing, as on another machine
    """

    def __init__(self, store: Store) -> None:
        self.store, self.unchecked = store, set[str]()
        self._last_seen: Columns = store.note("columns") or {}
        # A store that an older release opened last does not know which columns are gone.
        self._present = store.present_columns()
        self._derivations: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        for derivation in (store.note("features") or {}).values():
            for name, digests in derivation["made"].items():
                self._derivations.setdefault((name, *digests), []).append(derivation)
        self._judged: dict[str, Stale | None] = {}
        self._digests: dict[tuple[str, Path], str] = {}

    def of(self, record: Record) -> Stale | None:
        """Why a record is stale, or `None`. A blend is stale if anything under it is."""
        if record.key not in self._judged:
            found = [self._column(name, digests) for name, digests in record.columns.items()]
            found += [self._original(record.original)] if record.original else []
            under = map(self.store.record, {*record.members.values(), *(record.needs or [])})
            found += [self.of(member) for member in under if member]
            self._judged[record.key] = max([*found, self.of_files(record.reads, record.cwd)], key=_severity)
        return self._judged[record.key]

    def of_derivation(self, derivation: dict[str, Any]) -> Stale | None:
        """Why the columns of one `with_features` call are stale. It may have used any column that it was given."""
        found = [self._compare(name, digests, "features") for name, digests in derivation["from"].items()]
        found += [self._compare(name, digests, "hidden") for name, digests in derivation.get("hidden", {}).items()]
        latest = self.store.note("functions") or {}
        edited = [name for name, code in derivation.get("functions", {}).items() if latest.get(name, code) != code]
        found += [Stale(f"the feature function {name.rpartition(':')[2]} has changed") for name in edited]
        return max([*found, self.of_files(derivation.get("reads", {}), derivation.get("cwd", []))], key=_severity)

    def _original(self, digest: str) -> Stale | None:
        if self._present is None or digest in (present := self._present.get("original", {})):
            return None
        return Stale("the original data has changed" if present else "the original data is no longer given")

    def _column(self, name: str, digests: list[str]) -> Stale | None:
        plain = self._compare(name, digests, "features")
        is_present = (self._present or {}).get("features", self._last_seen).get(name) == digests
        if is_present or not (derivations := self._derivations.get((name, *digests))):
            return plain
        return min(map(self.of_derivation, derivations), key=_severity)

    def _compare(self, name: str, digests: list[str], role: str) -> Stale | None:
        last = self._last_seen.get(name) if role == "features" else None
        if last and last[0] == digests[0] and last[1] != digests[1]:
            return Stale(f"the column {name!r} has changed in test", is_refused=True)
        if self._present is None or (present := self._present[role].get(name)) == digests:
            return None
        return Stale(f"the column {name!r} has changed" if present else f"{name!r} is no longer a feature")

    def of_files(self, reads: Reads, cwd: list[str]) -> Stale | None:
        """Why a fit's files make it stale. A new file or a changed variable retrains it, but does not set it aside."""
        for read, known in reads.items():
            kind, _, name = read.partition(":")
            if kind not in CONTENT_KINDS or known[0] in (ABSENT, PRESENT):
                continue
            folders = [self.store.workspace / folder for folder in cwd]
            folder = next((folder for folder in folders if (folder / name).exists()), folders[-1])
            digest = self._digest(read, folder, known)
            if digest == known[0] or self._digest(read, Path.cwd(), known) == known[0]:
                continue
            if digest != ABSENT or (folder / name).parent.exists():
                return Stale(f"the file {name} {'is gone' if digest == ABSENT else 'has changed'}")
            self.unchecked.add(name)
        return None

    def _digest(self, read: str, folder: Path, known: list[str]) -> str:
        if (read, folder) not in self._digests:
            self._digests[read, folder] = state_of(read, folder, known)[0]
        return self._digests[read, folder]


def _severity(stale: Stale | None) -> int:
    return 0 if stale is None else 1 + stale.is_refused
