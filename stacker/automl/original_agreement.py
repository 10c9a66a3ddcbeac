"""Whether the original data's target follows the features as train's does."""

import numpy as np
import pandas as pd

from stacker.core import Target
from stacker.core.table import column_ranks
from stacker.engine.competition_data import CompetitionData

_SAMPLE_ROWS, _MAX_COLUMNS, _BINS = 20_000, 200, 8
_MIN_CORRELATION = 0.5


def original_agrees(data: CompetitionData) -> bool:
    """Compare the two tables' mean targets in bins of each column. Shuffled or reversed labels do not agree."""
    if data.original is None or (table := data.original_table) is None:
        return False
    own, other = (slice(None, None, 1 + len(rows) // _SAMPLE_ROWS) for rows in (data.train, table))
    task, train, original = data.target.task, data.train.values[own], table.values[other]
    targets = _centred(Target(task, data.target.values[own])), _centred(Target(task, data.original.values[other]))
    products = np.zeros((2, 2))
    for i in np.flatnonzero(~np.isnan(original).all(axis=0))[:_MAX_COLUMNS]:
        edges = pd.Series(train[:, i]).quantile(np.arange(1, _BINS) / _BINS).to_numpy()
        bins = (np.searchsorted(edges, rows[:, i]) for rows in (train, original))
        lifts = np.array([*map(_lifts, bins, targets)])
        products += lifts @ lifts.T
    return bool(products[0, 1] > _MIN_CORRELATION * np.sqrt(products[0, 0] * products[1, 1]))


def _centred(target: Target) -> np.ndarray:
    matrix = column_ranks(target.values) if target.task.is_regression else target.matrix
    return matrix - matrix.mean(axis=0)


def _lifts(bins: np.ndarray, centred: np.ndarray) -> np.ndarray:
    """Each bin's mean of each output, weighted by the root of its rows."""
    sums = np.array([np.bincount(bins, column, _BINS) for column in centred.T])
    return (sums / np.sqrt(np.bincount(bins, minlength=_BINS) + 1)).ravel()
