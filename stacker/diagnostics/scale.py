"""Whether test predictions are on the scale of the out-of-fold ones."""

import numpy as np

from stacker.core import Splits, Target
from stacker.metrics import Metric

_MIN_ROWS, _MAX_VALUES = 20, 100_000


def scale_mismatch(oof: np.ndarray, test: np.ndarray, target: Target) -> str | None:
    """A phrase saying how the test predictions' mean or spread is far from the OOF predictions'; else `None`."""
    if len(test) < _MIN_ROWS:
        return None
    floor = 0.05 * target.matrix.std(axis=0).mean()
    spreads = [np.abs(values - values.mean(axis=0)).mean() + floor for values in (oof, test)]
    if np.abs(oof.mean(axis=0) - test.mean(axis=0)).mean() <= 2.5 * spreads[0] and max(spreads) <= 3 * min(spreads):
        return None
    return (
        f"(mean {test.mean():.4g}, deviation {test.std():.4g}) are on another scale than its OOF predictions "
        f"({oof.mean():.4g}, {oof.std():.4g})"
    )


def off_scale(oof: np.ndarray, test: np.ndarray, target: Target, splits: Splits, metric: Metric) -> str | None:
    """As `scale_mismatch`, for a stored candidate. Under time folds, test may also resemble just the latest fold."""
    max_rows = max(1000, _MAX_VALUES // oof.shape[1])
    test = metric.to_space(test[:: 1 + len(test) // max_rows].astype(np.float64))
    for rows in (splits.scored, *([splits.blend_pairs[-1][1]] if splits.ordered else [])):
        rows = rows[:: 1 + len(rows) // max_rows]
        valid, truth = metric.to_space(oof[rows].astype(np.float64)), metric.target_in_space(target.take(rows))
        if not (mismatch := scale_mismatch(valid, test, truth)):
            break
    return mismatch
