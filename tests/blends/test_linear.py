from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, nnls
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from stacker import blends, metrics
from stacker.blends._solvers.least_squares import SquaredLoss
from stacker.blends._solvers.quadratic import Bounds, minimise
from stacker.core import Column, Splits, Table, Target, Task


@pytest.mark.parametrize("seed", range(10))
def test_the_solver_matches_scipy_on_correlated_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3, 60, 1)) + 0.05 * rng.normal(size=(3, 60, 25))
    y = X[..., 0] + rng.normal(size=(3, 60)) * 0.1
    none, every = np.zeros(25, bool), np.ones(25, bool)
    found = minimise(X.mT @ X, -np.einsum("bnt,bn->bt", X, y), Bounds(every, none, none), np.ones(25))
    assert_allclose(found, [nnls(*pair)[0] for pair in zip(X, y, strict=True)], atol=1e-7)


@pytest.mark.parametrize(
    ("kind", "constraint", "depth"),
    list(product(["binary", "multiclass", "regression"], ["none", "nonnegative", "simplex"], [0, 2])),
)
def test_the_weights_reach_the_least_loss_that_a_general_optimiser_finds(kind, constraint, depth, make):
    P, target = make(kind, seed=depth, weighted=True)
    P[:, 3], task = P[::-1, 3], target.task
    meta = np.random.default_rng(0).normal(size=(300, depth))
    factors = np.column_stack([np.ones(300), meta - meta.mean(axis=0)])

    def loss(x):
        table = x.reshape(-1, depth + 1)
        margins = np.einsum("ntk,tj,nj->nk", task.link(P), table[:4], factors) + factors @ table[4:].T
        return target.loss(task.inverse_link(margins))

    start, bounds = np.zeros((4 + task.n_outputs, depth + 1)), np.full((4 + task.n_outputs, depth + 1, 2), None)
    start[:4, 0], bounds[:4, 0, 0] = 0.25, None if constraint == "none" else 0
    bounds[4:, 0] = 0 if constraint == "simplex" else None
    summed = [{"type": "eq", "fun": lambda x: x[:: depth + 1][:4].sum() - 1}] * (constraint == "simplex")
    best = minimize(loss, start.ravel(), method="SLSQP", bounds=bounds.reshape(-1, 2), constraints=summed, tol=1e-10)
    fitted = blends.FWLS(None if depth else [], constraint, 0).fit(P, target.values, None, meta, target.weight)
    assert target.loss(fitted.predict(P, meta).reshape(300, -1)) == pytest.approx(best.fun, abs=2e-5)


def test_linear_matches_scikit_learn(make):
    P, target = make("binary")
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(target.task.link(P)[..., 0], target.codes).coef_[0]
    assert_allclose(blends.Linear("none", 0).fit(P, target.codes).weights["weight"], expected, atol=2e-3)

    X, target = make("regression")
    X, y, members = X[..., 0], target.values[:, 0], [("a", LinearRegression()), ("b", KNeighborsRegressor())]
    oof = np.column_stack([cross_val_predict(model, X, y) for _, model in members])
    stack = StackingRegressor(members, LinearRegression()).fit(X, y)
    assert_allclose(blends.Linear("none", 0).fit(oof, y).predict(stack.transform(X)), stack.predict(X), atol=1e-3)


@pytest.mark.parametrize("name", ["mae", "mape"])
def test_an_absolute_metric_gets_a_median_fit(name, make):
    P, target = make("regression", n=400)
    P, y = P[..., 0], target.values[:, 0] + np.random.default_rng(0).exponential(size=400) ** 3
    weight = 1 / y if name == "mape" else np.ones(400)
    least = QuantileRegressor(alpha=0).fit(P, y, sample_weight=weight).predict(P)
    assert abs(blends.Linear("none").fit(P, y, name).predict(P) - y) @ weight < 1.01 * abs(least - y) @ weight


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_the_special_cases_hold(kind, make):
    P, target = make(kind)
    y, mean = target.values, blends.Mean(space="raw" if kind == "regression" else "logit")

    def predict(blend, meta=None):
        return blend.fit(P, y, meta=meta).predict(P, meta)

    assert_allclose(predict(blends.FWLS(), np.ones(300)), predict(blends.Linear("none")))
    assert_allclose(predict(blends.Gated(), np.ones(300)), predict(blends.Linear()))
    assert_allclose(predict(blends.Linear("simplex", 1e9)), predict(mean), atol=1e-5)
    losses = [target.loss(predict(b).reshape(300, -1)) for b in (blends.Linear("simplex", 0), mean, blends.Best())]
    assert losses[0] <= min(losses[1:])


@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_many_members_on_few_rows_do_not_overfit(kind, make):
    gains = []
    for seed in range(4):
        P, target = make(kind, seed, n=4300, members=40)
        new, fit = target.take(np.arange(300, 4300)), (P[:300], target.values[:300])
        others = (blends.Linear(), blends.Mean(), blends.Linear(penalty=0))
        gains.append([new.loss(blend.fit(*fit).predict(P[300:])[:, None]) for blend in others])
    default, mean, unpenalised = np.mean(gains, axis=0)
    assert default < unpenalised and default < 1.03 * mean


@pytest.mark.parametrize("name", ["rmse", "mae"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e12, 0), (1, 1e9)])
def test_units_and_a_wild_member_do_not_matter(name, scale, shift, make):
    P, target = make("regression")
    expected = blends.Linear().cross_validate(P, target.values, name).score
    P = np.concatenate([P, 1e6 * P[::-1, :1]], axis=1) * scale + shift
    found = blends.Linear().cross_validate(P, target.values * scale + shift, name).score
    assert found / scale == pytest.approx(expected, rel=0.02)


