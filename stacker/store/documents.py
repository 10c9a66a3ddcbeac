"""The store's JSON files."""

import json
from pathlib import Path
from typing import Any

from stacker.core import write_atomically


def read_json(path: Path, default: Any = None) -> Any:
    """The file's content, or `default` if it is absent or corrupt."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return default


def write_json(path: Path, content: Any) -> None:
    """Values that JSON lacks, such as an estimator among the parameters, are kept as their text."""
    with write_atomically(path) as scratch:
        scratch.write_text(json.dumps(content, default=str), encoding="utf-8")
