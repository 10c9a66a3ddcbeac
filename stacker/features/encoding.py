"""Target and count encoding of columns, pairs and triples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from stacker.core import StackerError, Table, Target, Transform
from stacker.features.importance import discrete, numeric, probe, signals
from stacker.features.residuals import residuals_of
from stacker.features.step import Columns, Step, joined_names, positions, with_columns
from stacker.folds import inner_ids

Combination = tuple[int, ...]


class KeyIndex:
    """Numbers the distinct values of some columns and of their combinations. Missing is a value of its own."""

    def __init__(self) -> None:
        self.known: dict[Combination, np.ndarray] = {}

    def codes(self, values: np.ndarray, wanted: Sequence[Combination]) -> Iterator[np.ndarray]:
        """Each row's code in each combination. The first call learns the keys; later, an unseen one is -1."""
        done: dict[Combination, np.ndarray] = {}

        def code(combination: Combination) -> np.ndarray:
            if combination not in done:
                if len(combination) == 1:
                    keys = np.nan_to_num(values[:, combination[0]], nan=np.inf)
                else:
                    first, last = code(combination[:-1]), code(combination[-1:])
                    keys = np.where(np.minimum(first, last) < 0, -1, first * len(self.known[combination[-1:]]) + last)
                if combination in self.known:
                    done[combination] = pd.Index(self.known[combination]).get_indexer(keys)
                else:
                    done[combination], self.known[combination] = pd.factorize(keys)
            return done[combination]

        return map(code, wanted)


@dataclass(frozen=True)
class FittedEncoding:
    """A fitted `Count` or `TargetEncode`. Each combination's table has a row per key, and a last for unseen keys."""

    index: KeyIndex
    wanted: list[Combination]
    tables: list[np.ndarray]
    names: list[str]

    def __call__(self, table: Table) -> Table:
        codes = self.index.codes(table.values, self.wanted)
        return with_columns(table, [values[code] for values, code in zip(self.tables, codes, strict=True)], self.names)


@dataclass(frozen=True)
class _Encoder(Step):
    """A step that encodes the values of columns and of their combinations."""

    columns: Columns | None = None
    order: int = 1
    most: int = 40

    def _combinations(self, table: Table, target: Target, seed: int) -> list[Combination]:
        if self.order < 1:
            raise StackerError(f"An encoder's order must be 1 (columns), 2 (pairs too) or more, not {self.order}.")
        if self.columns is not None:
            chosen = positions(table, self.columns)
            return [c for size in range(1, self.order + 1) for c in combinations(chosen, size)]
        chosen = discrete(table)
        if len(chosen) > self.most or (self.order > 1 and len(chosen) > 5):
            chosen = probe(table, target, seed).strongest(chosen, len(chosen))
        found: list[Combination] = []
        for size in range(1, self.order + 1):
            ranks = sorted(combinations(range(min(len(chosen), self.most if size == 1 else 14)), size), key=sum)
            found += [tuple(chosen[rank] for rank in ranked) for ranked in ranks[: self.most]]
        return found


@dataclass(frozen=True)
class Count(_Encoder):
    """Add count encodings: the log of one plus the number of other train rows that share a row's values.

    Parameters
    ----------
    columns : str or list of str, optional
        The columns to encode; by default the categories, and the numeric columns whose values repeat.
    order : int, default 1
        2 adds pairs of columns, and 3 triples too.
    most : int, default 40
        If no columns are named, the maximum number of combinations of each size, from the most important columns.
    """

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        index, wanted = KeyIndex(), self._combinations(table, target, seed)
        blocks, tables = [], []
        for code in index.codes(table.values, wanted):
            counts = np.append(np.bincount(code), 0)[:, None].astype(np.float32)
            # A train row does not count itself, since a validation row cannot either.
            blocks.append(np.log(counts[code]))
            tables.append(np.log1p(counts))
        names = [f"count({joined_names(table, combination)})" for combination in wanted]
        return with_columns(table, blocks, names), FittedEncoding(index, wanted, tables, names)


