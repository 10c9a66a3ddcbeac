"""Quick looks for what makes a CV score too good: a feature that gives the target away, and repeated rows."""

import numpy as np
import pandas as pd

from stacker.core import Target
from stacker.data.schema import Schema
from stacker.data.sheet import listed

_SAMPLE_ROWS = 2000


def leak_notes(schema: Schema, train: pd.DataFrame, target: Target) -> list[str]:
    """Name the columns that, when the rows are sorted by them, leave neighbours with all but the same target."""
    rows = np.random.default_rng(0).permutation(len(train))[:_SAMPLE_ROWS]
    table = schema.encode(train.take(rows))
    values = target.values[rows, :10]
    if target.task.is_regression:
        values = pd.DataFrame(values).rank().to_numpy()

    def roughness(ordered: np.ndarray) -> np.ndarray:
        steps = np.diff(ordered, axis=0)
        return np.square(steps).sum(axis=0) if target.task.is_regression else (steps != 0).sum(axis=0)

    limit = roughness(values) * (0.002 if target.task.is_regression else 0.02)
    limit = np.where(roughness(values) >= 20, np.maximum(limit, len(target.task.classes)), 0)
    leaks = {
        column.source or column.name: None
        for column, cells in zip(table.columns, table.values.T, strict=True)
        if (roughness(values[np.argsort(cells, kind="stable")]) < limit).any()
    }
    if not leaks:
        return []
    return [
        f"Possible leak: the target follows almost exactly from {listed(leaks)}. Drop what is not known in advance."
    ]


def duplicate_notes(train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    """Count the rows whose features repeat a training row's."""
    rows, hashes = np.arange(len(train) + len(test)), np.zeros(len(train) + len(test), dtype=np.uint64)
    # A few columns at a time, since most rows prove to be unique after the first ones.
    for start in range(0, train.shape[1], 4):
        halves = ((train, rows[rows < len(train)]), (test, rows[rows >= len(train)] - len(train)))
        blocks = [frame.iloc[:, start : start + 4].take(positions) for frame, positions in halves]
        hashed = [pd.util.hash_pandas_object(block, index=False).to_numpy() for block in blocks]
        hashes = hashes * np.uint64(1_000_003) + np.concatenate(hashed)
        repeated = pd.Series(hashes).duplicated(keep=False).to_numpy()
        rows, hashes = rows[repeated], hashes[repeated]
        if not len(rows):
            return []
    in_train = pd.Series(hashes[rows < len(train)])
    n_train, n_test = in_train.duplicated().sum(), pd.Series(hashes[rows >= len(train)]).isin(in_train).sum()
    if not n_train + n_test:
        return []
    advice = " If they are copies, drop them or fold by group." if n_train >= 0.01 * len(train) else ""
    return [f"Duplicate rows: {n_train:,} in train and {n_test:,} in test have a training row's features.{advice}"]
