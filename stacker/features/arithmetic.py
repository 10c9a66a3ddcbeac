"""Arithmetic and group aggregates of the most important columns."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from stacker.core import Table, Target, Transform
from stacker.features.encoding import KeyIndex
from stacker.features.importance import discrete, numeric, probe
from stacker.features.step import Columns, Step, positions, with_columns

_OPERATIONS: dict[str, np.ufunc] = {"/": np.divide, "-": np.subtract, "*": np.multiply, "+": np.add}
Formula = tuple[int, str, int]


def _evaluate(values: np.ndarray, formula: Formula) -> np.ndarray:
    left, sign, right = formula
    with np.errstate(all="ignore"):
        result = _OPERATIONS[sign](values[:, left], values[:, right])
    return np.where(np.abs(result) < 1e30, result, np.nan)


def _explained(feature: np.ndarray, residuals: np.ndarray, n_bins: int = 16) -> tuple[float, np.ndarray]:
    """The sum of squares that equal-count bins of the feature explain, and each row's fitted value."""
    edges = np.sort(feature)[np.linspace(0, len(feature) - 1, n_bins + 1).astype(int)[1:-1]]
    bins = (feature >= edges[:, None]).sum(axis=0, dtype=np.uint8) + np.isnan(feature) * n_bins
    sums = np.column_stack([np.bincount(bins, column) for column in residuals.T])
    means = sums / (np.bincount(bins)[:, None] + 10)
    return float((sums * means).sum()), means[bins]


@dataclass(frozen=True)
class _Formulas:
    """A fitted `Arithmetic`."""

    formulas: list[Formula]

    def __call__(self, table: Table) -> Table:
        names = [f"{table.columns[a].name} {sign} {table.columns[b].name}" for a, sign, b in self.formulas]
        return with_columns(table, [_evaluate(table.values, formula) for formula in self.formulas], names)


@dataclass(frozen=True)
class Arithmetic(Step):
    """Add the ratios, differences, products and sums of two columns that best explain a small booster's residuals.

    Parameters
    ----------
    columns : list of str, optional
        The columns to combine; by default the most important numeric ones.
    top : int, default 12
        How many columns to combine, if none are named.
    most : int, default 24
        The maximum number of columns to add.

    Examples
    --------
    >>> comp.train(models.Linear(), [features.Arithmetic(top=4, most=3)]).score > 0.95
    True
    """

    columns: Columns | None = None
    top: int = 12
    most: int = 24

    def _fit(self, table: Table, target: Target, seed: int) -> Transform:
        view = probe(table, target, seed)
        chosen = view.strongest(numeric(table), self.top) if self.columns is None else positions(table, self.columns)
        formulas = [(a, sign, b) for a, b in combinations(chosen, 2) for sign in _OPERATIONS]
        values, residuals = np.asfortranarray(table.values[view.rows]), view.residuals.copy()
        gains = {formula: _explained(_evaluate(values, formula), residuals)[0] for formula in formulas}
        kept: list[Formula] = []
        while gains and len(kept) < self.most:
            # Gains go stale as residuals shrink, so the best formula is measured again before it is taken.
            best = max(gains, key=gains.__getitem__)
            gains[best], fitted = _explained(_evaluate(values, best), residuals)
            if gains[best] >= max(gains.values()):
                kept.append(best)
                residuals -= 0.5 * fitted
                del gains[best]
        return _Formulas(kept)


@dataclass(frozen=True)
class _GroupMeans:
    """A fitted `GroupStats`. For each key, `means` has a row for each group and a last one for unseen groups."""

    index: KeyIndex
    keys: list[int]
    columns: list[int]
    means: list[np.ndarray]

    def __call__(self, table: Table) -> Table:
        codes = self.index.codes(table.values, [(key,) for key in self.keys])
        for key, code, means in zip(self.keys, codes, self.means, strict=True):
            names = [f"{table.columns[i].name} by {table.columns[key].name}" for i in self.columns]
            block = np.hstack([means[code], table.values[:, self.columns] - means[code]])
            table = table.append(block, [f"{kind}({name})" for kind in ("mean", "excess") for name in names])
        return table


@dataclass(frozen=True)
class GroupStats(Step):
    """Add the means of numeric columns within groups, and each row's difference from its group's mean.

    Parameters
    ----------
    by : str or list of str, optional
        The columns to group by, one at a time; by default the most important categories.
    columns : str or list of str, optional
        The columns to average; by default the most important numeric ones.
    top : int, default 3
        How many columns to take for `by` and for `columns`, where none are named.
    """

    by: Columns | None = None
    columns: Columns | None = None
    top: int = 3

    def _fit(self, table: Table, target: Target, seed: int) -> Transform:
        view = probe(table, target, seed)
        keys, columns = (
            view.strongest(among, self.top) if names is None else positions(table, names)
            for names, among in ((self.by, discrete(table)), (self.columns, numeric(table)))
        )
        index, means = KeyIndex(), []
        for code in index.codes(table.values, [(key,) for key in keys]):
            block = np.full((code.max() + 2, len(columns)), np.nan)
            for k, column in enumerate(table.values[:, columns].T):
                counts = np.bincount(code, ~np.isnan(column))
                np.divide(np.bincount(code, np.nan_to_num(column)), counts, out=block[:-1, k], where=counts > 0)
            means.append(block)
        return _GroupMeans(index, keys, columns, means)
