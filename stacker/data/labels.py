"""Finding the classes in the names of a sample submission's columns."""

import re
from collections.abc import Sequence

import pyarrow.compute as pc

from stacker.data import limits
from stacker.data.arrow_columns import ArrowColumn, as_text
from stacker.data.raw_table import name_key


def class_columns(classes: Sequence[object], names: Sequence[str]) -> list[str] | None:
    """Each class's column: its label, bare or with the prefix or suffix that all share. `None` if one lacks it."""
    for key in (str, _loose):
        columns, labels = {key(name): name for name in names}, [key(str(label)) for label in classes]
        around = [(column[:i], column[i + len(labels[0]) :]) for column in columns for i in _places(labels[0], column)]
        for prefix, suffix in sorted(around, key=lambda pair: len(pair[0] + pair[1])):
            if all(prefix + label + suffix in columns for label in labels) and len(set(labels)) == len(labels):
                return [columns[prefix + label + suffix] for label in labels]
    return None


def names_classes(cells: ArrowColumn, names: Sequence[str]) -> bool:
    """Whether there is a column for each value among the cells."""
    max_classes = min(len(names), limits.MAX_CLASSES)
    labels = pc.unique(as_text(pc.unique(cells))).drop_null()
    return 1 < len(labels) <= max_classes and bool(class_columns(labels.to_pylist(), names))


def _loose(name: str) -> str:
    return name_key(name).removesuffix(".0")


def _places(label: str, name: str) -> list[int]:
    return [match.start() for match in re.finditer(f"(?={re.escape(label)})", name)]
