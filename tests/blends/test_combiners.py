"""The classic combiners against their definitions."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import norm, rankdata
from sklearn.datasets import make_classification
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

from stacker import blends, metrics

classes = pytest.mark.parametrize("kind", ["binary", "multiclass"])
seeds = pytest.mark.parametrize("seed", range(3))


def full(P):
    return np.concatenate([1 - P, P], axis=2) if P.shape[2] == 1 else P


def predict(blend, P, target):
    """A column for every class."""
    return blend.fit(full(P), target.values, sample_weight=target.weight).predict(full(P))


@pytest.mark.parametrize("name", ["auc", "logloss", "f1"])
def test_best_is_the_member_with_the_best_score(name, make):
    P, target = make("binary")
    P[:, 2] = 0.5 * P[:, 2] + 0.5 * target.values
    assert_array_equal(blends.Best().fit(P, target.values, name).predict(P), P[:, 2, 0])


def test_mean_averages_in_each_space(make):
    P, target = make("binary")
    w, P = np.array([3, 0, 1, 2]) / 6, P.round(2).clip(0.01, 0.99)
    expected = {
        "raw": P[..., 0] @ w,
        "logit": 1 / (1 + np.exp(np.log(1 / P[..., 0] - 1) @ w)),
        "rank": (rankdata(P[..., 0], axis=0) - 0.5) / 300 @ w,
    }
    for space, values in expected.items():
        assert_allclose(blends.Mean([3, 0, 1, 2], space).fit(P, target.values).predict(P), values)


@classes
@pytest.mark.parametrize("rule", ["min", "max", "median", "product", "sum"])
def test_algebraic_rules_renormalise_the_supports(rule, kind, make):
    P, target = make(kind)
    supports = getattr(np, rule.replace("product", "prod"))(full(P), axis=1)
    assert_allclose(predict(blends.Algebraic(rule), P, target), supports / supports.sum(1, keepdims=True), atol=1e-9)


@seeds
@pytest.mark.parametrize("shrinkage", [0, 0.3])
def test_min_variance_follows_its_formula(shrinkage, seed, make):
    P, target = make("regression", seed, weighted=True)
    errors = P[..., 0] - target.values
    C = errors.T * target.weight @ errors
    w = np.linalg.solve((1 - shrinkage) * C + shrinkage * np.diag(C.diagonal()), np.ones(4))
    fitted = blends.MinVariance(shrinkage).fit(P, target.values, sample_weight=target.weight)
    assert_allclose(fitted.weights["weight"], w / w.sum(), atol=1e-7)


def test_min_variance_survives_a_singular_matrix(make):
    P, target = make("regression")
    P, y = P[..., 0], target.values[:, 0]
    twice = np.column_stack([P, P[:, 0], P.mean(axis=1)])
    assert_allclose(blends.MinVariance().fit(twice, y).predict(twice), blends.MinVariance().fit(P, y).predict(P))
    for perfect in (y, 2 * y - P[:, 0]):
        assert_allclose(blends.MinVariance().fit(Q := np.column_stack([P, perfect]), y).predict(Q), y, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("weights", [None, [1, 2, 3, 2]])
def test_votes_match_scikit_learn_ties_included(weights, n_classes):
    X, y = make_classification(200, n_informative=5, n_classes=n_classes, random_state=0)
    trees = [(str(i), DecisionTreeClassifier(max_depth=2, max_features=3, random_state=i)) for i in range(4)]
    hard, soft = (VotingClassifier(trees, voting=voting, weights=weights).fit(X, y) for voting in ("hard", "soft"))
    P = np.stack([tree.predict_proba(X) for tree in hard.estimators_], axis=1)
    assert_array_equal(blends.Vote("plurality", weights).fit(P, y).predict(P).argmax(axis=1), hard.predict(X))
    assert_allclose(blends.Vote("soft", weights).fit(P, y).predict(P), soft.predict_proba(X))


@classes
def test_a_majority_vote_rejects_split_rows(kind, make):
    P, target = make(kind)
    rejected = np.array([max(Counter(row).values()) <= 2 for row in full(P).argmax(axis=2)])
    best = np.argmax([metrics.get("accuracy").score(target, P[:, t]) for t in range(4)])
    fallbacks = {"soft": full(P).mean(axis=1), "best": full(P)[:, best], "prior": np.bincount(target.codes) / 300}
    for name, fallback in fallbacks.items():
        expected = np.where(rejected[:, None], fallback, predict(blends.Vote(), P, target))
        assert_allclose(predict(blends.Vote("majority", fallback=name), P, target), expected, atol=1e-6)
    assert blends.Vote("majority").fit(P, target.values).details == {"reject_rate": pytest.approx(rejected.mean())}


def test_learnt_vote_weights_are_the_log_odds_of_accuracy(make):
    P, target = make("binary", n=2000)
    P[:, 0] = 1 - P[:, 0]
    right = ((P[..., 0] > 0.5) == target.values).mean(axis=0)
    odds = np.log(right / (1 - right)).clip(0)
    assert_allclose(blends.Vote(weights="accuracy").fit(P, target.values).weights["weight"], odds / odds.sum(), 1e-3)


@seeds
@classes
def test_bks_looks_up_the_joint_vote(kind, seed, make):
    P, target = make(kind, seed)
    votes, found = full(P).argmax(axis=2), predict(blends.BKS(min_rows=6), P, target).argmax(axis=1)
    for row, said in zip(votes, found, strict=True):
        same = target.codes[(votes == row).all(axis=1)]
        counts = np.bincount(same if len(same) >= 6 else row, minlength=3)
        assert counts[said] == counts.max()


@seeds
@classes
def test_decision_templates_measure_similarity_to_each_class(kind, seed, make):
    P, target = make(kind, seed, weighted=True)
    Q = full(P)
    templates = [np.average(Q, axis=0, weights=target.weight * (target.codes == k)) for k in range(Q.shape[2])]
    similar = np.column_stack([1 - np.square(Q - template).mean(axis=(1, 2)) for template in templates])
    assert_allclose(predict(blends.DecisionTemplate(), P, target), similar / similar.sum(1, keepdims=True))


@seeds
def test_leaderboard_scores_give_the_weights_that_the_labels_would(seed, make):
    P, target = make("regression", seed)
    P, y = P[..., 0], target.values[:, 0]
    fitted = blends.from_scores(P, np.square(P - y[:, None]).mean(0) ** 0.5, 9.5, np.square(y - 9.5).mean() ** 0.5, 0)
    assert_allclose(
        fitted.predict(P), 9.5 + LinearRegression(fit_intercept=False).fit(P - 9.5, y - 9.5).predict(P - 9.5)
    )


@seeds
def test_density_stacking_maximises_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    x, weight = rng.normal(rng.choice([0, 3], 300, p=[0.7, 0.3])), rng.random(300)
    densities = norm.pdf(x[:, None], [0, 3, 1, 9], [1, 1, 2, 1])
    summed = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(
        lambda w: -weight @ np.log(densities @ w) / 300,
        [0.25] * 4,
        bounds=[(1e-12, 1)] * 4,
        constraints=summed,
        tol=1e-12,
    )
    assert_allclose(blends.stack_densities(densities, sample_weight=weight), best.x, atol=2e-3)
    assert_allclose(blends.stack_densities(np.log(densities) - 2000, log=True, sample_weight=weight), best.x, atol=2e-3)