@dataclass(frozen=True)
class TargetEncode(_Encoder):
    """Add target encodings: the mean target of the train rows that share a row's values, minus the overall mean.

    Train rows are encoded from other inner folds, which hold other groups or earlier times if the folds do.

    Parameters
    ----------
    columns : str or list of str, optional
        The columns to encode; by default the categories, and the numeric columns whose values repeat.
    order : int, default 1
        2 adds pairs of columns, and 3 triples too.
    most : int, default 40
        If no columns are named, the maximum number of combinations of each size, from the most important columns.
    smoothing : float, default 5.0
        Shrinks each mean as if it had this many more rows at the overall mean.
    counts : bool, default False
        Add count encodings too.
    residuals : bool, default False
        Also encode what a small booster gets wrong. That is a value's own effect, with the other columns held equal.

    Examples
    --------
    >>> comp.train(models.Linear(), [features.TargetEncode("mean radius", smoothing=20)]).score > 0.95
    True
    """

    smoothing: float = 5.0
    counts: bool = False
    residuals: bool = False

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        index, wanted = KeyIndex(), self._combinations(table, target, seed)
        folds = _InnerFolds(table, seed)
        means = {"mean": _Means(folds, signals(target), target.relative_weight, self.smoothing)}
        if self.residuals and wanted:
            means["residual"] = _Means(folds, *residuals_of(table, target, seed), 2 * self.smoothing)
        blocks, tables, names = [], [], []
        for combination, code in zip(wanted, index.codes(table.values, wanted), strict=True):
            columns: dict[str, tuple[np.ndarray, np.ndarray]] = {}
            for kind, mean in means.items():
                by_row, by_key = mean.sums(code)
                lifts = zip(mean.lift(by_row, mean.by_row).T, mean.lift(by_key, mean.overall).T, strict=True)
                columns |= {f"{kind}{k or ''}": lift for k, lift in enumerate(lifts)}
                if self.counts and kind == "mean":
                    columns["count"] = np.log1p(by_row[:, 0]), np.log1p(by_key[:, 0] * (1 - 1 / folds.n))
            block, values = (np.column_stack(side).astype(np.float32) for side in zip(*columns.values(), strict=True))
            names += [f"{kind}({joined_names(table, combination)})" for kind in columns]
            blocks.append(block)
            tables.append(np.pad(values, ((0, 1), (0, 0))))
        return with_columns(table, blocks, names), FittedEncoding(index, wanted, tables, names)


class _InnerFolds:
    """The inner folds from which train rows are encoded."""

    def __init__(self, table: Table, seed: int) -> None:
        self.n = 10 if len(table) < 100_000 else 5
        self.ids, self.ordered = inner_ids(table, self.n, seed), table.times is not None


class _Means:
    """Smoothed, weighted means of some outputs by key. `by_row` and `overall` are their sums regardless of keys."""

    def __init__(self, folds: _InnerFolds, outputs: np.ndarray, weight: np.ndarray, smoothing: float) -> None:
        self.folds, self.smoothing = folds, max(smoothing, 1e-6)
        self.terms = np.column_stack([weight, outputs * weight[:, None]]).T.copy()
        self.by_row, self.overall = self.sums(np.zeros(len(weight), dtype=np.intp))

    def sums(self, code: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sums of the weight and the outputs: over the rows that each train row may see, and over each key."""
        n, size = self.folds.n, code.max() + 1
        bins = self.folds.ids * size + code
        own = np.stack([np.bincount(bins, term, n * size).reshape(n, size) for term in self.terms])
        total = own.sum(axis=1, keepdims=True)
        visible = (own.cumsum(axis=1) if self.folds.ordered else total) - own
        return visible.reshape(len(self.terms), -1)[:, bins].T, total[:, 0].T

    def lift(self, own: np.ndarray, overall: np.ndarray) -> np.ndarray:
        """The smoothed means of these sums, minus the overall mean."""
        mean = overall[:, 1:] / np.maximum(overall[:, :1], 1e-9)
        return (own[:, 1:] - own[:, :1] * mean) / (own[:, :1] + self.smoothing)


@dataclass(frozen=True)
class _CategoryCopies:
    """A fitted `Categories`."""

    index: KeyIndex
    wanted: list[Combination]

    def __call__(self, table: Table) -> Table:
        codes = [np.where(code < 0, np.nan, code) for code in self.index.codes(table.values, self.wanted)]
        wider = with_columns(table, codes, [f"level({joined_names(table, c)})" for c in self.wanted])
        added = zip(wider.columns[len(table.columns) :], self.wanted, strict=True)
        copies = (replace(column, kind="category", levels=len(self.index.known[c])) for column, c in added)
        return replace(wider, columns=(*table.columns, *copies))


@dataclass(frozen=True)
class Categories(_Encoder):
    """Add categorical copies of numeric columns whose values repeat, and of combinations of columns.

    Parameters
    ----------
    columns : str or list of str, optional
        The columns to encode; by default the categories, and the numeric columns whose values repeat.
    order : int, default 1
        2 adds pairs of columns, and 3 triples too.
    most : int, default 40
        If no columns are named, the maximum number of combinations of each size, from the most important columns.
    """

    def _fit(self, table: Table, target: Target, seed: int) -> Transform:
        allowed = range(len(table.columns)) if self.columns is not None else numeric(table)
        wanted = [c for c in self._combinations(table, target, seed) if len(c) > 1 or c[0] in allowed]
        return _CategoryCopies(KeyIndex(), wanted)
