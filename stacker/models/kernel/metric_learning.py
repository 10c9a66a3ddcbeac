"""Learning the kernel's metric: Adam on the marginal likelihood of small batches of rows."""

from dataclasses import dataclass

import numpy as np


def _factors(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices whose product holds all squared distances."""
    a, b = (np.einsum("ij,ij->i", points, points)[:, None] for points in (left, right))
    return np.hstack([-2 * left, a, np.ones_like(a)]), np.hstack([right, np.ones_like(b), b]).T.copy()


def _distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Distances from `_factors`. They are capped where the kernel is nil, which keeps slow subnormal numbers away."""
    squares = left @ right
    return np.sqrt(squares.clip(0, 500, out=squares), out=squares)


@dataclass(frozen=True)
class LearnedMetric:
    """`k(a, b) = (1 + smooth * r) exp(-r)` with `r = |(a - b) map|`, which runs from Laplace's kernel to Matérn 3/2."""

    map: np.ndarray
    smooth: float
    noise: float

    def kernel(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The kernel between points that are already mapped. Worked in blocks that stay in the cache."""
        matrix = np.empty((len(left), len(right)), dtype=left.dtype)
        left, right = _factors(left, right)
        for start in range(0, len(left), 64):
            r, block = _distances(left[start : start + 64], right), matrix[start : start + 64]
            np.exp(np.negative(r, out=block), out=block)
            r *= self.smooth
            r += 1
            block *= r
        return matrix


def _gradients(
    points: np.ndarray, y: np.ndarray, smooth: float, noise: float, weight: np.ndarray | float = 1.0
) -> tuple[np.ndarray, float, float]:
    """The negative log likelihood's gradients by the points, `smooth` and `noise`, with the amplitude profiled out.

    A row's noise is `noise` over its weight.
    """
    from scipy.linalg import lapack

    r = _distances(*_factors(points, points))
    np.fill_diagonal(r, 0)
    decay = np.exp(-r)
    covariance = decay * (1 + smooth * r)
    np.fill_diagonal(covariance, 1 + noise / weight)
    factor, failed = lapack.spotrf(covariance.T, lower=1, overwrite_a=1)
    if failed:
        return np.zeros_like(points), 0.0, -1 / noise
    root = lapack.strtri(factor, lower=1, overwrite_c=1)[0]
    by_kernel = root.T @ root
    alpha = by_kernel @ y
    by_kernel -= (alpha * (len(y) / max(float((alpha * y).sum()), 1e-9))) @ alpha.T
    by_noise = float((by_kernel.diagonal() / weight).sum())
    by_kernel *= decay
    by_smooth = float(np.vdot(by_kernel, r))
    by_kernel *= (smooth - 1) / (r + 1e-2) - smooth
    return 2 * (by_kernel.sum(axis=1)[:, None] * points - by_kernel @ points), by_smooth, by_noise


def learn(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    scales: np.ndarray,
    params: dict[str, float],
    rng: np.random.Generator,
) -> LearnedMetric:
    """Learn the metric: a scale for each column, then (with `mixing`) a full matrix that starts as the identity.

    x : float32 (n_rows, n_inputs)
    y : float32 (n_rows, n_outputs), centred
    """
    width, steps, batch, mixing = x.shape[1], int(params["steps"]), int(params["batch"]), params["mixing"]
    first = np.log(scales) - np.log(2 * np.sqrt(x.var(axis=0) @ scales**2) + 1e-6)
    # Log scales, the mixing matrix, the logit of the smoothness, and the log noise.
    values = [first, np.eye(width if mixing else 0), np.array(1.0), np.array(-2.0)]
    rates = [params["learning_rate"], mixing / np.sqrt(width), 0.25, 0.2]
    means, squares = [np.zeros_like(value) for value in values], [0.0] * 4

    def geometry() -> LearnedMetric:
        scales = np.exp(values[0])
        matrix = scales[:, None] * values[1] if mixing else scales
        return LearnedMetric(
            matrix.astype(np.float32), float(1 / (1 + np.exp(-values[2]))), float(np.exp(values[3]) + 2e-4)
        )

    for step in range(1, steps + 1):
        now = geometry()
        rows = _batch(x, now, batch, rng, local=step % 2 == 0)
        by_points, by_smooth, by_noise = _gradients(mapped(x[rows], now), y[rows], now.smooth, now.noise, weight[rows])
        by_map = x[rows].T @ by_points if mixing else (x[rows] * by_points).sum(axis=0)
        by_scales = (by_map * now.map).reshape(width, -1).sum(axis=1)
        by_scales = by_scales + params["prior"] * (values[0] - first - (values[0] - first).mean())
        by_mixing = (
            np.exp(values[0])[:, None] * by_map + params["decay"] * (values[1] - np.eye(width)) if mixing else values[1]
        )
        gradients = [by_scales, by_mixing, by_smooth * now.smooth * (1 - now.smooth), by_noise * now.noise]
        for k, gradient in enumerate(gradients):
            power = np.square(gradient)
            # Sharing the step size keeps weak columns from moving as fast as strong ones.
            shared = 0.3 if k == 0 else 1
            power = (1 - shared) * power + shared * power.sum() / max(np.size(power), 1)
            means[k], squares[k] = 0.7 * means[k] + 0.3 * gradient, 0.95 * squares[k] + 0.05 * power
            size = rates[k] * min(1, 2.5 * (1 - (step - 1) / steps))
            values[k] = values[k] - size * means[k] / (np.sqrt(squares[k] / (1 - 0.95**step)) + 1e-8)
    return geometry()


def mapped(x: np.ndarray, geometry: LearnedMetric) -> np.ndarray:
    """The rows as points, between which the kernel measures plain distances."""
    return x @ geometry.map if geometry.map.ndim == 2 else x * geometry.map


def _batch(x: np.ndarray, geometry: LearnedMetric, size: int, rng: np.random.Generator, local: bool) -> np.ndarray:
    """Random rows; or rows near one another, which show the detail that the full data can resolve."""
    if not local or len(x) < 2 * size:
        return rng.choice(len(x), min(size, len(x)), replace=False)
    pool = rng.choice(len(x), min(len(x), 16 * size), replace=False)
    points = mapped(x[pool], geometry)
    return pool[np.argpartition(np.square(points - points[0]).sum(axis=1), size)[:size]]
