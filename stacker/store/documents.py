"""The store's JSON files. Each holds its own checksum, and one that cannot be made again has a spare copy."""

import json
import zlib
from typing import Any

from stacker.store.backends import Backend

_OPENING = b'{"checksum": "%08x", "content": '


def seal(content: Any) -> bytes:
    """Content as JSON with a checksum. Values that JSON lacks, such as an estimator, are kept as their text."""
    body = json.dumps(content, default=str).encode() + b"}"
    return _OPENING % zlib.crc32(body) + body


def read_sealed(backend: Backend, name: str) -> Any:
    """The content, or `None` if the file is absent or damaged."""
    text, start = bytes(backend.read(name) or b""), len(_OPENING % 0)
    return json.loads(text[start:-1]) if text[:start] == _OPENING % zlib.crc32(text[start:]) else None


def read_twin(backend: Backend, name: str) -> Any:
    """Read a document, or its spare copy if it is damaged."""
    content = read_sealed(backend, name)
    return read_sealed(backend, f"spare/{name}") if content is None else content


def write_twin(backend: Backend, name: str, content: Any) -> None:
    """Write a document and its spare copy."""
    text = seal(content)
    with backend.locked():
        for copy in (f"spare/{name}", name):
            backend.write(copy, text)
