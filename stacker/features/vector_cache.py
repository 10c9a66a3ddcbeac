"""The vectors of texts that were embedded before, by the embedder's key and the text's hash."""

import io
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

_FOLDER = "embeddings"
_WORKSPACES: set[Path] = set()
_READ: set[Path] = set()
_KNOWN: defaultdict[str, dict[int, np.ndarray]] = defaultdict(dict)


def hashes_of(texts: Sequence[str]) -> list[int]:
    return pd.util.hash_array(np.array(texts, dtype=object)).tolist()


@dataclass(frozen=True)
class TextVectors:
    """Some texts' hashes and their vectors, as they travel between processes and lie in a workspace."""

    key: str
    hashes: list[int]
    values: np.ndarray

    def remember(self) -> None:
        """Make them known to this process."""
        _KNOWN[self.key].update(zip(self.hashes, self.values, strict=True))

    def as_file(self) -> tuple[str, bytes]:
        """A new path in a workspace, and the content to write there."""
        np.savez(content := io.BytesIO(), hashes=np.array(self.hashes, np.uint64), values=self.values)
        return f"{_FOLDER}/{self.key}/{uuid.uuid4().hex}.npz", content.getvalue()


def look_in(workspace: Path) -> None:
    """Let this process find the vectors that a workspace holds."""
    _WORKSPACES.add(workspace)


def known_vectors(key: str) -> dict[int, np.ndarray]:
    """An embedder's vectors that this process was given or can read. A damaged file counts as absent."""
    for file in {file for root in tuple(_WORKSPACES) for file in (root / _FOLDER / key).glob("*.npz")} - _READ:
        with suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
            saved = np.load(io.BytesIO(file.read_bytes()))
            TextVectors(key, saved["hashes"].tolist(), saved["values"]).remember()
        _READ.add(file)
    return _KNOWN[key]
