import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stacker import blends, diagnostics


@pytest.mark.parametrize("seed", range(8))
def test_the_identities_hold_for_any_weights(seed):
    rng = np.random.default_rng(seed)
    outputs = 1 + seed % 3
    P, y = rng.normal(size=(50, 4, outputs)), rng.normal(size=(50, outputs))
    w, rows = rng.dirichlet(np.ones(4)), rng.random(50)
    blend = w @ P
    errors, spreads = (np.average(np.square(P - to[:, None]).mean(2), 0, rows) for to in (y, blend))
    parts = diagnostics.ambiguity(P, y, w, rows)
    assert_allclose(parts[:3], [w @ errors, w @ spreads, np.average(np.square(blend - y).mean(1), weights=rows)])
    assert_allclose(parts.members[["error", "ambiguity"]].T, [errors, spreads])
    assert parts.blend_error == pytest.approx(parts.member_error - parts.ambiguity)
    assert parts.blend_error == pytest.approx(w @ diagnostics.error_covariance(P, y, rows).covariance @ w)


def test_classes_are_compared_as_probabilities():
    rng = np.random.default_rng(0)
    P, y = rng.dirichlet(np.ones(3), (60, 5)), np.arange(60) % 3
    found = diagnostics.bias_variance(P, np.array(list("abc"))[y])
    truth = np.eye(3)[y]
    assert_allclose(found, [np.square(P - truth[:, None]).mean(), np.square(P.mean(1) - truth).mean(), P.var(1).mean()])


def test_independent_errors_count_as_whole_members_and_copies_as_one():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20000)
    P = y[:, None] + rng.normal(size=(20000, 5))
    assert diagnostics.error_covariance(P, y).effective_members == pytest.approx(5, rel=0.05)
    copies = diagnostics.error_covariance(P[:, [0, 0, 0]], y)
    assert copies.effective_members == pytest.approx(1)
    assert_allclose(copies.correlation, 1)


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_a_contribution_is_the_score_lost_without_the_member(metric):
    a, b, noise, junk = np.random.default_rng(0).normal(size=(4, 500))
    P, y = pd.DataFrame({"a": a, "b": b, "copy": b, "junk": junk}), a + b + 0.3 * noise
    found = diagnostics.contributions(P, y, metric=metric, folds=3)
    scores = [blends.Linear().cross_validate(Q, y, metric, folds=3).score for Q in (P, P.drop(columns="a"))]
    assert found["a"] == pytest.approx(abs(scores[0] - scores[1]), rel=1e-4)
    assert found["a"] > 0.3 and found.drop("a").abs().max() < 0.01
