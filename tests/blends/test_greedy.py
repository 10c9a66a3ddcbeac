import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import median_absolute_error

from stacker import blends, metrics

CASES = [
    ("binary", "auc"),
    ("binary", "logloss"),
    ("binary", "brier"),
    ("multiclass", "logloss"),
    ("multiclass", "auc"),
    ("multilabel", "logloss"),
    ("regression", "rmse"),
    ("regression", "mae"),
    ("regression", median_absolute_error),
    ("multitarget", "rmse"),
]


def plain_loop(P, target, metric, steps):
    counts, path, sign = np.zeros(P.shape[1]), [], -1 if metric.greater_is_better else 1
    for step in range(1, steps + 1):
        losses = [sign * metric.score(target, (counts + move) @ P / step) for move in np.eye(len(counts))]
        counts = counts + np.eye(len(counts))[np.argmin(losses)]
        path.append((min(losses), counts / step))
    return min(path, key=lambda point: round(point[0], 10))[1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_greedy_matches_a_plain_loop(kind, name, seed, make):
    P, target = make(kind, seed, members=7, weighted=seed > 0)
    found = blends.Greedy(steps=10).fit(P, target.values, name, sample_weight=target.weight).weights["weight"]
    assert_allclose(found, plain_loop(P, target, metrics.get(name), 10))


@pytest.mark.parametrize(("kind", "name"), [("binary", "auc"), ("binary", "logloss"), ("multiclass", "logloss")])
def test_the_shortlist_loses_next_to_nothing(kind, name, make):
    P, target = make(kind, n=3000, members=40)
    fits = [blends.Greedy(shortlist=width).fit(P, target.values, name) for width in (None, 40)]
    short, full = (metrics.get(name).score(target, fitted.predict(P)) for fitted in fits)
    assert short == pytest.approx(full, abs=5e-4)


def test_auc_finds_a_well_ordered_member_that_is_badly_calibrated(make):
    P, target = make("binary", n=2000, members=40)
    P[:, 17] = 0.9 + 0.05 * target.values + 0.01 * P[:, 17]
    assert blends.Greedy().fit(P, target.values, "auc").used == [17]


@pytest.mark.parametrize("name", ["rmse", "mae"])
def test_negative_weights_cancel_a_shared_error(name):
    y, shared = np.random.default_rng(0).normal(size=(2, 200))
    P = np.column_stack([y + shared, y + 2 * shared])
    assert_allclose(blends.Greedy(negative=True).fit(P, y, name).weights["weight"], [2, -1])


def test_bags_spread_the_weight(make):
    P, target = make("regression", members=12)
    plain, bagged = (blends.Greedy(steps=3, bags=bags).fit(P, target.values) for bags in (1, 10))
    assert len(bagged.used) > len(plain.used) and bagged.weights["weight"].sum() == pytest.approx(1)


@pytest.mark.parametrize(("kind", "name"), [("binary", "f1"), ("multiclass", "accuracy"), ("multiclass", "map@2")])
def test_label_metrics_beat_the_average_member(kind, name, make):
    P, target = make(kind, n=1500, members=8)
    alone = np.mean([metrics.get(name).score(target, P[:, t]) for t in range(8)])
    assert blends.Greedy(steps=10).cross_validate(P, target.values, name, folds=3).score > alone


def test_threads_change_no_weight(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 3000)
    P = 1 / (1 + np.exp(0.5 - y[:, None] + rng.normal(size=(3000, 9))))
    alone = blends.Greedy().fit(P, y, "auc").weights
    monkeypatch.setattr(blends.greedy, "_THREADED", 0)

    assert blends.Greedy().fit(P, y, "auc").weights.equals(alone)
