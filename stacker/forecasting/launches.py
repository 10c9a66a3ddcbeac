"""The zeros before a series began, as for a product that was not yet on sale. They are no low level or season."""

import numpy as np

from stacker.core import Table, Target
from stacker.forecasting.panel import Panel
from stacker.forecasting.series_history import History

# A series has begun once it has this many values besides zero.
_MIN_VALUES = 6
# Its first zeros came before its launch if there are this many times more than in any later run, and than one.
_RUN_RATIO = 3
_MIN_ZERO_SHARE = 0.005


def after_launches(panel: Panel, table: Table, target: Target) -> tuple[Table, Target]:
    """The rows that do not lie before their series' launch."""
    sizes = np.abs(target.values).sum(axis=1)
    if (sizes == 0).mean() < _MIN_ZERO_SHARE:
        return table, target
    history, points = History.of(panel, table, sizes)
    rows = np.flatnonzero(points.step >= _launch_steps(history)[points.series])
    return (table.take(rows), target.take(rows)) if len(rows) < len(table) else (table, target)


def _launch_steps(history: History) -> np.ndarray:
    """The step of each series' first value besides zero, or minus infinity if its first zeros may be usual ones."""
    has_value, n_zeros = history.values > 0, (history.values == 0).cumsum(axis=1, dtype=np.int32)
    runs = n_zeros - np.maximum.accumulate(n_zeros * has_value, axis=1)
    has_begun = np.maximum.accumulate(has_value, axis=1)
    first_run, later_run = ((runs * where).max(axis=1) for where in (~has_begun, has_begun))
    is_launched = (first_run > _RUN_RATIO * np.maximum(later_run, 1)) & (has_value.sum(axis=1) >= _MIN_VALUES)
    return np.where(is_launched, history.start + has_value.argmax(axis=1), -np.inf)
