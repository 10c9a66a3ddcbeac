"""Cleaning a fold's rows before anything is fitted: enormous values, zero weights and outliers in the target."""

from dataclasses import dataclass, replace

import numpy as np

from stacker.core import StackerError, Table, Target
from stacker.core.table import ENORMOUS, cell_limit

# A new value is enormous if it is this many times the largest in the train rows, and above the square of this.
_MAX_GROWTH = 1e6


def weighted_rows(table: Table, target: Target) -> tuple[Table, Target]:
    """The rows whose weight is above zero. If some are left out, the others' weights get a mean of one."""
    if target.weight is None or target.weight.all():
        return table, target
    if not len(rows := np.flatnonzero(target.weight)):
        raise StackerError("Every training row of a fold has weight zero. Give more rows a weight, or use other folds.")
    return table.take(rows), target.take(rows).normalized()


def column_ranges(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's minimum and maximum; NaN for an empty one."""
    return np.fmin.reduce(values, axis=0, initial=np.nan), np.fmax.reduce(values, axis=0, initial=np.nan)


def _magnitudes(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.abs(column_ranges(values)).max(axis=0))


@dataclass(frozen=True)
class MaskEnormous:
    """Reads a number beyond its column's limit as missing, like an infinite one, in the values and in the frame."""

    limits: np.ndarray

    @classmethod
    def fit(cls, table: Table) -> "MaskEnormous":
        magnitudes = _magnitudes(table.values)
        limits = np.full(len(magnitudes), ENORMOUS)
        for i in np.flatnonzero(magnitudes > ENORMOUS / _MAX_GROWTH):
            sizes = np.abs(table.values[:, i])
            limits[i] = cell_limit(sizes)
            magnitudes[i] = sizes.max(where=sizes <= limits[i], initial=0)
        limits = np.minimum(limits, _MAX_GROWTH * magnitudes.clip(_MAX_GROWTH))
        return cls(np.where([column.is_coded for column in table.columns], np.inf, limits))

    def __call__(self, table: Table) -> Table:
        if not len(positions := np.flatnonzero(_magnitudes(table.values) > self.limits)):
            return table
        enormous = np.abs(table.values) > self.limits
        masked = replace(table, values=np.where(enormous, np.nan, table.values))
        if table.original is None:
            return masked
        frame = table.frame[table.original.columns]
        clean = {name: frame[name].mask(enormous[:, i]) for i in positions if (name := table.columns[i].name) in frame}
        return replace(masked, original=frame.assign(**clean), rows=None)


@dataclass(frozen=True)
class RankFine:
    """Replaces a column by its ranks if float32 would merge neighbouring values, such as 20230127 and 20230128.

    levels : the distinct values of each such column, by position. Trees split ranks as they would the values.
    """

    levels: dict[int, np.ndarray]

    @classmethod
    def fit(cls, table: Table) -> "RankFine":
        low, high = column_ranges(table.values)
        # scikit-learn's trees also merge values within 1e-7, however small they are.
        size, levels = np.maximum(np.maximum(-low, high), 1), {}
        for i in np.flatnonzero((low < high) & ((size > 2**23) | (high - low < 1e-4 * size))):
            distinct = np.unique(table.values[:, i][~np.isnan(table.values[:, i])])
            if size[i] > ENORMOUS or np.diff(distinct).min() < size[i] / 2**22:
                levels[int(i)] = distinct
        return cls(levels)

    def __call__(self, table: Table) -> Table:
        if not self.levels:
            return table
        values = table.values.copy()
        for i, levels in self.levels.items():
            values[:, i] = np.interp(values[:, i], levels, np.arange(len(levels)))
        return replace(table, values=values)


def target_bounds(table: Table, target: Target) -> tuple[np.ndarray, np.ndarray] | None:
    """The range of each target column without its outliers, which would move a mean but not a median.

    A value is an outlier if it lies far outside the central 90%, and no group of similar rows shares it. `None` if the
    target holds classes.
    """
    if not target.task.is_regression:
        return None
    low, high = np.transpose([_ordinary_range(table, y) for y in target.values.T])
    return low, high


def clipped(target: Target, bounds: tuple[np.ndarray, np.ndarray] | None) -> Target:
    """The target within the bounds that `target_bounds` gave."""
    return target if bounds is None else replace(target, values=target.values.clip(*bounds))


def _ordinary_range(table: Table, y: np.ndarray) -> tuple[float, float]:
    """The range of one target column without its outliers."""

    def central(values: np.ndarray) -> list[float]:
        return [np.quantile(values, 0.05, method="higher"), np.quantile(values, 0.95, method="lower")]

    def is_far(typical: list[float]) -> np.ndarray:
        reach = 3 * (max(typical) - min(typical))
        return (y < min(typical) - reach) | (y > max(typical) + reach)

    typical = central(y)
    if typical[0] == typical[1] and len(others := y[y != typical[0]]):  # Nearly all rows share a value, such as zero.
        typical += central(others)
    if (far := is_far(typical)).any() and table.columns:
        leaves = _leaves(table, far)
        for leaf in np.unique(leaves[far]):
            # The quartile that is nearer the centre, so that a few outliers cannot vouch for each other.
            typical.append(np.clip(typical[0], *np.quantile(y[leaves == leaf], [0.25, 0.75], method="nearest")))
        far = is_far(typical)
    return y[~far].min(), y[~far].max()


def _leaves(table: Table, marked: np.ndarray) -> np.ndarray:
    """Each row's leaf in one tree that tries to set the marked rows apart."""
    import lightgbm

    params = {"min_data_in_leaf": 8, "num_threads": 1, "force_col_wise": True, "verbosity": -1}
    tree = lightgbm.train(params, lightgbm.Dataset(table.values, marked.astype(np.float32)), 1)
    return np.ravel(tree.predict(table.values, pred_leaf=True, num_threads=1))
