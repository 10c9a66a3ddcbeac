"""A table as finite numbers on one scale, for learners that are not trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker.core import Table

# Rows worked on at once, so that a large table is not copied for each step of a formula.
_BLOCK = 4096
# A value this many times the central spread from the median, such as a placeholder, does not set its column's scale.
_FAR = 1e6


def deviation(values: np.ndarray, centre: Any = None, weights: np.ndarray | None = None) -> np.ndarray:
    """Each column's root mean square distance from `centre` or its mean, at any scale; 1 where that is zero."""
    distances = values - (np.average(values, axis=0, weights=weights) if centre is None else centre)
    largest = np.where(distances.any(axis=0), np.abs(distances).max(axis=0), 1)
    share = np.sqrt(np.average(np.square(distances / largest), axis=0, weights=weights))
    return np.where(share > 0, largest * share, 1)


@dataclass(frozen=True)
class Scaler:
    """Imputes, scales and one-hot encodes a table. Constant columns are left out, and NaN becomes the median.

    numeric : the positions of the columns with more than two values
    knots : for each of them, its distinct quantiles and their ranks between 0 and 1
    indicators : for other columns, and for numbers that can be missing, the values that get a 0/1 column
    reach : the largest score of each numeric column. One with placeholders has them just beyond its other values.
    """

    numeric: list[int]
    knots: list[tuple[np.ndarray, np.ndarray]]
    centre: np.ndarray
    spread: np.ndarray
    indicators: dict[int, np.ndarray]
    reach: np.ndarray | float = 1e18

    @classmethod
    def fit(cls, table: Table, max_levels: int = 50, min_rows: int = 3) -> "Scaler":
        sample = table.values[:: max(1, len(table) // 100_000)]
        numeric, knots, centre, spread, indicators, reach = [], [], [], [], {}, []
        for i, column in enumerate(table.columns):
            values, counts = np.unique(np.nan_to_num(sample[:, i], nan=np.inf), return_counts=True)
            if column.is_coded or len(values) <= 2:
                common = np.argsort(-counts, kind="stable")[int(len(values) <= 2) : max_levels]
                indicators[i] = np.sort(values[common[counts[common] >= min(min_rows, len(sample) // 20)]])
                continue
            if values[-1] == np.inf:
                indicators[i], values, counts = values[-1:], values[:-1], counts[:-1]
            below = counts.cumsum() / counts.sum()
            picks = np.unique(np.searchsorted(below, np.linspace(0, 1, 65)).clip(max=len(values) - 1))
            low, median, high = values[np.searchsorted(below, [0.16, 0.5, 0.84])]
            distances = np.abs(values - median)
            near = (distances <= _FAR * (high - low)) | (high == low)
            overall = float(deviation(values[near], median, counts[near]))
            numeric.append(i)
            knots.append((values[picks], (below - counts / counts.sum() / 2)[picks]))
            centre.append(median)
            spread.append(max((high - low) / 2, overall / 4 if high > low else overall))
            reach.append(1e18 if near.all() else distances[near].max() / spread[-1] + 1)
        return cls(numeric, knots, np.array(centre), np.array(spread), indicators, np.array(reach))

    def _filled(self, table: Table) -> np.ndarray:
        values = table.values[:, self.numeric]
        np.copyto(values, self.centre, where=np.isnan(values))
        return values

    def scores(self, table: Table, limit: float = 4.0) -> np.ndarray:
        """Robust z-scores, `(n_rows, len(numeric))`, squeezed smoothly to within `limit`."""
        filled = self._filled(table)
        scores = np.empty_like(filled, dtype=np.float32)
        for start in range(0, len(filled), _BLOCK):
            z = ((filled[start : start + _BLOCK] - self.centre) / self.spread).clip(-self.reach, self.reach)
            scores[start : start + _BLOCK] = z / np.sqrt(1 + np.square(z / limit))
        return scores

    def ranks(self, table: Table) -> np.ndarray:
        """Each number's rank among the train rows, from 0 to 1, `(n_rows, len(numeric))`."""
        ranks = np.empty((len(self.numeric), len(table)), dtype=np.float32)
        for k, column in enumerate(self._filled(table).T):
            ranks[k] = np.interp(column, *self.knots[k])
        return np.ascontiguousarray(ranks.T)

    def one_hot(self, table: Table) -> Any:
        """The indicators as a CSR matrix."""
        from scipy import sparse

        rows, places, width = [np.empty(0, np.intp)], [np.empty(0, np.intp)], 0
        for i, values in self.indicators.items():
            if len(values):
                column = np.nan_to_num(table.values[:, i], nan=np.inf)
                place = np.searchsorted(values, column).clip(max=len(values) - 1)
                rows.append(np.flatnonzero(values[place] == column))
                places.append(width + place[rows[-1]])
                width += len(values)
        where = np.concatenate(rows), np.concatenate(places)
        return sparse.csr_matrix((np.ones(len(where[0]), np.float32), where), shape=(len(table), width))

    @property
    def owners(self) -> list[int]:
        """The position in the table of each indicator's column."""
        return [i for i, values in self.indicators.items() for _ in values]

    def dense(self, table: Table, limit: float = 4.0) -> np.ndarray:
        """Scores and indicators side by side; at least one column."""
        matrix = np.hstack([self.scores(table, limit), self.one_hot(table).toarray()])
        return matrix if matrix.shape[1] else np.zeros((len(table), 1), np.float32)
