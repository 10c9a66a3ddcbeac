"""Finding each class's nearest train rows, in time that grows about linearly with the rows.

Points have whole coordinates and a bounded length, so float32 sums of their products are exact. A row's distances then
do not depend on its batch.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

# With this length, every partial sum of a squared distance stays below 2**24.
MAX_LENGTH = 2000
_ROWS_PER_CELL, _MAX_CELLS, _SEARCHED, _MIN_SEARCHED_PER_CLASS = 256, 400, 3500, 40
_BLOCK = 512


def _squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Squared distances, less each left point's squared length."""
    distances = left @ (-2 * right.T)
    distances += np.einsum("ij,ij->i", right, right)
    return distances


def _nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    blocks = np.array_split(points, 1 + len(points) // 4096)
    return np.concatenate([_squared_distances(block, centres).argmin(axis=1) for block in blocks])


def _centres(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cells' centres, from a few rounds of k-means on a sample."""
    n_cells = min(len(points) // _ROWS_PER_CELL, _MAX_CELLS)
    sample = points[rng.choice(len(points), 40 * n_cells, replace=False)]
    centres = sample[:n_cells].copy()
    for _ in range(4):
        cells = _nearest_centre(sample, centres)
        for cell in np.unique(cells):
            centres[cell] = np.trunc(sample[cells == cell].mean(axis=0))
    return centres


@dataclass(frozen=True)
class ClassIndex:
    """Train points, cut into cells. A query searches only the points in and around the cell of its nearest centre.

    searched : for each cell and each class, the positions of those points
    """

    points: np.ndarray
    centres: np.ndarray
    searched: list[list[np.ndarray]]

    @classmethod
    def fit(cls, points: np.ndarray, classes: np.ndarray, n_classes: int, seed: int) -> Self:
        members = [np.flatnonzero(classes == code).astype(np.int32) for code in range(n_classes)]
        if len(points) <= 2 * _SEARCHED:
            return cls(points.astype(np.int16), points[:1], [members])
        centres = _centres(points, np.random.default_rng(seed))
        # How far a centre is from a point, from 0 for the point's own centre to 1 for its tenth nearest.
        remoteness = _squared_distances(points, centres)
        remoteness -= remoteness.min(axis=1, keepdims=True)
        remoteness /= np.partition(remoteness, 10, axis=1)[:, [10]] + 1
        searched = []
        for column in remoteness.T:
            column = column.copy()
            limit = np.partition(column, _SEARCHED)[_SEARCHED]
            searched.append([_nearest_rows(rows, column[rows], limit) for rows in members])
        return cls(points.astype(np.int16), centres, searched)

    def distances(self, queries: np.ndarray, n: int, skip_own: bool = False) -> np.ndarray:
        """`(n_queries, n_classes, n)`: the sorted distances to each class's nearest points; infinite if it has fewer.

        With `skip_own`, the queries are the train points, and none is its own neighbour.
        """
        found = np.full((len(queries), len(self.searched[0]), n), np.inf, np.float32)
        cells = _nearest_centre(queries, self.centres)
        for cell in np.unique(cells):
            inside, searched = np.flatnonzero(cells == cell), np.concatenate(self.searched[cell])
            points, ends = self.points[searched].astype(np.float32), np.cumsum([*map(len, self.searched[cell])])
            for rows in np.array_split(inside, 1 + len(inside) // _BLOCK):
                squares = _squared_distances(queries[rows], points)
                if skip_own:
                    squares[np.intersect1d(rows, searched, assume_unique=True, return_indices=True)[1:]] = np.inf
                for code, own in enumerate(np.split(squares, ends[:-1], axis=1)):
                    nearest = np.partition(own, n, axis=1)[:, :n] if own.shape[1] > n else own
                    found[rows, code, : nearest.shape[1]] = nearest
        found += np.einsum("ij,ij->i", queries, queries)[:, None, None]
        return np.sqrt(np.sort(found, axis=2))


def _nearest_rows(rows: np.ndarray, remoteness: np.ndarray, limit: float) -> np.ndarray:
    """The rows within the limit; and some even of a class that lies far away."""
    count = max(_MIN_SEARCHED_PER_CLASS, int((remoteness < limit).sum()))
    return rows if count >= len(rows) else np.sort(rows[np.argpartition(remoteness, count)[:count]])
