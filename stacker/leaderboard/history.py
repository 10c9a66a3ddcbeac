"""The history of submissions: which candidate each file was written from, and its public score.

Entries hold keys, so they outlive names. A public score belongs to the candidate, and is kept with its alias.
"""

import hashlib
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from stacker.core import CandidateRef, StackerError, log, suggest
from stacker.leaderboard import lookup
from stacker.leaderboard.entries import present_names
from stacker.store import Store
from stacker.store.backends import ReadOnlyError

_NOTE = "submissions"


class Submission(TypedDict):
    """A row of the history. A public score of a file that was written elsewhere has no `file` or `time`."""

    file: str | None
    name: str
    key: str
    time: str | None
    score: float | None
    public_score: float | None
    overwritten: bool


class _Written(NamedTuple):
    time: float
    path: str
    key: str
    digest: str


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def add_submission(store: Store, key: str, path: Path, is_interim: bool = False) -> None:
    """Note that a file now holds a candidate's submission. An interim entry lasts until the file is written again."""
    entry = _Written(time.time(), str(path.resolve()), key, _digest(path))
    changes: dict[str, Any] = {f"interim {entry.path}": None}
    changes[f"{'interim' if is_interim else key} {entry.path}"] = entry
    with suppress(ReadOnlyError):
        store.extend_note(_NOTE, changes)


def _written(store: Store) -> list[_Written]:
    """The files written, oldest first."""
    return sorted(_Written(*entry) for entry in (store.note(_NOTE) or {}).values() if entry)


def submissions(store: Store) -> list[Submission]:
    """The history, oldest first. It includes candidates that are archived or set aside."""
    written, aliases = _written(store), store.aliases()
    names, holders = present_names(aliases), {entry.path: entry for entry in written}
    public = {alias.key: alias.public_score for alias in aliases.values() if alias.public_score is not None}

    def row(key: str, entry: _Written | None = None) -> Submission:
        record = store.record(key)
        return Submission(
            file=Path(entry.path).name if entry else None,
            name=names.get(key, key),
            key=key,
            time=f"{datetime.fromtimestamp(entry.time):%Y-%m-%d %H:%M:%S}" if entry else None,
            score=record.score if record else None,
            public_score=public.get(key),
            overwritten=entry is not None and holders[entry.path] is not entry,
        )

    unwritten = [key for key in public if all(entry.key != key for entry in written)]
    return [*map(row, unwritten), *(row(entry.key, entry) for entry in written)]


def files_by_key(store: Store) -> dict[str, list[str]]:
    """The names of the files that each candidate was written to."""
    files: dict[str, list[str]] = {}
    for row in submissions(store):
        if row["file"]:
            files.setdefault(row["key"], []).append(file_label(row))
    return files


def file_label(row: Submission) -> str:
    """The file's name, marked if it holds another candidate by now."""
    return (row["file"] or "") + " (overwritten)" * row["overwritten"]


def record_public_score(store: Store, submitted: str | CandidateRef, score: float) -> None:
    """Note the public score of a candidate, or of the one in a submitted file. Names come before files."""
    if isinstance(submitted, str) and submitted in (aliases := store.aliases()):
        submitted = CandidateRef(submitted, aliases[submitted].key, store.key)
    ref = submitted if isinstance(submitted, CandidateRef) else _held_by(store, Path(submitted).expanduser())
    lookup.annotate(store, [ref], public_score=score)
    log.info("The public score of %s is %s.", present_names(store.aliases()).get(ref.key, ref.name), score)


def _held_by(store: Store, path: Path) -> CandidateRef:
    """The candidate in a file: known by its content if the file is here, else the last one written under its name."""
    written = _written(store)
    named = [entry for entry in written if Path(entry.path).name == path.name]
    named = [entry for entry in named if entry.path == str(path.resolve())] or named
    keys = [entry.key for entry in named]
    if path.is_file():
        # Format 1 has no history, but its copies of submissions are named by the same digest.
        digest = _digest(path)
        keys = [alias.key for alias in store.aliases().values() if any(digest in copy for copy in alias.submissions)]
        keys += [entry.key for entry in written + named if entry.digest == digest]
    if keys:
        return CandidateRef(store.name_of(keys[-1]), keys[-1], store.key)
    if path.is_file():
        raise StackerError(
            f"{path} holds no submission that was written from this competition. "
            "Name the candidate instead; `stacker submissions` lists them."
        )
    known = [*store.aliases(), *(Path(entry.path).name for entry in written)]
    raise StackerError(f"There is no candidate {str(path)!r}, nor a submission of that name. {suggest(path, known)}")
