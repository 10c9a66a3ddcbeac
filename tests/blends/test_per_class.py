"""Weights for each class."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from stacker import blends
from stacker.blends._solvers.newton import floors
from stacker.blends._solvers.per_class import PerClassLoss
from stacker.blends.meta_features import MetaTerms

# Each member's logits are worth this much for each class.
WORTH = np.array([[1.5, 0.1, 0.5], [0.1, 1.5, 0.5]])


def specialists(n=3000):
    rng = np.random.default_rng(0)
    logs = log_softmax(1.5 * rng.normal(size=(n, 2, 3)), axis=2)
    proba = softmax((logs * WORTH).sum(axis=1), axis=1)
    return np.exp(logs), (rng.random((n, 1)) > proba.cumsum(axis=1)).sum(axis=1)


def test_the_weights_equal_a_plain_maximum_likelihood_fit():
    P, y = specialists()

    def loss(point):
        logits = (np.log(P) * point[:6].reshape(2, 3)).sum(axis=1) + point[6:]
        return -log_softmax(logits, axis=1)[np.arange(len(y)), y].mean()

    expected = minimize(loss, np.zeros(9), tol=1e-10).x[:6].reshape(2, 3)

    assert blends.PerClass(penalty=1e-4).fit(P, y).weights.to_numpy() == pytest.approx(expected, abs=0.01)


def test_it_beats_shared_weights_where_members_specialise_and_matches_them_elsewhere():
    P, y = specialists()
    alike = np.random.default_rng(1).dirichlet([9, 9, 9], (len(y), 2)) + 0.1 * np.eye(3)[y][:, None]
    alike /= alike.sum(axis=2, keepdims=True)

    def gain(members):
        return (
            blends.Linear("none").cross_validate(members, y).score - blends.PerClass().cross_validate(members, y).score
        )

    assert gain(P) > 0.03
    assert abs(gain(alike)) < 0.003


def test_the_hessian_is_the_gradients_derivative(monkeypatch):
    seen = []
    prepare = blends.PerClass.prepare
    monkeypatch.setattr(blends.PerClass, "prepare", lambda self, data: seen.append(data) or prepare(self, data))
    blends.PerClass().fit(*specialists(200), sample_weight=np.linspace(0.5, 2, 200))
    loss, point = PerClassLoss(seen[0], MetaTerms(), [0], floors(seen[0])), np.linspace(-0.3, 0.5, 20)

    slopes = [
        (loss.value_and_gradient([0], point + step)[1] - loss.value_and_gradient([0], point - step)[1]) / 0.02
        for step in 0.01 * np.eye(20)
    ]

    assert loss.expand(0, point).hessian == pytest.approx(np.array(slopes), rel=0.01, abs=0.02)


def test_other_tasks_get_the_linear_blend():
    y = np.arange(100.0)
    P = y[:, None] + np.random.default_rng(0).normal(size=(100, 2)) * [1, 20]

    assert blends.PerClass().fit(P, y).weights.equals(blends.Linear("none").fit(P, y).weights)
