"""One copy of a large object's arrays for all the processes of a machine."""

import mmap
import os
import pickle
import tempfile
import uuid
import weakref
from functools import lru_cache
from typing import IO, Any

from stacker.store.code import dumps

# A path, and a token that tells apart the files that have had it.
Address = tuple[str, str]


class SharedFile:
    """An object pickled to a file that processes map. On Linux it has no name, so no kill leaves it behind."""

    def __init__(self, thing: Any) -> None:
        stream, path = _open()
        weakref.finalize(self, stream.close)
        buffers: list[pickle.PickleBuffer] = []
        content, spans = dumps(thing, buffers), []
        for buffer in buffers:
            spans.append((stream.tell(), stream.write(buffer.raw())))
            stream.write(bytes(-stream.tell() % 64))
        start = stream.tell()
        stream.write(pickle.dumps((content, spans)) + start.to_bytes(8))
        stream.flush()
        self.address: Address = path, uuid.uuid4().hex


def _open() -> tuple[IO[bytes], str]:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("stacker")
        return os.fdopen(descriptor, "wb"), f"/proc/{os.getpid()}/fd/{descriptor}"
    named = tempfile.NamedTemporaryFile(prefix="stacker-")  # noqa: SIM115 (its owner closes it)
    return named, named.name


def view_of(address: Address) -> Any:
    """Load the object in a `SharedFile`. Its arrays are read-only views of the file."""
    with os.fdopen(os.open(address[0], os.O_RDONLY | getattr(os, "O_TEMPORARY", 0)), "rb") as stream:
        view = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    content, spans = pickle.loads(view[int.from_bytes(view[-8:]) : -8])
    return pickle.loads(content, buffers=[view[start : start + size] for start, size in spans])


# A worker keeps the last two, so that each is unpickled once.
load = lru_cache(maxsize=2)(view_of)
