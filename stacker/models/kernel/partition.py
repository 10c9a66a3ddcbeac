"""Kernel ridge regression in linear time: exact solutions on overlapping blocks of the rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stacker.models.kernel.metric_learning import LearnedMetric
from stacker.models.kernel.solving import with_lapack, with_torch

# Each side of a cut is also fitted on this share of the rows from the other side.
_OVERLAP = 0.07


@dataclass(frozen=True)
class KernelLeaf:
    """The exact solution on one block of the rows."""

    rows: np.ndarray
    alpha: np.ndarray
    mean: np.ndarray

    def predict(self, points: np.ndarray, train_points: np.ndarray, geometry: LearnedMetric) -> np.ndarray:
        own, alpha = train_points[self.rows], self.alpha.astype(np.float64)
        blocks = [geometry.kernel(points[i : i + 512], own) @ alpha for i in range(0, len(points), 512)]
        return np.vstack([np.empty((0, len(self.mean))), *blocks]) + self.mean


@dataclass(frozen=True)
class KernelSplit:
    """A cut that sends each point to one of two smaller solutions."""

    direction: np.ndarray
    threshold: float
    below: "KernelSplit | KernelLeaf"
    above: "KernelSplit | KernelLeaf"

    def predict(self, points: np.ndarray, train_points: np.ndarray, geometry: LearnedMetric) -> np.ndarray:
        is_below = points @ self.direction <= self.threshold
        below = self.below.predict(points[is_below], train_points, geometry)
        output = np.empty((len(points), below.shape[1]))
        output[is_below], output[~is_below] = below, self.above.predict(points[~is_below], train_points, geometry)
        return output


@dataclass(frozen=True)
class KernelSolver:
    """Cuts the rows into blocks of at most `size`, and solves each.

    `checks` gathers `(rows, leave-one-out predictions)` for up to `n_checked` rows of each block.
    """

    points: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    geometry: LearnedMetric
    size: int
    n_checked: int
    rng: np.random.Generator
    checks: list[tuple[np.ndarray, np.ndarray]]
    device: str = "cpu"

    def solve(self, rows: np.ndarray) -> KernelSplit | KernelLeaf:
        if len(rows) <= self.size:
            return self._leaf(self.rng.permutation(rows))
        sample = self.points[self.rng.choice(rows, 2000)].astype(np.float64)
        sample -= sample.mean(axis=0)
        direction = self.rng.normal(size=sample.shape[1])
        for _ in range(3):
            direction = sample.T @ (sample @ direction) + 1e-12
            direction /= np.linalg.norm(direction)
        along = self.points[rows] @ direction
        order, side = rows[np.argsort(along, kind="stable")], int(len(rows) * (0.5 + _OVERLAP))
        # The nudge keeps a new row that equals a training row off the cut, where rounding would pick its side.
        return KernelSplit(
            direction, float(np.median(along)) + 1e-5, self.solve(order[:side]), self.solve(order[-side:])
        )

    def _leaf(self, rows: np.ndarray) -> KernelLeaf:
        from scipy.linalg import lapack

        points, mean = self.points[rows], np.average(self.y[rows], axis=0, weights=self.weight[rows])
        centred, y = points - points.mean(axis=0), (self.y[rows] - mean).astype(np.float32)
        last = min(self.n_checked, len(rows))
        solve = with_lapack if self.device == "cpu" else partial(with_torch, device=self.device)
        for boost in 4.0 ** np.arange(10):
            diagonal = 1 + boost * self.geometry.noise / self.weight[rows]
            if solution := solve(self.geometry, centred, diagonal, y, last):
                break
        else:
            raise ArithmeticError("the kernel's matrix is not positive definite")
        alpha, corner = solution
        if last:
            # The inverse's last diagonal block needs only the factor's last block.
            root = lapack.strtri(corner, lower=1)[0]
            residuals = alpha[-last:] / np.square(root).sum(axis=0)[:, None]
            self.checks.append((rows[-last:], self.y[rows[-last:]] - residuals))
        return KernelLeaf(rows, alpha, mean)