def test_an_exact_combination_is_found(make):
    P, _ = make("regression")
    assert_allclose(blends.Linear().fit(P, P[..., 0] @ [0.7, 0, 0.3, 0]).weights["weight"], [0.7, 0, 0.3, 0], atol=2e-3)


def experts(n=1500):
    """Each member is good on one side of the first meta-feature."""
    rng = np.random.default_rng(0)
    meta, y = rng.normal(size=(n, 3)), rng.normal(size=n)
    return y[:, None] + rng.normal(size=(n, 2)) * np.where((meta[:, :1] > 0) == [True, False], 0.1, 1), y, meta


@pytest.mark.parametrize("blend", [blends.FWLS, blends.Gated])
def test_meta_features_help_when_they_matter_and_cost_little_when_not(blend):
    P, y, meta = experts()
    plain = blends.Linear().cross_validate(P, y).score
    assert blend().cross_validate(P, y, meta=meta).score < 0.8 * plain
    assert blend().cross_validate(P, y, meta=meta[:, 1:]).score < 1.005 * plain


def test_gates_are_never_negative():
    P, y, meta = experts()
    assert (blends.Gated().fit(P, y, meta=meta).weights >= 0).all(axis=None)


def cross_fit(blend, P, target, **options):
    pairs = tuple((np.flatnonzero(np.arange(len(P)) % 3 != i), np.arange(i, len(P), 3)) for i in range(3))
    splits, names = Splits(len(P), pairs, pairs), list("abcde")[: P.shape[1]]
    return blends.cross_fit(blend, list(P.swapaxes(0, 1)), target, metrics.get("rmse"), splits, names=names, **options)


def test_fwls_finds_the_column_that_matters(make):
    (P, y, meta), (_, target) = experts(), make("regression", n=1500)
    target.values[:, 0] = y
    terms = cross_fit(blends.FWLS(), P[..., None], target, table=Table.of_numbers(meta)).fitted.weights.columns
    assert list(terms) == ["constant", "disagreement", "x0"]


@pytest.mark.parametrize("kind", ["regression", "multitarget"])
def test_kept_sums_serve_a_new_member_and_never_other_data(kind, make, tmp_path, monkeypatch):
    (P, target), (_, other) = make(kind, members=5), make(kind, seed=1)
    blend, meta, sums = blends.FWLS(["x0"]), Table.of_numbers(P[:, 0, :1] ** 2), {}
    expected = [cross_fit(blend, P, each, meta=meta).oof for each in (target, other)]
    cross_fit(blend, P[:, [4, 0, 3, 1]], target, meta=meta, sums=sums)
    np.savez(tmp_path / "sums.npz", **sums)
    sums, asked, gram = dict(np.load(tmp_path / "sums.npz")), [], SquaredLoss._gram
    monkeypatch.setattr(SquaredLoss, "_gram", lambda self, cell, new: asked.append(new) or gram(self, cell, new))

    assert_allclose(cross_fit(blend, P, target, meta=meta, sums=sums).oof, expected[0], atol=1e-4)
    assert asked and all(new == [2] for new in asked)
    assert_allclose(cross_fit(blend, P, other, meta=meta, sums=sums).oof, expected[1], atol=1e-4)


@pytest.mark.parametrize(
    ("method", "kind"), list(product(["platt", "isotonic"], ["binary", "multiclass", "regression"]))
)
def test_calibration_mends_an_overconfident_member(method, kind, make):
    P, target = make(kind, n=3000, members=1)
    bold = target.task.inverse_link(3 * target.task.link(P))
    oof = blends.Calibrate(method).cross_validate(bold, target.values).oof.reshape(3000, -1)
    assert target.loss(oof) < 1.02 * target.loss(P[:, 0]) < target.loss(bold[:, 0])


def test_a_wide_fwls_matches_least_squares_on_the_products(make):
    P, target = make("regression", n=2000, members=30, weighted=True)
    meta = np.random.default_rng(0).normal(size=(2000, 7))
    products = np.c_[P[..., 0], np.ones(2000)][:, :, None] * np.c_[np.ones(2000), meta][:, None]
    flat, y = products.reshape(2000, -1), target.values[:, 0]
    expected = LinearRegression(fit_intercept=False).fit(flat, y, target.weight).predict(flat)
    assert_allclose(blends.FWLS(penalty=0).fit(P, y, None, meta, target.weight).predict(P, meta), expected, atol=1e-3)


def test_margins_past_the_memory_limit_are_sampled(make, monkeypatch):
    P, target = make("multiclass", n=6000)
    whole = blends.Linear().cross_validate(P, target.values).score
    monkeypatch.setattr("stacker.blends._solvers.newton._MAX_BYTES", P.size)
    assert whole < blends.Linear().cross_validate(P, target.values).score < 1.01 * whole


@pytest.mark.parametrize("column", [Column("day", "date"), Column("year")])
def test_under_time_folds_fwls_chooses_no_column_that_follows_time(column):
    rng, times = np.random.default_rng(0), np.arange(2000)
    y, late = rng.normal(size=2000), times / 2000
    P = y[:, None, None] + rng.normal(size=(2000, 2, 1)) * np.column_stack([late, 1 - late])[..., None]
    table, target = Table(times[:, None] // 100 * 1.0, (column,)), Target(Task("regression"), y[:, None])

    shuffled, timed = (cross_fit(blends.FWLS(), P, target, table=replace(table, times=t)) for t in (None, times))

    assert column.name in shuffled.fitted.weights and column.name not in timed.fitted.weights
