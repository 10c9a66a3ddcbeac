"""Blends under metrics that judge an error relative to the target."""

import numpy as np
import pytest

from stacker import blends, metrics, models
from stacker.core import Target, Task


def own_smape(y, p):
    return np.mean(2 * np.abs(y - p) / np.maximum(np.abs(y) + np.abs(p), 1e-12))


def rmspe(y, p):
    return np.sqrt(np.mean((p / y - 1) ** 2))


@pytest.mark.parametrize(("metric", "zeros"), [("smape", 0.5), (own_smape, 0.5), ("smape", 0), ("mape", 0), (rmspe, 0)])
def test_blends_beat_their_best_member(metric, zeros):
    rng, metric = np.random.default_rng(0), metrics.get(metric)
    size, is_zero = np.exp(rng.normal(4, 1.5, 900)), rng.random(900) < zeros
    P = size[:, None] * np.exp(rng.normal(size=(900, 3)) * [0.25, 0.3, 0.35])
    P *= ~(is_zero[:, None] ^ (rng.random((900, 3)) < np.multiply(zeros, [0.04, 0.1, 0.2])))
    y = size * ~is_zero
    best = min(metric.score(Target(Task("regression"), y[:, None]), member) for member in P.T)

    for blend in (blends.Linear(), blends.Linear("simplex"), blends.FWLS(), blends.Gated()):
        assert blend.cross_validate(P, y, metric, folds=3).score < 0.95 * best, blend
    assert blends.AnyBlend(models.Linear()).cross_validate(P, y, metric, folds=3).score < 1.05 * best
