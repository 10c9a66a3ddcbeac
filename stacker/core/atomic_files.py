"""Writing files so that a reader, or a crash, never sees half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stacker.core.errors import StackerError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, with the same ending, that replaces it if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, before any work is spent on its content."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise StackerError(
            f"{path} cannot be written: it is a folder, or its place is closed to you. Name another file."
        )
