"""Where a store's bytes lie: in a folder, or in memory. Names are relative, with forward slashes."""

import mmap
import os
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from stacker.core import StackerError

Content = bytes | mmap.mmap

# A mapped file holds a file descriptor, so only large ones are mapped.
_MAPPED_FROM = 2 << 20


class Shelf(Protocol):
    def read(self, name: str) -> Content | None: ...

    def stamp(self, name: str) -> Hashable:
        """Something cheap that changes when the file does; `None` if it is absent."""

    def listing(self, folder: str) -> list[str]: ...

    def write(self, name: str, *pieces: bytes) -> None:
        """Readers see the old content or the new, never a part."""

    def remove(self, name: str) -> int:
        """Returns the bytes freed."""

    def locked(self) -> AbstractContextManager[None]:
        """Keep other writers out. It can be nested."""


class Folder:
    """Writers take turns, so one scratch file serves them all, and the next write clears what a kill left of it.

    Nothing waits for the disk to flush. Checksums and spare copies deal with what a power cut loses.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, name: str) -> Content | None:
        try:
            with (self.path / name).open("rb") as file:
                if os.fstat(file.fileno()).st_size < _MAPPED_FROM:
                    return file.read()
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except FileNotFoundError:
            return None

    def stamp(self, name: str) -> Hashable:
        try:
            status = os.stat(f"{self.path}/{name}")  # noqa: PTH116 (a listing calls this for every candidate)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def listing(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self.path / folder).glob("*"))

    def write(self, name: str, *pieces: bytes) -> None:
        file, scratch = self.path / name, self.path / ".writing"
        with self.locked():
            try:
                with scratch.open("wb") as stream:
                    stream.writelines(pieces)
                file.parent.mkdir(parents=True, exist_ok=True)
                scratch.replace(file)
            finally:
                scratch.unlink(missing_ok=True)

    def remove(self, name: str) -> int:
        with self.locked():
            size = file.stat().st_size if (file := self.path / name).exists() else 0
            file.unlink(missing_ok=True)
        return size

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with _lock(self.path, os.getpid()):
                yield
        except OSError as error:
            raise StackerError(
                f"{self.path} cannot be written: {error.strerror or error}. Finished candidates are safe. "
                "Free some space (`stacker prune` can) or name another workspace, then run again."
            ) from error


@cache
def _lock(folder: Path, process: int) -> Any:
    """One for each folder, so that it nests, and for each process, so that a fork does not inherit it."""
    from filelock import FileLock

    return FileLock(folder / "write.lock")


class Memory:
    """For one thread."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def read(self, name: str) -> Content | None:
        return self.files.get(name)

    def stamp(self, name: str) -> Hashable:
        return self.files.get(name)

    def listing(self, folder: str) -> list[str]:
        return sorted({name.split("/")[1] for name in self.files if name.startswith(f"{folder}/")})

    def write(self, name: str, *pieces: bytes) -> None:
        self.files[name] = b"".join(pieces)

    def remove(self, name: str) -> int:
        return len(self.files.pop(name, b""))

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()
