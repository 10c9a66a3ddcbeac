"""The files and environment variables that a fit read, and whether they are still the same."""

import hashlib
import os
import stat
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

# By "kind:name", a digest of what was read and a stamp that spares reading it again. The kinds are "file",
# "database" (SQLite), "tree" (a folder or pattern read as one table), "listing", "variable", and "variables" (their
# names). A value is never stored, since it may be a secret.
Reads = dict[str, list[str]]

ABSENT = "absent"
# What is there, but has no content to digest: a folder, a pipe or a file that may not be read.
PRESENT = "present"
CONTENT_KINDS = ("file", "database", "tree")
# A file this young can change again without a new timestamp.
_MIN_AGE_SECONDS = 2


def digest_of(thing: object) -> str:
    return hashlib.sha256(repr(thing).encode()).hexdigest()[:16]


def files_of(kind: str, path: Path) -> list[Path]:
    """The files that hold the content. SQLite keeps the latest changes in a log beside the database."""
    if kind == "tree":
        found = path.rglob("*") if path.is_dir() else Path(path.anchor).glob(str(path.relative_to(path.anchor)))
        return sorted(file for file in found if file.is_file())
    log = Path(f"{path}-wal")
    return [path, log] if kind == "database" and log.is_file() and log.stat().st_size else [path]


def state_of(read: str, cwd: Path, known: list[str] | None = None) -> list[str]:
    """The present digest and stamp of a read. `known` is an earlier answer, which is reused if its stamp is."""
    kind, _, name = read.partition(":")
    if kind == "variable":
        return [digest_of(os.environ[name]) if name in os.environ else ABSENT, ""]
    if kind == "variables":
        return [digest_of(sorted(os.environ)), ""]
    try:
        if kind == "listing":
            return [digest_of(sorted(path.name for path in (cwd / name).iterdir())), ""]
        return _content_state(kind, cwd / name, known)
    except PermissionError:
        return [PRESENT, ""]
    except (OSError, ValueError):
        return [ABSENT, ""]


def _content_state(kind: str, path: Path, known: list[str] | None) -> list[str]:
    files = {file: file.stat() for file in files_of(kind, path)}
    if not files:
        return [ABSENT, ""]
    if not all(stat.S_ISREG(status.st_mode) for status in files.values()):
        return [PRESENT, ""]
    stamp = ""
    if all(time.time() - max(status.st_mtime, status.st_ctime) > _MIN_AGE_SECONDS for status in files.values()):
        stamp = digest_of([(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in files.values()])
    if known and stamp and stamp == known[1]:
        return known
    hashed = _hash_once if stamp else _hash_once.__wrapped__
    return [digest_of([(os.path.relpath(file, path), hashed(file, stamp)) for file in files]), stamp]


@lru_cache(maxsize=4096)
def _hash_once(file: Path, stamp: str) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def changed_reads(reads: Reads, cwd: Path) -> list[str]:
    """The reads that would give something else now."""
    return [read for read, known in reads.items() if state_of(read, cwd, known)[0] != known[0]]


def merge_reads(several: Iterable[Reads]) -> Reads:
    """The reads of several fits as one. What they disagree on changed meanwhile, and matches nothing."""
    merged: Reads = {}
    for reads in several:
        for read, state in reads.items():
            if merged.setdefault(read, state)[0] != state[0]:
                merged[read] = [uuid.uuid4().hex[:16], ""]
    return merged


def working_folders(workspace: Path) -> list[str]:
    """The working directory as an absolute path and from the workspace, so that either or both can be moved."""
    folders = [str(Path.cwd())]
    with suppress(ValueError):  # On another drive.
        folders.insert(0, os.path.relpath(folders[0], workspace))
    return folders
