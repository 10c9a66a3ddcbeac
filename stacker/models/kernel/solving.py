"""One block's linear system, by Cholesky's method: with LAPACK, or with PyTorch on a GPU."""

import numpy as np

from stacker.models.kernel.metric_learning import LearnedMetric

# The coefficients, and the last diagonal block of the lower factor. `None` if the matrix is not positive definite.
Solution = tuple[np.ndarray, np.ndarray] | None


def with_lapack(
    geometry: LearnedMetric, points: np.ndarray, diagonal: np.ndarray, y: np.ndarray, last: int
) -> Solution:
    from scipy.linalg import lapack

    covariance = geometry.kernel(points, points)
    np.fill_diagonal(covariance, diagonal)
    factor, failed = lapack.spotrf(covariance.T, lower=1, overwrite_a=1, clean=0)
    first = len(points) - last
    return None if failed else (lapack.spotrs(factor, y, lower=1)[0], np.tril(factor[first:, first:]))


def with_torch(
    geometry: LearnedMetric, points: np.ndarray, diagonal: np.ndarray, y: np.ndarray, last: int, *, device: str
) -> Solution:
    import torch

    rows, own, answers = (torch.tensor(array, dtype=torch.float32, device=device) for array in (points, diagonal, y))
    r = torch.cdist(rows, rows)
    covariance = (1 + geometry.smooth * r) * torch.exp(-r)
    covariance.diagonal().copy_(own)
    factor, failed = torch.linalg.cholesky_ex(covariance)
    first = len(points) - last
    if failed:
        return None
    return torch.cholesky_solve(answers, factor).cpu().numpy(), factor[first:, first:].cpu().numpy()
