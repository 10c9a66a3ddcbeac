"""Features from where a row lies among the fit rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from stacker.core import Table, Target, Transform
from stacker.features.importance import numeric, probe, signals
from stacker.features.scaling import Scaler, deviation
from stacker.features.selecting import as_names
from stacker.folds import inner_pairs


@dataclass(frozen=True)
class _Projection:
    scaler: Scaler
    axes: np.ndarray

    def __call__(self, table: Table) -> Table:
        # Rounded, so that the last bits of a matrix product, which depend on the batch, do not reach a tree.
        values = (self.scaler.scores(table, limit=8).astype(np.float64) @ self.axes).astype(np.float32)
        return table.append(values, [f"axis{k}" for k in range(self.axes.shape[1])])


@dataclass(frozen=True)
class Rotate:
    """Oblique views of the numeric columns for trees: `n` principal axes, and the ridge direction of each output."""

    n: int = 10

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        scaler = Scaler.fit(table)
        z = scaler.scores(table, limit=8).astype(np.float64)
        z -= np.average(z, axis=0, weights=target.weight)
        weighted = z.T if target.weight is None else z.T * target.relative_weight
        gram = weighted @ z
        ridge = np.linalg.solve(gram + (10 + len(gram)) * np.eye(len(gram)), weighted @ signals(target, most=8))
        transform = _Projection(scaler, np.hstack([np.linalg.eigh(gram)[1][:, ::-1][:, : self.n], ridge]))
        return transform(table), transform


@dataclass(frozen=True)
class _NeighbourSpace:
    """The fit rows as points in a few columns."""

    columns: list[int]
    centre: np.ndarray
    spread: np.ndarray
    tree: Any
    outputs: np.ndarray
    weight: np.ndarray | None = None

    @classmethod
    def fit(
        cls, values: np.ndarray, columns: list[int], outputs: np.ndarray, weight: np.ndarray | None
    ) -> "_NeighbourSpace":
        from scipy.spatial import KDTree

        points = np.ma.masked_invalid(values[:, columns])
        centre = points.mean(axis=0).filled(0)
        spread = np.array([deviation(column.compressed()) if column.count() else 1 for column in points.T])
        return cls(columns, centre, spread, KDTree(np.nan_to_num((points.data - centre) / spread)), outputs, weight)

    def means(self, values: np.ndarray, sizes: Sequence[int], own: np.ndarray | None = None) -> np.ndarray:
        """The mean outputs of each row's nearest fit rows, then the distance to them. `own` rows are skipped."""
        most = min(max(sizes), len(self.outputs) - (own is not None))
        points = np.nan_to_num((values[:, self.columns] - self.centre) / self.spread)
        distance, near = self.tree.query(points, np.arange(1, most + 1 + (own is not None)))
        if own is not None:
            others = np.argsort(near == own[:, None], axis=1, kind="stable")[:, :-1]
            distance, near = np.take_along_axis(distance, others, 1), np.take_along_axis(near, others, 1)
        return np.column_stack([*(self._mean(near[:, :size]) for size in sizes), distance.mean(axis=1)])

    def _mean(self, near: np.ndarray) -> np.ndarray:
        if self.weight is None:
            return self.outputs[near].mean(axis=1)
        weight = self.weight[near, None]
        return (weight * self.outputs[near]).sum(axis=1) / weight.sum(axis=1)


@dataclass(frozen=True)
class _NeighbourMeans:
    spaces: list[_NeighbourSpace]
    sizes: Sequence[int]

    def append(self, table: Table, blocks: list[np.ndarray]) -> Table:
        for space, block in zip(self.spaces, blocks, strict=True):
            label = ", ".join(table.columns[i].name for i in space.columns)
            table = table.append(block, [f"near{k}({label})" for k in range(block.shape[1])])
        return table

    def __call__(self, table: Table) -> Table:
        return self.append(table, [space.means(table.values, self.sizes) for space in self.spaces])


@dataclass(frozen=True)
class Neighbours:
    """The mean target of a row's nearest other fit rows, for each of `sizes`, and the distance to them.

    Nearness is in `columns`, such as latitude and longitude. Without them it finds the pair of strong columns
    whose neighbours best explain what a small booster leaves over, and takes the strongest four as well.
    """

    columns: Sequence[str] | None = None
    sizes: Sequence[int] = (3, 10, 30)

    def _choose(self, table: Table, target: Target, seed: int) -> list[list[int]]:
        if self.columns is not None:
            return [[table.position(name) for name in as_names(self.columns)]]
        view = probe(table, target, seed, n_rows=4000)
        values, strong = table.values[view.rows], view.strongest(numeric(table), 6)

        def agreement(columns: list[int]) -> float:
            means = _NeighbourSpace.fit(values, columns, view.residuals, None).means(
                values, [4], np.arange(len(values))
            )
            return float((means[:, :-1] * view.residuals).sum())

        pairs = sorted(map(list, combinations(strong, 2)), key=agreement)
        return pairs[-1:] + ([strong[:4]] if len(strong) > 2 else [])

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        outputs, chosen = signals(target), self._choose(table, target, seed)
        spaces = [_NeighbourSpace.fit(table.values, columns, outputs, target.weight) for columns in chosen]
        transform = _NeighbourMeans(spaces, self.sizes)
        return transform.append(table, [self._own(space, table, seed) for space in spaces]), transform

    def _own(self, space: _NeighbourSpace, table: Table, seed: int) -> np.ndarray:
        """The fit rows' values, from other rows; with groups or times, from other groups or earlier times."""
        if table.groups is None and table.times is None:
            return space.means(table.values, self.sizes, np.arange(len(table)))
        block = np.full((len(table), len(self.sizes) * space.outputs.shape[1] + 1), np.nan)
        for fit, valid in inner_pairs(table, 8, seed):
            weight = None if space.weight is None else space.weight[fit]
            inner = _NeighbourSpace.fit(table.values[fit], space.columns, space.outputs[fit], weight)
            block[valid] = inner.means(table.values[valid], self.sizes)
        return block
