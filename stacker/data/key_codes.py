"""Matching the rows of two tables by key columns, however each table spells its keys."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import ArrowColumn, as_text, count, distinct, matching

_HEAD_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """A column of keys: its distinct `values`, and each row's position among them, which is -1 without a key.

    The values are integers, timestamps or text. `007`, `7` and `7.0` are one key.
    """

    values: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, column: ArrowColumn) -> "KeyColumn":
        values, positions = distinct(column)
        if values.type == pa.int64() or pa.types.is_timestamp(values.type):
            return cls(values, as_codes(positions))
        text = pc.replace_substring_regex(as_text(values), r"^\+?(-?)0*(\d+)(\.0*)?$", r"\1\2")
        are_whole = count(matching(text, r"^-?\d{1,18}$")) == count(text)
        values, merged = distinct(text.cast(pa.int64()) if are_whole else text)
        return cls(values, as_codes(merged.take(positions)))

    def take(self, rows: np.ndarray) -> "KeyColumn":
        """The keys of these rows. Row -1 has none."""
        return KeyColumn(self.values, pick(self.codes, rows, -1))

    def codes_in(self, other: "KeyColumn") -> np.ndarray:
        """Each row's position among the other column's values; -1 where it is not one of them."""
        own, theirs = self.values, other.values
        if own.type != theirs.type:
            own, theirs = as_text(own), as_text(theirs)
        return pick(as_codes(pc.index_in(own, theirs)), self.codes, -1)


def as_codes(positions: ArrowColumn) -> np.ndarray:
    """Arrow's positions as numpy's, with -1 for null."""
    return np.asarray(positions.fill_null(-1), dtype=np.int64)


def pick(values: np.ndarray, rows: np.ndarray, missing: float) -> np.ndarray:
    """`values[rows]`, where row -1 gives `missing`."""
    return np.append(values, np.array(missing, values.dtype))[rows]


def take_rows(column: ArrowColumn, rows: np.ndarray) -> ArrowColumn:
    """The column at these rows, where row -1 gives null."""
    return column.take(pa.array(rows, mask=rows < 0))


def match_keys(left: Sequence[KeyColumn], right: Sequence[KeyColumn]) -> tuple[np.ndarray, np.ndarray]:
    """A code for each row of the two tables, equal where the whole key is.

    It is -1 for an incomplete key, and for a right key that no left row has.
    """
    ours, theirs = left[0].codes, right[0].codes_in(left[0])
    for own, other in zip(left[1:], right[1:], strict=True):
        ours, theirs = _paired(ours, own.codes, own), _paired(theirs, other.codes_in(own), own)
        known = pd.Index(pd.unique(ours[ours >= 0]))
        ours, theirs = known.get_indexer(ours), known.get_indexer(theirs)
    is_used = np.bincount(ours[ours >= 0], minlength=theirs.max(initial=-1) + 1) > 0
    return ours, np.where(pick(is_used, theirs, False), theirs, -1)


def _paired(first: np.ndarray, second: np.ndarray, key: KeyColumn) -> np.ndarray:
    """One code for two, of which the second is a position among the key's values."""
    return np.where((first >= 0) & (second >= 0), first * len(key.values) + second, -1)


def find_rows(left: Sequence[KeyColumn], right: Sequence[KeyColumn]) -> np.ndarray:
    """For each left row, the right row with the same key, or -1. Of several, it is the last."""
    ours, theirs = match_keys(left, right)
    rows, found = np.full(ours.max(initial=-1) + 1, -1), np.flatnonzero(theirs >= 0)
    rows[theirs[found]] = found
    return pick(rows, ours, -1)


def has_repeats(keys: Sequence[KeyColumn]) -> bool:
    """Whether two rows share a whole key."""
    # A large table that repeats a key mostly shows it early.
    if len(keys[0].codes) > _HEAD_ROWS and has_repeats([KeyColumn(k.values, k.codes[:_HEAD_ROWS]) for k in keys]):
        return True
    codes = match_keys(keys, [KeyColumn(key.values[:0], key.codes[:0]) for key in keys])[0]
    return bool(np.bincount(codes[codes >= 0]).max(initial=0) > 1)
