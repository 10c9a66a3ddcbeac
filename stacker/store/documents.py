"""The store's JSON files. Each holds its own checksum, and one that cannot be made again has a spare copy."""

import json
import zlib
from typing import Any

from stacker.store.shelves import Shelf

_OPENING = b'{"checksum": "%08x", "content": '


def seal(content: Any) -> bytes:
    """Values that JSON lacks, such as an estimator among the parameters, are kept as their text."""
    body = json.dumps(content, default=str).encode() + b"}"
    return _OPENING % zlib.crc32(body) + body


def read_sealed(shelf: Shelf, name: str) -> Any:
    """The content, or `None` if the file is absent or damaged."""
    text, start = bytes(shelf.read(name) or b""), len(_OPENING % 0)
    return json.loads(text[start:-1]) if text[:start] == _OPENING % zlib.crc32(text[start:]) else None


def read_twin(shelf: Shelf, name: str) -> Any:
    content = read_sealed(shelf, name)
    return read_sealed(shelf, f"spare/{name}") if content is None else content


def write_twin(shelf: Shelf, name: str, content: Any) -> None:
    """A copy that is already right is left alone."""
    text = seal(content)
    with shelf.locked():
        for copy in (f"spare/{name}", name):
            if shelf.read(copy) != text:
                shelf.write(copy, text)
