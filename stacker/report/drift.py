"""How far each column's test rows are from its training rows."""

import numpy as np
import pandas as pd

from stacker.blends.blend_data import thin
from stacker.core import Table

_MAX_ROWS, _BINS, _SHUFFLES = 20_000, 10, 200


def column_drift(train: Table, test: Table) -> pd.DataFrame:
    """For each column that varies and is not free text, furthest beyond chance first.

    distance : the share of test rows that would have to change bins for test to look like train
    chance : the 99.5th percentile of that share, were both drawn from the same rows
    """
    rng, found = np.random.default_rng(0), {}
    rows = [thin(np.arange(len(table)), _MAX_ROWS) for table in (train, test)]
    for i, column in enumerate(train.columns):
        if column.kind == "text":
            continue
        bins = _bins(train.values[rows[0], i], test.values[rows[1], i], column.is_coded)
        counts = [np.bincount(part, minlength=bins.max() + 1) for part in np.split(bins, [len(rows[0])])]
        shuffled = rng.multivariate_hypergeometric(total := counts[0] + counts[1], len(rows[1]), _SHUFFLES)
        found[column.name] = _distance(*counts), np.quantile(_distance(total - shuffled, shuffled), 0.995)
    frame = pd.DataFrame.from_dict(found, "index", float, ["distance", "chance"])
    frame = frame[frame["chance"] > 0]
    excess = (frame["distance"] - frame["chance"]).clip(lower=0)
    return frame.iloc[np.lexsort([-frame["distance"] / frame["chance"], -excess])]


def _bins(train: np.ndarray, test: np.ndarray, is_coded: bool) -> np.ndarray:
    """Bin 0 is for missing values, and for rare levels, since unseen ones are coded as missing."""
    values = np.concatenate([train, test])
    known = values[~np.isnan(values)]
    if is_coded:
        levels, counts = np.unique(known, return_counts=True)
        common = levels[counts >= max(10, len(values) / 100)]
        return np.where(np.isin(values, common), 1 + np.searchsorted(common, values), 0)
    edges = np.unique(np.quantile(known, np.arange(1, _BINS) / _BINS)) if len(known) else known
    # A value that is itself an edge gets a bin of its own, so that a column of mostly one value is still divided.
    return np.where(np.isnan(values), 0, 1 + edges.searchsorted(values) + edges.searchsorted(values, "right"))


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shares = [counts / counts.sum(axis=-1, keepdims=True) for counts in (first, second)]
    return np.abs(shares[0] - shares[1]).sum(axis=-1) / 2
