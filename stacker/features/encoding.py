"""Target and count encoding of columns, pairs and triples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from stacker.core import StackerError, Table, Target, Transform
from stacker.features.importance import discrete, numeric, probe, signals
from stacker.features.selecting import as_names
from stacker.folds import inner_ids

Combination = tuple[int, ...]


class KeyIndex:
    """Numbers the distinct values of some columns and of their combinations. Missing is a value of its own."""

    def __init__(self) -> None:
        self.known: dict[Combination, np.ndarray] = {}

    def codes(self, values: np.ndarray, wanted: Sequence[Combination]) -> Iterator[np.ndarray]:
        """Each row's cell in each combination. The first call learns the cells; later, an unseen one is -1."""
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
    """For each combination, a row of new values for each cell, and a last row for unseen cells."""

    cells: KeyIndex
    wanted: list[Combination]
    tables: list[np.ndarray]
    names: list[str]

    def __call__(self, table: Table) -> Table:
        codes = self.cells.codes(table.values, self.wanted)
        return _append(table, [values[code] for values, code in zip(self.tables, codes, strict=True)], self.names)


def _append(table: Table, blocks: list[np.ndarray], names: list[str]) -> Table:
    return table.append(np.hstack(blocks), names) if blocks else table


@dataclass(frozen=True)
class _Encoder:
    columns: str | Sequence[str] | None = None
    order: int = 1
    most: int = 40

    def _combinations(self, table: Table, target: Target, seed: int) -> list[Combination]:
        if self.order < 1:
            raise StackerError(f"An encoder's order must be 1 (columns), 2 (pairs too) or more, not {self.order}.")
        if self.columns is not None:
            chosen = [table.position(name) for name in as_names(self.columns)]
            return [c for size in range(1, self.order + 1) for c in combinations(chosen, size)]
        chosen = discrete(table)
        if len(chosen) > self.most or (self.order > 1 and len(chosen) > 5):
            chosen = probe(table, target, seed).strongest(chosen, len(chosen))
        found: list[Combination] = []
        for size in range(1, self.order + 1):
            ranks = sorted(combinations(range(min(len(chosen), self.most if size == 1 else 14)), size), key=sum)
            found += [tuple(chosen[rank] for rank in ranked) for ranked in ranks[: self.most]]
        return found


def _label(table: Table, combination: Combination) -> str:
    return ", ".join(table.columns[i].name for i in combination)


@dataclass(frozen=True)
class Count(_Encoder):
    """The log of one plus the number of other fit rows that share a row's values.

    Without `columns` it takes categories and numeric columns whose values repeat. `order=2` adds pairs and
    `order=3` triples: all of them for named columns, else the `most` of each size from the strongest columns.
    """

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        cells, wanted = KeyIndex(), self._combinations(table, target, seed)
        blocks, tables = [], []
        for code in cells.codes(table.values, wanted):
            counts = np.append(np.bincount(code), 0)[:, None].astype(np.float32)
            # A fit row does not count itself, since a held-out row cannot either.
            blocks.append(np.log(counts[code]))
            tables.append(np.log1p(counts))
        names = [f"count({_label(table, combination)})" for combination in wanted]
        return _append(table, blocks, names), FittedEncoding(cells, wanted, tables, names)


@dataclass(frozen=True)
class TargetEncode(_Encoder):
    """The mean target of the fit rows that share a row's values, less the overall mean.

    Fit rows get theirs from other inner folds (other groups; earlier times). `smoothing` rows at the overall mean
    join every cell. `counts=True` adds `Count`'s columns. The other parameters are as for `Count`.
    """

    smoothing: float = 5.0
    counts: bool = False

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        cells, wanted = KeyIndex(), self._combinations(table, target, seed)
        n_inner = 10 if len(table) < 100_000 else 5
        fold, ordered = inner_ids(table, n_inner, seed), table.times is not None
        weight = target.relative_weight
        outputs = signals(target)
        terms = np.column_stack([weight, outputs * weight[:, None]]).T.copy()

        def sums(code: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Sums of the terms: over the rows that each fit row may see, and over each cell."""
            size, index = code.max() + 1, fold * (code.max() + 1) + code
            own = np.stack([np.bincount(index, term, n_inner * size).reshape(n_inner, size) for term in terms])
            total = own.sum(axis=1, keepdims=True)
            visible = (own.cumsum(axis=1) if ordered else total) - own
            return visible.reshape(len(terms), -1)[:, index].T, total[:, 0].T

        def lift(cell: np.ndarray, overall: np.ndarray) -> np.ndarray:
            mean = overall[:, 1:] / np.maximum(overall[:, :1], 1e-9)
            return (cell[:, 1:] - cell[:, :1] * mean) / (cell[:, :1] + max(self.smoothing, 1e-6))

        overall_by_row, overall = sums(np.zeros(len(table), dtype=np.intp))
        blocks, tables, names = [], [], []
        for combination, code in zip(wanted, cells.codes(table.values, wanted), strict=True):
            by_row, by_cell = sums(code)
            block, values = lift(by_row, overall_by_row), lift(by_cell, overall)
            names += [f"mean{k or ''}({_label(table, combination)})" for k in range(outputs.shape[1])]
            if self.counts:
                block, values = (
                    np.c_[block, np.log1p(by_row[:, 0])],
                    np.c_[values, np.log1p(by_cell[:, 0] * (1 - 1 / n_inner))],
                )
                names.append(f"count({_label(table, combination)})")
            blocks.append(block.astype(np.float32))
            tables.append(np.pad(values, ((0, 1), (0, 0))).astype(np.float32))
        return _append(table, blocks, names), FittedEncoding(cells, wanted, tables, names)


@dataclass(frozen=True)
class _CategoryCopies:
    cells: KeyIndex
    wanted: list[Combination]

    def __call__(self, table: Table) -> Table:
        if not self.wanted:
            return table
        codes = np.column_stack(list(self.cells.codes(table.values, self.wanted)))
        wider = table.append(np.where(codes < 0, np.nan, codes), [f"level({_label(table, c)})" for c in self.wanted])
        added = zip(wider.columns[len(table.columns) :], self.wanted, strict=True)
        copies = (replace(column, kind="category", levels=len(self.cells.known[c])) for column, c in added)
        return replace(wider, columns=(*table.columns, *copies))


@dataclass(frozen=True)
class Categories(_Encoder):
    """Numeric columns whose values repeat, and combinations of columns, as categories too.

    The parameters are as for `Count`.
    """

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        allowed = range(len(table.columns)) if self.columns is not None else numeric(table)
        wanted = [c for c in self._combinations(table, target, seed) if len(c) > 1 or c[0] in allowed]
        transform = _CategoryCopies(KeyIndex(), wanted)
        return transform(table), transform
