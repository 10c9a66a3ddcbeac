import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from stacker.models.kernel.metric_learning import LearnedMetric, _gradients
from stacker.models.kernel.partition import KernelSolver


def covariance(a, b, smooth):
    return (1 + smooth * cdist(a, b)) * np.exp(-cdist(a, b))


@pytest.mark.parametrize("seed", range(3))
def test_gradients_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    points, y = rng.normal(size=(12, 3)), rng.normal(size=(12, 2))

    def loss(flat):
        x, (smooth, noise) = flat[:-2].reshape(12, 3), flat[-2:]
        matrix = covariance(x, x, smooth) + noise * np.eye(12)
        return np.linalg.slogdet(matrix)[1] + 12 * np.log((y * np.linalg.solve(matrix, y)).sum())

    by_points, *others = _gradients(points.astype(np.float32), y.astype(np.float32), 0.6, 0.2)

    assert_allclose(
        [*by_points.ravel(), *others], approx_fprime([*points.ravel(), 0.6, 0.2], loss), rtol=0.03, atol=0.02
    )


def test_a_cell_is_kernel_ridge_and_its_checks_leave_one_out():
    rng = np.random.default_rng(0)
    points, y, new = rng.normal(size=(40, 3)), rng.normal(size=(40, 1)), rng.normal(size=(5, 3))
    geometry = LearnedMetric(np.ones(3), 0.5, 0.1)
    solver = KernelSolver(points.astype(np.float32), y, np.ones(40), geometry, 100, 4, rng, [])

    def ridge(rows, at):
        matrix = covariance(points[rows], points[rows], 0.5) + 0.1 * np.eye(len(rows))
        return covariance(at, points[rows], 0.5) @ np.linalg.solve(matrix, y[rows] - y.mean()) + y.mean()

    cell = solver.solve(np.arange(40))

    assert_allclose(cell.predict(new, points, geometry), ridge(np.arange(40), new), atol=1e-4)
    for row, left_out in zip(*solver.checks[0], strict=True):
        assert_allclose(left_out, ridge(np.delete(np.arange(40), row), points[[row]])[0], atol=1e-4)
