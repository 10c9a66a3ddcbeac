"""Distances to each class's nearest train rows, as features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from stacker.core import StackerError, Table, Target, Transform, suggest
from stacker.features.importance import probe, signals
from stacker.features.nearest import MAX_LENGTH, ClassIndex
from stacker.features.pipeline import Chain
from stacker.features.scaling import Scaler
from stacker.features.step import Step
from stacker.folds import inner_pairs

_SPACES = ("scaled", "log", "cosine")
_N_BINS, _MAX_COORDINATES = 6, 200


@dataclass(frozen=True)
class _PointSpace:
    """Turns rows into the points of a `ClassIndex`.

    columns : the positions of the columns that it was fitted on, since later steps append theirs
    kept, scales : the coordinates that count, and their factors
    """

    kind: str
    columns: list[int]
    scaler: Scaler | None
    kept: np.ndarray
    scales: np.ndarray
    unit: float = 1.0

    @classmethod
    def fit(cls, kind: str, table: Table, target: Target, seed: int) -> Self:
        numbers = [i for i, column in enumerate(table.columns) if not column.is_coded]
        if kind == "scaled" or not numbers:
            scaler, emphasis = Scaler.fit(table, max_levels=24), probe(table, target, seed, 4000).emphasis(0.35)
            space = cls("scaled", [], scaler, np.empty(0), emphasis[scaler.numeric + scaler.owners or [0]])
        else:
            shares = (np.nan_to_num(table.values[:, numbers]) != 0).mean(axis=0)
            rarity = np.sqrt(0.1 - np.log(shares + 1 / (len(table) + 1)).clip(max=0))
            space = cls(kind, numbers, None, np.empty(0), rarity if kind == "cosine" else np.ones(len(numbers)))
        coordinates = space._coordinates(table.take(np.arange(0, len(table), 1 + len(table) // 5000)))
        kept = np.sort(np.argsort(-coordinates.std(axis=0), kind="stable")[:_MAX_COORDINATES])
        longest = float(np.linalg.norm(coordinates[:, kept], axis=1).max())
        return replace(space, kept=kept, unit=1.2 * longest / MAX_LENGTH or 1.0)

    def _coordinates(self, table: Table) -> np.ndarray:
        if self.scaler is not None:
            return self.scaler.dense(table) * self.scales
        values = np.nan_to_num(table.values[:, self.columns])
        sizes = (np.log1p if self.kind == "log" else np.sqrt)(np.abs(values))
        points = np.copysign(sizes, values) * self.scales
        return points if self.kind == "log" else points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-300)

    def __call__(self, table: Table) -> np.ndarray:
        points = self._coordinates(table)[:, self.kept] / self.unit
        excess = np.maximum(np.linalg.norm(points, axis=1, keepdims=True) / MAX_LENGTH, 1)
        return np.rint(points / excess).astype(np.float32)


def _classes(target: Target) -> tuple[np.ndarray, int]:
    """Each row's class and the number of classes. Other targets are cut at quantiles."""
    if target.task.kind in ("binary", "multiclass"):
        return target.codes, len(target.task.classes)
    values = signals(target, max_columns=1)[:, 0]
    edges = np.unique(np.quantile(values, np.arange(1, _N_BINS) / _N_BINS, method="lower"))
    return np.searchsorted(edges, values), len(edges) + 1


@dataclass(frozen=True)
class _ClassDistances:
    """A fitted `Distances`."""

    space: _PointSpace
    index: ClassIndex
    sizes: Sequence[int]

    def append(self, table: Table, distances: np.ndarray) -> Table:
        """For each size: the log of each class's mean distance over the nearest other class's, and the least one."""
        blocks, names, n_classes = [], [], distances.shape[1]
        distances = np.minimum(distances, 2 * MAX_LENGTH)
        for size in self.sizes:
            means = np.log(distances[:, :, :size].mean(axis=2, dtype=np.float64) + MAX_LENGTH / 500)
            first, second = np.sort(means, axis=1)[:, [0, min(1, n_classes - 1)]].T[:, :, None]
            codes = range(int(n_classes == 2), n_classes)
            blocks += [(means - np.where(means == first, second, first))[:, codes], first]
            names += [f"{self.space.kind}_distance{size}({code})" for code in (*codes, "nearest")]
        return table.append(np.hstack(blocks), names)

    def __call__(self, table: Table) -> Table:
        return self.append(table, self.index.distances(self.space(table), max(self.sizes)))


@dataclass(frozen=True)
class Distances(Step):
    """Add how near a row lies to each class's nearest other train rows. A regression target is cut into six classes.

    Above 7,000 train rows the search is approximate, and takes about the same time for each row.

    Parameters
    ----------
    spaces : list of {"scaled", "log", "cosine"}, default ("scaled",)
        How distance is measured: in standardised columns, weighted by importance; in the numbers' logarithms; or by
        the angle between rows. The last two suit columns that are counts.
    sizes : list of int, default (1, 3, 8)
        The numbers of neighbours whose distances are averaged.

    Examples
    --------
    >>> comp.train(models.Linear(), [features.Distances()]).score > 0.95
    True
    """

    spaces: Sequence[Literal["scaled", "log", "cosine"]] = ("scaled",)
    sizes: Sequence[int] = (1, 3, 8)

    def __post_init__(self) -> None:
        object.__setattr__(self, "spaces", (self.spaces,) if isinstance(self.spaces, str) else tuple(self.spaces))
        for space in set(self.spaces) - set(_SPACES):
            raise StackerError(f"Distances has no space {space!r}. {suggest(space, _SPACES)}")
        if not len(self.sizes) or min(self.sizes) < 1:
            raise StackerError(f"The sizes of Distances must be numbers of neighbours, from 1, not {self.sizes!r}.")

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        (classes, n_classes), widened, fitted = _classes(target), table, []
        for kind in self.spaces:
            points = (space := _PointSpace.fit(kind, table, target, seed))(table)
            fitted.append(_ClassDistances(space, ClassIndex.fit(points, classes, n_classes, seed), self.sizes))
            widened = fitted[-1].append(widened, self._cross_fit(fitted[-1].index, points, classes, table, seed))
        return widened, Chain(tuple(fitted))

    def _cross_fit(
        self, index: ClassIndex, points: np.ndarray, classes: np.ndarray, table: Table, seed: int
    ) -> np.ndarray:
        """The train rows' distances to other rows; with groups or times, to other groups or earlier times."""
        n, n_classes = max(self.sizes), len(index.searched[0])
        if table.groups is None and table.times is None:
            return index.distances(points, n, skip_own=True)
        distances = np.full((len(table), n_classes, n), np.nan, np.float32)
        for train, valid in inner_pairs(table, 8, seed):
            distances[valid] = ClassIndex.fit(points[train], classes[train], n_classes, seed).distances(
                points[valid], n
            )
        return distances
