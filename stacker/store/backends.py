"""Where a store's bytes lie: in a folder, or in memory. Names are relative, with forward slashes."""

import errno
import mmap
import os
import sys
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from stacker.core import StackerError

Content = bytes | mmap.mmap
T = TypeVar("T")

# A mapped file holds a file descriptor, so only large ones are mapped.
_MAPPED_FROM = 2 << 20
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
# What opening a workspace writes along the way. If it is read-only, these are kept in memory instead.
_BOOKKEEPING = ("workspace.json", "about.json", "notes/", "functions/", "recipes/")
_LOCKS: dict[tuple[Path, int], Any] = {}


class ReadOnlyError(StackerError):
    """A result cannot be kept, since the workspace cannot be written."""


class FolderBackend:
    """Files in a folder, each replaced atomically.

    Writers take turns, so one scratch file serves them all, and the next write clears what a kill left of it.
    Nothing waits for the disk to flush. Checksums and spare copies deal with what a power cut loses.
    A read-only folder can be read, and refuses only writes that would change a result.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unsaved: dict[str, bytes] = {}

    def read(self, name: str) -> Content | None:
        if name in self._unsaved:
            return self._unsaved[name]
        try:
            with _retry_if_in_use(lambda: (self.path / name).open("rb")) as file:
                # Windows could not replace or delete a file while any process held a map of it.
                if os.fstat(file.fileno()).st_size < _MAPPED_FROM or sys.platform == "win32":
                    return file.read()
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except FileNotFoundError:
            return None

    def stamp(self, name: str) -> Hashable:
        """Something cheap that changes when the file does; `None` if it is absent."""
        try:
            status = os.stat(f"{self.path}/{name}")  # noqa: PTH116 (a listing calls this for every candidate)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def listing(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self.path / folder).glob("*"))

    def write(self, name: str, *chunks: bytes) -> None:
        """Write a file, unless it has this content already. Readers see the old content or the new, never a part."""
        try:
            with self.locked():
                if not self._holds(name, chunks):
                    self._replace(self.path / name, chunks)
                    self._unsaved.pop(name, None)
        except ReadOnlyError:
            if not name.removeprefix("spare/").startswith(_BOOKKEEPING):
                raise
            self._unsaved[name] = b"".join(chunks)

    def _holds(self, name: str, chunks: tuple[bytes, ...]) -> bool:
        file = self.path / name
        if name in self._unsaved or not file.is_file() or file.stat().st_size != sum(map(len, chunks)):
            return False
        with file.open("rb") as stream:
            return all(stream.read(len(chunk)) == chunk for chunk in chunks)

    def _replace(self, file: Path, chunks: tuple[bytes, ...]) -> None:
        scratch = self.path / ".writing"
        with _lock(self.path, os.getpid()):
            try:
                with scratch.open("wb") as stream:
                    stream.writelines(chunks)
                file.parent.mkdir(parents=True, exist_ok=True)
                _retry_if_in_use(lambda: scratch.replace(file))
            finally:
                scratch.unlink(missing_ok=True)

    def check_writable(self) -> None:
        """Raise `ReadOnlyError` unless a file can be made here. Only trying tells, on Windows or a network."""
        with self.locked(), _lock(self.path, os.getpid()):
            (scratch := self.path / ".writing").write_bytes(b"")
            scratch.unlink()

    def remove(self, name: str) -> int:
        """Delete a file, and return the bytes freed."""
        with self.locked(), _lock(self.path, os.getpid()):
            if not (file := self.path / name).exists():
                return 0
            size = file.stat().st_size
            _retry_if_in_use(file.unlink)
        return size

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out; it can be nested. In a read-only folder the block runs, and its writes fail."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                try:
                    stack.enter_context(_lock(self.path, os.getpid()))
                except OSError as error:
                    if error.errno not in _READ_ONLY:
                        raise
                yield
        except OSError as error:
            cause = f"{self.path} cannot be written: {error.strerror or error}."
            if error.errno in _READ_ONLY:
                raise ReadOnlyError(
                    f"{cause} A read-only workspace can submit, predict and report. "
                    "To add to it, copy it to a folder of your own and name that as the workspace."
                ) from error
            raise StackerError(
                f"{cause} Finished candidates are safe. "
                "Free some space (`stacker prune` can) or name another workspace, then run again."
            ) from error


def _retry_if_in_use(action: Callable[[], T]) -> T:
    """Do something to a file, waiting on Windows, which cannot read and replace one at the same time."""
    for _ in range(100 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            return action()
        time.sleep(0.05)
    return action()


def _lock(folder: Path, process: int) -> Any:
    """A folder's lock: the same one within a process, so that it nests, and a new one after a fork."""
    from filelock import FileLock

    # Two threads may both find none. `setdefault` gives them the same one, which `functools.cache` would not.
    return _LOCKS.get((folder, process)) or _LOCKS.setdefault((folder, process), FileLock(folder / "write.lock"))


class MemoryBackend:
    """Files in a dict, for use from one thread."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def read(self, name: str) -> Content | None:
        return self.files.get(name)

    def stamp(self, name: str) -> Hashable:
        return self.files.get(name)

    def listing(self, folder: str) -> list[str]:
        return sorted({name.split("/")[1] for name in self.files if name.startswith(f"{folder}/")})

    def write(self, name: str, *chunks: bytes) -> None:
        self.files[name] = b"".join(chunks)

    def remove(self, name: str) -> int:
        return len(self.files.pop(name, b""))

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()


Backend = FolderBackend | MemoryBackend
