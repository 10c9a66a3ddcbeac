"""Features from where a row lies among the train rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np

from stacker.core import Table, Target, Transform
from stacker.features.importance import numeric, probe, signals
from stacker.features.scaling import Scaler, deviation
from stacker.features.step import Columns, Step, joined_names, positions
from stacker.folds import inner_pairs


@dataclass(frozen=True)
class _Projection:
    """A fitted `Rotate`."""

    scaler: Scaler
    axes: np.ndarray

    def __call__(self, table: Table) -> Table:
        # Rounded, so that the last bits of a matrix product, which depend on the batch, do not reach a tree.
        values = (self.scaler.scores(table, limit=8).astype(np.float64) @ self.axes).astype(np.float32)
        return table.append(values, [f"axis{k}" for k in range(self.axes.shape[1])])


@dataclass(frozen=True)
class Rotate(Step):
    """Add principal components of the numeric columns and each output's ridge direction, for oblique splits in trees.

    Parameters
    ----------
    n : int, default 10
        The number of principal components.
    """

    n: int = 10

    def _fit(self, table: Table, target: Target, seed: int) -> Transform:
        scaler = Scaler.fit(table)
        z = scaler.scores(table, limit=8).astype(np.float64)
        z -= np.average(z, axis=0, weights=target.weight)
        weighted = z.T if target.weight is None else z.T * target.relative_weight
        gram = weighted @ z
        ridge = np.linalg.solve(gram + (10 + len(gram)) * np.eye(len(gram)), weighted @ signals(target, max_columns=8))
        return _Projection(scaler, np.hstack([np.linalg.eigh(gram)[1][:, ::-1][:, : self.n], ridge]))


@dataclass(frozen=True)
class _NeighbourSpace:
    """The train rows as points in a few standardised columns, with their targets."""

    columns: list[int]
    centre: np.ndarray
    spread: np.ndarray
    tree: Any
    outputs: np.ndarray
    weight: np.ndarray | None = None

    @classmethod
    def fit(cls, values: np.ndarray, columns: list[int], outputs: np.ndarray, weight: np.ndarray | None) -> Self:
        from scipy.spatial import KDTree

        points = np.ma.masked_invalid(values[:, columns])
        centre = points.mean(axis=0).filled(0)
        spread = np.array([deviation(column.compressed()) if column.count() else 1 for column in points.T])
        return cls(columns, centre, spread, KDTree(np.nan_to_num((points.data - centre) / spread)), outputs, weight)

    def means(self, values: np.ndarray, sizes: Sequence[int], skip_own: bool = False) -> np.ndarray:
        """The mean outputs of each row's nearest train rows, then the mean distance to them.

        With `skip_own`, `values` are the train rows, and a row is not its own neighbour.
        """
        points = np.nan_to_num((values[:, self.columns] - self.centre) / self.spread)
        distance, near = self.tree.query(points, 1 + np.arange(min(max(sizes) + skip_own, len(self.outputs))))
        if skip_own:
            others = np.argsort(near == np.arange(len(near))[:, None], axis=1, kind="stable")[:, :-1]
            distance, near = np.take_along_axis(distance, others, 1), np.take_along_axis(near, others, 1)
        return np.column_stack([*(self._mean(near[:, :size]) for size in sizes), distance.mean(axis=1)])

    def _mean(self, near: np.ndarray) -> np.ndarray:
        if self.weight is None:
            return self.outputs[near].mean(axis=1)
        weight = self.weight[near, None]
        return (weight * self.outputs[near]).sum(axis=1) / weight.sum(axis=1)


@dataclass(frozen=True)
class _NeighbourMeans:
    """A fitted `Neighbours`."""

    spaces: list[_NeighbourSpace]
    sizes: Sequence[int]

    def append(self, table: Table, blocks: list[np.ndarray]) -> Table:
        for space, block in zip(self.spaces, blocks, strict=True):
            label = joined_names(table, space.columns)
            table = table.append(block, [f"near{k}({label})" for k in range(block.shape[1])])
        return table

    def __call__(self, table: Table) -> Table:
        return self.append(table, [space.means(table.values, self.sizes) for space in self.spaces])


@dataclass(frozen=True)
class Neighbours(Step):
    """Add the mean target of a row's nearest other train rows, and the mean distance to them.

    Parameters
    ----------
    columns : list of str, optional
        The columns to measure distance in, such as latitude and longitude. By default there are two sets: the pair
        whose neighbours best explain a small booster's residuals, and the four most important numeric columns.
    sizes : list of int, default (3, 10, 30)
        The numbers of neighbours to average.
    """

    columns: Columns | None = None
    sizes: Sequence[int] = (3, 10, 30)

    def _choose(self, table: Table, target: Target, seed: int) -> list[list[int]]:
        if self.columns is not None:
            return [positions(table, self.columns)]
        view = probe(table, target, seed, n_rows=4000)
        values, top = table.values[view.rows], view.strongest(numeric(table), 6)

        def agreement(columns: list[int]) -> float:
            means = _NeighbourSpace.fit(values, columns, view.residuals, None).means(values, [4], skip_own=True)
            return float((means[:, :-1] * view.residuals).sum())

        pairs = sorted(map(list, combinations(top, 2)), key=agreement)
        return pairs[-1:] + ([top[:4]] if len(top) > 2 else [])

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        outputs, chosen = signals(target), self._choose(table, target, seed)
        spaces = [_NeighbourSpace.fit(table.values, columns, outputs, target.weight) for columns in chosen]
        transform = _NeighbourMeans(spaces, self.sizes)
        return transform.append(table, [self._cross_fit(space, table, seed) for space in spaces]), transform

    def _cross_fit(self, space: _NeighbourSpace, table: Table, seed: int) -> np.ndarray:
        """The train rows' values, from other rows; with groups or times, from other groups or earlier times."""
        if table.groups is None and table.times is None:
            return space.means(table.values, self.sizes, skip_own=True)
        block = np.full((len(table), len(self.sizes) * space.outputs.shape[1] + 1), np.nan)
        for train, valid in inner_pairs(table, 8, seed):
            weight = None if space.weight is None else space.weight[train]
            inner = _NeighbourSpace.fit(table.values[train], space.columns, space.outputs[train], weight)
            block[valid] = inner.means(table.values[valid], self.sizes)
        return block
