"""Quick checks for a feature that leaks the target, and for duplicate rows."""

import numpy as np
import pandas as pd

from stacker.core import Target
from stacker.core.table import column_ranks
from stacker.data.duplicates import row_codes
from stacker.data.raw_table import listed
from stacker.data.schema import Schema

_SAMPLE_ROWS = 2000


def leak_notes(schema: Schema, train: pd.DataFrame, target: Target) -> list[str]:
    """Name the columns that nearly determine the target: sorted by one, neighbouring rows have the same target."""
    rows = np.random.default_rng(0).permutation(len(train))[:_SAMPLE_ROWS]
    table = schema.encode(train.take(rows))
    values = target.values[rows, :10]
    if target.task.is_regression:
        values = column_ranks(values)

    def roughness(ordered: np.ndarray) -> np.ndarray:
        steps = np.diff(ordered, axis=0)
        return np.square(steps).sum(axis=0) if target.task.is_regression else (steps != 0).sum(axis=0)

    limit = roughness(values) * (0.002 if target.task.is_regression else 0.02)
    limit = np.where(roughness(values) >= 20, np.maximum(limit, len(target.task.classes)), 0)
    leaks = {
        column.source or column.name: None
        for column, feature in zip(table.columns, table.values.T, strict=True)
        if (roughness(values[np.argsort(feature, kind="stable")]) < limit).any()
    }
    note = f"Possible leak: the target follows almost exactly from {listed(leaks)}. Drop what is not known in advance."
    return [note] if leaks else []


def duplicate_notes(train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    """Count the rows whose features repeat a training row's."""
    in_train, in_test = row_codes(train, test)
    uses = np.bincount(in_train, minlength=in_test.max(initial=0) + 1)
    n_train, n_test = len(train) - np.count_nonzero(uses), np.count_nonzero(uses[in_test])
    if not n_train + n_test:
        return []
    return [f"Duplicate rows: {n_train:,} in train and {n_test:,} in test have a training row's features."]
