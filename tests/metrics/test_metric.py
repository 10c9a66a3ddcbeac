import json
import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

from stacker import metrics
from stacker.core import Splits, StackerError, Target, Task


def classes(seed, size, n=300, weighted=False, shift=0.0):
    """Calibrated probabilities, and classes drawn from them."""
    rng = np.random.default_rng(seed)
    odds = np.exp(1.5 * rng.normal(size=(n, size)) - shift * np.arange(size))
    proba = odds / odds.sum(axis=1, keepdims=True)
    y = (proba.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1, keepdims=True)
    task = Task("binary" if size == 2 else "multiclass", tuple(range(size)))
    return Target(task, y * 1.0, rng.uniform(0, 3, n) if weighted else None), proba[:, 1:] if size == 2 else proba


def folds(n):
    pairs = tuple((np.flatnonzero(np.arange(n) % 4 != k), np.arange(k, n, 4)) for k in range(4))
    return Splits(n, pairs, pairs)


LABELS = {
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "macro_f1": partial(sk.f1_score, average="macro"),
    "mcc": sk.matthews_corrcoef,
    "qwk": partial(sk.cohen_kappa_score, weights="quadratic"),
}
NUMBERS = {
    "rmse": sk.root_mean_squared_error,
    "rmsle": sk.root_mean_squared_log_error,
    "mae": sk.mean_absolute_error,
    "mape": sk.mean_absolute_percentage_error,
    "r2": sk.r2_score,
    "smape": lambda y, p, sample_weight: np.average((2 * abs(y - p) / (y + p)).mean(1), weights=sample_weight),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("size", [2, 4])
def test_class_metrics_match_scikit_learn(size, weighted):
    target, p = classes(0, size, weighted=weighted)
    y, w, said = target.codes, target.weight, p.argmax(1) if size > 2 else p[:, 0] > 0.5
    expected = {name: fn(y, said, sample_weight=w) for name, fn in LABELS.items()}
    expected["auc"] = sk.roc_auc_score(y, p.squeeze(), sample_weight=w, multi_class="ovr")
    expected["gini"] = 2 * expected["auc"] - 1
    expected["logloss"] = sk.log_loss(y, p, sample_weight=w)
    expected["average_precision"] = sk.average_precision_score(y, p.squeeze(), sample_weight=w)
    expected["brier"] = sum(map(partial(sk.brier_score_loss, sample_weight=w), target.matrix.T, p.T))
    if size == 2:
        expected["f1"] = sk.f1_score(y, said, sample_weight=w)
    assert {name: metrics.get(name).score(target, p) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(6))
def test_ranking_metrics_handle_ties_and_negative_scores(seed, dtype):
    target, p = classes(seed, 2, weighted=seed == 5)
    p = (p.round(1 + seed % 2) - (seed == 4)).astype(dtype)
    for name, fn in (("auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score)):
        assert metrics.get(name).score(target, p) == pytest.approx(fn(target.codes, p, sample_weight=target.weight))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("names", [("a",), ("a", "b", "c")])
def test_regression_metrics_match_scikit_learn(names, weighted):
    rng = np.random.default_rng(0)
    y, p = rng.uniform(1, 9, (2, 80, len(names)))
    target = Target(Task("regression", names=names), y, rng.random(80) if weighted else None)
    for name, fn in NUMBERS.items():
        assert metrics.get(name).score(target, p) == pytest.approx(fn(y, p, sample_weight=target.weight)), name


def test_multilabel_is_the_mean_over_columns():
    rng = np.random.default_rng(0)
    p = rng.random((200, 3))
    y = rng.random((200, 3)) < p
    target = Target(Task("multilabel", (0, 1), ("a", "b", "c")), y * 1.0)
    assert metrics.get("auc").score(target, p) == pytest.approx(sk.roc_auc_score(y, p))
    for name in ("f1", "macro_f1"):
        assert metrics.get(name).score(target, p) == pytest.approx(sk.f1_score(y, p > 0.5, average="macro"))


def test_map_at_k_rewards_the_rank_of_the_true_class():
    target = Target(Task("multiclass", tuple("abcd")), np.array([[0.0], [1], [2], [3]]))
    p, metric = np.tile([0.4, 0.3, 0.2, 0.1], (4, 1)), metrics.get("MAP@3")
    assert metric.score(target, p) == pytest.approx((1 + 1 / 2 + 1 / 3) / 4)
    assert metric.decide(target.task, p, None).tolist() == [[0, 1, 2]] * 4


@pytest.mark.parametrize("size", [2, 4])
def test_accuracy_keeps_the_plain_rule_for_calibrated_predictions(size):
    rules = [metrics.get("accuracy").fit_decision(*classes(seed, size, n=800)) for seed in range(20)]
    assert sum(rule in ({"thresholds": [0.5]}, {"offsets": [0.0] * 4}) for rule in rules) >= 18


@pytest.mark.parametrize("size", [2, 4])
def test_accuracy_corrects_a_clear_bias(size):
    target, p = classes(0, size, n=4000)
    biased = target.task.inverse_link(target.task.link(p) + np.eye(p.shape[1])[0] * 2)
    metric = metrics.get("accuracy")
    assert metrics.cross_score(metric, target, biased, folds(4000)).score > metric.score(target, p) - 0.015


@pytest.mark.parametrize(
    ("name", "size"), [("f1", 2), ("mcc", 2), ("balanced_accuracy", 4), ("macro_f1", 4), ("qwk", 4)]
)
def test_a_fitted_rule_helps_on_new_rows(name, size):
    metric, shift = metrics.get(name), 4.5 if size == 2 else 1.3
    rule = json.loads(json.dumps(metric.fit_decision(*classes(0, size, n=4000, shift=shift))))
    new = classes(1, size, n=20000, shift=shift)
    assert metric.score(*new, rule) > metric.score(*new) + 0.005


def test_cut_points_turn_a_regression_into_its_levels():
    rng = np.random.default_rng(0)
    p = rng.normal(6, 0.6, (3000, 1))
    target, metric = (
        Target(Task("regression"), np.clip(p + rng.normal(0, 0.7, p.shape), 3, 9).round()),
        metrics.get("qwk"),
    )
    scores = metrics.cross_score(metric, target, p, folds(3000))
    said = metric.decide(target.task, p, scores.decision)
    assert set(said.ravel()) <= set(target.values.ravel())
    assert scores.score > metric.score(target, p) + 0.02
    assert metric.score(target, p, scores.decision) == pytest.approx(LABELS["qwk"](target.values, said))


def test_a_fold_is_decided_without_its_own_targets():
    (target, p), metric, splits = classes(0, 2, n=600, shift=3), metrics.get("f1"), folds(600)
    expected = [
        metric.score(target.take(valid), p[valid], metric.fit_decision(target.take(fit), p[fit]))
        for fit, valid in splits.blend_pairs
    ]
    assert metrics.cross_score(metric, target, p, splits).fold_scores == expected


def test_uncovered_rows_are_left_out_and_undefined_folds_are_none():
    target = Target(Task("binary", (0, 1)), np.array([[1.0], [0], [0], [0], [1]]))
    pairs = ((np.arange(0), np.array([1, 2])), (np.array([1, 2]), np.array([3, 4])))
    oof, splits = np.array([[np.nan], [0.1], [0.9], [0.3], [0.8]]), Splits(5, pairs, pairs, ordered=True)
    assert metrics.cross_score(metrics.get("auc"), target, oof, splits) == (pytest.approx(2 / 3), [None, 1.0], None)
    assert metrics.cross_score(metrics.get("accuracy"), target, oof, splits).score == 0.75


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("auc", [1, 2], "serves"),
        ("rmsle", [-1, 2], "0 or more"),
        ("mape", [0, 2], "smape"),
        ("qwk", range(200), "ordinal"),
    ],
)
def test_a_target_that_cannot_be_served_is_refused(name, values, words):
    with pytest.raises(StackerError, match=words):
        metrics.get(name).check(Target(Task("regression"), np.array(values, float)[:, None]))


def test_names_are_checked_and_metrics_pickle():
    with pytest.raises(StackerError, match="Did you mean 'rmse'"):
        metrics.get("rmsee")
    with pytest.raises(StackerError, match="map@3"):
        metrics.get("map@k")
    for name in (*metrics.NAMES[:-1], "map@5"):
        assert pickle.loads(pickle.dumps(metrics.get(name))) == metrics.get(name)


@pytest.mark.parametrize(
    ("function", "greater", "form"),
    [
        (sk.roc_auc_score, True, "probabilities"),
        (sk.log_loss, False, "probabilities"),
        (sk.mean_absolute_error, False, "probabilities"),
        (sk.f1_score, True, "labels"),
        (lambda y, p: np.mean(y != p), False, "labels"),
    ],
)
def test_a_function_shows_its_direction_and_form(function, greater, form, capsys):
    metric, (target, p) = metrics.get(function), classes(0, 2)
    metric.check(target)
    assert (metric.greater_is_better, metric.form, metric.function) == (greater, form, function)
    assert ("higher" if greater else "lower") in capsys.readouterr().err
    assert metric.score(target, p) == function(target.codes, p[:, 0] > 0.5 if form == "labels" else p[:, 0])


def test_a_direction_that_is_unclear_or_wrong_is_refused():
    with pytest.raises(StackerError, match="greater_is_better"):
        metrics.get(lambda y, p: 1.0)
    with pytest.raises(StackerError, match="greater_is_better"):
        metrics.custom(sk.log_loss, greater_is_better=True).check(classes(0, 2)[0])


def test_a_function_gets_the_weights():
    target, p = classes(0, 3, weighted=True)
    assert metrics.get(sk.log_loss).score(target, p) == pytest.approx(metrics.get("logloss").score(target, p))
