"""Quadratic losses, and their minima under sign and sum constraints, many at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


@dataclass(frozen=True, eq=False)
class Quadratic:
    """`level + slope @ x + x @ curve @ x / 2`."""

    level: float
    slope: np.ndarray
    curve: np.ndarray

    @classmethod
    def around(cls, point: np.ndarray, value: float, gradient: np.ndarray, curve: np.ndarray) -> "Quadratic":
        pull = curve @ point
        return cls(value - (gradient - pull / 2) @ point, gradient - pull, curve)

    def __call__(self, point: np.ndarray) -> float:
        return self.level + (self.slope + self.curve @ point / 2) @ point

    def every(self, step: int) -> "Quadratic":
        """With all but every `step`-th variable held at zero."""
        return Quadratic(self.level, self.slope[::step], self.curve[::step, ::step])


def total(parts: Iterable[Quadratic]) -> Quadratic:
    first, *rest = parts
    level, slope, curve = first.level, first.slope.copy(), first.curve.copy()
    for part in rest:
        level += part.level
        slope += part.slope
        curve += part.curve
    return Quadratic(level, slope, curve)


@dataclass(frozen=True, eq=False)
class Bounds:
    """Masks of the variables that may not be negative, that must sum to one, and that stay at zero."""

    signed: np.ndarray
    summed: np.ndarray
    zero: np.ndarray

    def every(self, step: int) -> "Bounds":
        return Bounds(self.signed[::step], self.summed[::step], self.zero[::step])


def minimise(curves: np.ndarray, slopes: np.ndarray, bounds: Bounds, guess: np.ndarray) -> np.ndarray:
    """The minima `(n, size)` of `n` positive definite problems, starting from the variables that `guess` uses.

    Block principal pivoting: every variable on the wrong side of its bound changes side at once. When that stops
    reducing their number, one changes at a time, which always ends.
    """
    if not (bounds.signed.any() or bounds.zero.any()):
        return _solve(curves, -slopes[..., None])[..., 0]
    n, size = slopes.shape
    free = ((np.broadcast_to(guess, slopes.shape) > 0) | ~bounds.signed) & ~bounds.zero
    points, fewest, patience, todo = np.zeros((n, size)), np.full(n, size + 1), np.zeros(n), np.arange(n)
    noise = 1e-9 * np.sqrt(np.einsum("nii->ni", curves))
    for _ in range(50 * size):
        points[todo], gradients = _solve_free(curves[todo], slopes[todo], free[todo], bounds.summed)
        wrong = np.where(free[todo], points[todo] < 0, gradients < -noise[todo]) & bounds.signed
        counts = wrong.sum(axis=1)
        patience[todo] = np.where(counts < fewest[todo], 5, patience[todo] - 1)
        fewest[todo] = np.minimum(counts, fewest[todo])
        free[todo] ^= wrong & ((patience[todo, None] > 0) | (wrong.cumsum(axis=1) == 1))
        if not len(todo := todo[counts > 0]):
            break
    return np.where(bounds.signed, np.maximum(points, 0), points)


def _solve_free(
    curves: np.ndarray, slopes: np.ndarray, free: np.ndarray, summed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The minima over the free variables, and the Lagrangian's gradients there."""
    system = curves * (free[:, :, None] & free[:, None])
    np.einsum("nii->ni", system)[...] += ~free
    solved = _solve(system, np.stack([-slopes * free, summed & free], axis=-1))
    points, direction = solved[..., 0], solved[..., 1]
    multiplier = ((points @ summed - 1) / (direction @ summed))[:, None] if summed.any() else 0
    points = points - multiplier * direction
    return points, (curves @ points[..., None])[..., 0] + slopes + multiplier * summed


def _solve(systems: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Cholesky halves the work, which repays importing SciPy only for a wide problem."""
    if systems.shape[-1] < 80:
        return np.linalg.solve(systems, sides)
    cholesky, pools = _lapack()
    with pools.limit(limits=1):  # SciPy's threads and NumPy's would fight over the cores.
        found = [cholesky(system.T, side, lower=True)[1:] for system, side in zip(systems, sides, strict=True)]
    return np.array([np.linalg.solve(systems[i], sides[i]) if failed else x for i, (x, failed) in enumerate(found)])


@cache
def _lapack() -> tuple[Any, ThreadpoolController]:
    from scipy.linalg.lapack import dposv

    return dposv, ThreadpoolController().select(user_api="blas")
