"""Quadratic losses, and their minima under sign and sum constraints, many at a time."""

from collections.abc import Iterable
from functools import cache, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController


class Quadratic(NamedTuple):
    """The loss `value + gradient @ x + x @ hessian @ x / 2`. The value and the gradient are those at zero."""

    value: float
    gradient: np.ndarray
    hessian: np.ndarray

    @classmethod
    def around(cls, point: np.ndarray, value: float, gradient: np.ndarray, hessian: np.ndarray) -> "Quadratic":
        """The quadratic with this value, gradient and Hessian at `point`."""
        change = hessian @ point
        return cls(value - (gradient - change / 2) @ point, gradient - change, hessian)

    def __call__(self, point: np.ndarray) -> float:
        return self.value + (self.gradient + self.hessian @ point / 2) @ point

    def every(self, step: int) -> "Quadratic":
        """The loss in every `step`-th variable, with the others fixed at zero."""
        return Quadratic(self.value, self.gradient[::step], self.hessian[::step, ::step])


def total(losses: Iterable[Quadratic]) -> Quadratic:
    """The sum of these losses."""
    return Quadratic(*(reduce(add, each) for each in zip(*losses, strict=True)))


class Bounds(NamedTuple):
    """Masks of the variables that may not be negative, that must sum to one, and that stay at zero."""

    signed: np.ndarray
    summed: np.ndarray
    zero: np.ndarray


def minimise(hessians: np.ndarray, linear_terms: np.ndarray, bounds: Bounds, guess: np.ndarray) -> np.ndarray:
    """The minima `(n, size)` of `n` positive definite problems, starting from the variables that `guess` uses.

    Block principal pivoting: every variable on the wrong side of its bound changes side at once. When that stops
    reducing their number, one changes at a time, which always ends.
    """
    if not (bounds.signed.any() or bounds.zero.any()):
        return _solve(hessians, -linear_terms[..., None])[..., 0]
    n, size = linear_terms.shape
    free = ((np.broadcast_to(guess, linear_terms.shape) > 0) | ~bounds.signed) & ~bounds.zero
    points, min_wrong, patience, todo = np.zeros((n, size)), np.full(n, size + 1), np.zeros(n), np.arange(n)
    noise = 1e-9 * np.sqrt(np.einsum("nii->ni", hessians))
    for _ in range(50 * size):
        points[todo], gradients = _solve_free(hessians[todo], linear_terms[todo], free[todo], bounds.summed)
        wrong = np.where(free[todo], points[todo] < 0, gradients < -noise[todo]) & bounds.signed
        counts = wrong.sum(axis=1)
        patience[todo] = np.where(counts < min_wrong[todo], 5, patience[todo] - 1)
        min_wrong[todo] = np.minimum(counts, min_wrong[todo])
        free[todo] ^= wrong & ((patience[todo, None] > 0) | (wrong.cumsum(axis=1) == 1))
        if not len(todo := todo[counts > 0]):
            break
    return np.where(bounds.signed, np.maximum(points, 0), points)


def _solve_free(
    hessians: np.ndarray, linear_terms: np.ndarray, free: np.ndarray, summed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The minima over the free variables, and the Lagrangian's gradients there."""
    system = hessians * (free[:, :, None] & free[:, None])
    np.einsum("nii->ni", system)[...] += ~free
    solved = _solve(system, np.stack([-linear_terms * free, summed & free], axis=-1))
    points, direction = solved[..., 0], solved[..., 1]
    multiplier = ((points @ summed - 1) / (direction @ summed))[:, None] if summed.any() else 0
    points = points - multiplier * direction
    return points, (hessians @ points[..., None])[..., 0] + linear_terms + multiplier * summed


def _solve(systems: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Solve positive definite systems. Cholesky halves the work, which repays importing SciPy only for wide ones."""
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
