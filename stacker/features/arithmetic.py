"""Arithmetic and group aggregates of the strongest columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from stacker.core import Table, Target, Transform
from stacker.features.encoding import KeyIndex
from stacker.features.importance import discrete, numeric, probe
from stacker.features.selecting import as_names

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
    formulas: list[Formula]

    def __call__(self, table: Table) -> Table:
        if not self.formulas:
            return table
        names = [f"{table.columns[a].name} {sign} {table.columns[b].name}" for a, sign, b in self.formulas]
        return table.append(np.column_stack([_evaluate(table.values, formula) for formula in self.formulas]), names)


@dataclass(frozen=True)
class Arithmetic:
    """Ratios, differences, products and sums of pairs of `columns`, or of the `top` strongest numeric columns.

    The `most` are kept that best explain what a small booster leaves over.
    """

    columns: Sequence[str] | None = None
    top: int = 12
    most: int = 24

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        view = probe(table, target, seed)
        if self.columns is None:
            chosen = view.strongest(numeric(table), self.top)
        else:
            chosen = [table.position(name) for name in as_names(self.columns)]
        formulas = [(a, sign, b) for a, b in combinations(chosen, 2) for sign in _OPERATIONS]
        values, residuals = np.asfortranarray(table.values[view.rows]), view.residuals.copy()
        gains = {formula: _explained(_evaluate(values, formula), residuals)[0] for formula in formulas}
        kept: list[Formula] = []
        while gains and len(kept) < self.most:
            # Gains go stale as residuals shrink, so the leader is measured again before it is taken.
            best = max(gains, key=gains.__getitem__)
            gains[best], fitted = _explained(_evaluate(values, best), residuals)
            if gains[best] >= max(gains.values()):
                kept.append(best)
                residuals -= 0.5 * fitted
                del gains[best]
        transform = _Formulas(kept)
        return transform(table), transform


@dataclass(frozen=True)
class _GroupMeans:
    cells: KeyIndex
    keys: list[int]
    columns: list[int]
    means: list[np.ndarray]

    def __call__(self, table: Table) -> Table:
        codes = self.cells.codes(table.values, [(key,) for key in self.keys])
        for key, code, means in zip(self.keys, codes, self.means, strict=True):
            names = [f"{table.columns[i].name} by {table.columns[key].name}" for i in self.columns]
            block = np.hstack([means[code], table.values[:, self.columns] - means[code]])
            table = table.append(block, [f"{kind}({name})" for kind in ("mean", "excess") for name in names])
        return table


@dataclass(frozen=True)
class GroupStats:
    """The mean of `columns` within each value of each `by` column, and each row's excess over it.

    Without names it takes the `top` strongest numeric columns and the `top` strongest categories.
    """

    by: str | Sequence[str] | None = None
    columns: str | Sequence[str] | None = None
    top: int = 3

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        view = probe(table, target, seed)
        keys, columns = (
            view.strongest(among, self.top) if names is None else [table.position(name) for name in as_names(names)]
            for names, among in ((self.by, discrete(table)), (self.columns, numeric(table)))
        )
        cells, means = KeyIndex(), []
        for code in cells.codes(table.values, [(key,) for key in keys]):
            block = np.full((code.max() + 2, len(columns)), np.nan)
            for k, column in enumerate(table.values[:, columns].T):
                counts = np.bincount(code, ~np.isnan(column))
                np.divide(np.bincount(code, np.nan_to_num(column)), counts, out=block[:-1, k], where=counts > 0)
            means.append(block)
        transform = _GroupMeans(cells, keys, columns, means)
        return transform(table), transform
