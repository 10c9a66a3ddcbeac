"""The contract that every blend keeps."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from stacker import blends, metrics, models
from stacker.core import Column, Splits, StackerError, Table

KINDS = ["binary", "multiclass", "multilabel", "regression", "multitarget"]
ANY_TASK = [
    blends.Best(),
    blends.Mean(),
    blends.Algebraic("median"),
    blends.MinVariance(),
    blends.Linear(),
    blends.Linear("simplex"),
    blends.Greedy(steps=6),
    blends.Greedy(steps=4, bags=2, negative=True),
    blends.PerClass(),
    blends.FWLS(),
    blends.FWLS(meta=["x0"]),
    blends.Gated(meta=["x0"]),
    blends.AnyBlend(models.Linear(), passthrough=["x0"]),
]
CLASSES_ONLY = [
    blends.Mean(space="logit"),
    blends.Mean(space="rank"),
    blends.Algebraic("product"),
    blends.Vote(weights="accuracy"),
    blends.Vote("majority", fallback="prior"),
    blends.BKS(),
    blends.DecisionTemplate(),
]
CASES = [(blend, kind) for kind in KINDS for blend in ANY_TASK + CLASSES_ONLY * (kind in KINDS[:3])]
every_case = pytest.mark.parametrize(("blend", "kind"), CASES, ids=lambda case: getattr(case, "family", case))
every_single_target = pytest.mark.parametrize(
    ("blend", "kind"),
    [case for case in CASES if case[1] in ("binary", "multiclass", "regression")],
    ids=lambda case: getattr(case, "family", case),
)


def k_fold(n, k=3):
    pairs = tuple((np.flatnonzero(np.arange(n) % k != i), np.arange(i, n, k)) for i in range(k))
    return Splits(n, pairs, pairs)


def table_of(n):
    values = np.random.default_rng(1).normal(size=(n, 2))
    values[:, 1], values[::17] = np.arange(n) ** 2 % 7, np.nan
    return Table(values, (Column("x0"), Column("city", "category", 7)))


def run(blend, P, target, splits, table=None, metric=None):
    table = table or table_of(len(P))
    metric = metrics.get(metric or ("rmse" if target.task.is_regression else "logloss"))
    meta = table.select(["x0"]) if getattr(blend, "meta", None) else None
    names = [f"m{t}" for t in range(P.shape[1])]
    return blends.cross_fit(blend, list(P.swapaxes(0, 1)), target, metric, splits, names=names, meta=meta, table=table)


@every_case
def test_a_fold_never_sees_its_own_targets_and_a_row_never_its_batch(blend, kind, make):
    (P, target), splits, table = make(kind, n=150, weighted=True), k_fold(150), table_of(150)
    valid, values = splits.blend_pairs[0][1], target.values.copy()
    values[valid] = values[valid[::-1]]
    oof, fitted = run(blend, P, target, splits)
    assert_array_equal(oof[valid], run(blend, P, replace(target, values=values), splits).oof[valid])

    fitted = pickle.loads(pickle.dumps(fitted))
    members = [P[:, t] if t in fitted.used else None for t in range(4)]
    one = [None if member is None else member[7:8] for member in members]
    row = table.take(np.array([7]))
    assert_allclose(fitted.apply(one, row, row), fitted.apply(members, table, table)[7:8], atol=1e-6)
    assert fitted.apply([P[:0, t] for t in range(4)]).shape == (0, P.shape[2])
    assert fitted.weights is None or list(fitted.weights.index) == ["m0", "m1", "m2", "m3"]
    json.dumps(fitted.details)


@every_single_target
def test_time_folds_know_nothing_of_later_rows(blend, kind, make):
    (P, target), table = make(kind, n=200), table_of(200)
    pairs = tuple((np.arange(50, start - 5), np.arange(start, start + 50)) for start in (50, 100, 150))
    splits, (other_P, other) = Splits(200, pairs, pairs, ordered=True), make(kind, seed=1, n=200)
    P[:50] = other_P[:50] = np.nan
    other_P[:150], other.values[:95] = P[:150], target.values[:95]
    later = replace(table, values=np.where(np.arange(200)[:, None] < 150, table.values, 6))
    oof = run(blend, P, target, splits, table).oof
    assert_array_equal(oof[:150], run(blend, other_P, other, splits, later).oof[:150])
    assert_allclose(oof[50:100], P[50:100].mean(axis=1))
    assert np.isnan(oof[:50]).all() and np.isfinite(oof[50:]).all()


@every_single_target
def test_identical_constant_and_certain_members_and_a_rare_class_work(blend, kind, make):
    P, target = make(kind, n=120)
    hard = np.eye(3)[P[:, 1].argmax(axis=1)] if kind == "multiclass" else P[:, 1].round()
    extra = [P[:, 0], (P[:, 0] + P[:, 1]) / 2, np.broadcast_to(target.mean, hard.shape), hard]
    if kind == "multiclass":
        target.values[1:] = np.minimum(target.values[1:], 1)
    P = np.concatenate([P, np.stack(extra, axis=1)], axis=1).astype(np.float32)
    oof = run(blend, P, replace(target), k_fold(120)).oof
    assert np.isfinite(oof).all()
    if kind == "regression":
        assert target.loss(oof) < target.values.var()
    else:
        assert oof.min() >= 0 and oof.max() <= 1 + 1e-6
        assert kind == "binary" or np.allclose(oof.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_identical_members_give_that_member_back(kind, make):
    P, target = make(kind, members=1)
    for blend in ANY_TASK[:-1]:
        assert_allclose(run(blend, P.repeat(3, axis=1), target, k_fold(300)).oof, P[:, 0], rtol=1e-6)


@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_rows_without_weight_teach_nothing(kind, make):
    P, target = make(kind)
    weight = (np.arange(300) % 5 > 0) * 1.0
    spoilt = np.where(weight[:, None], target.values, target.values[::-1])
    for blend in ANY_TASK[:-1] + CLASSES_ONLY * (kind == "binary"):
        both = [
            run(blend, P, replace(target, values=y, weight=weight), k_fold(300)).oof for y in (target.values, spoilt)
        ]
        assert_allclose(*both, atol=1e-6, err_msg=str(blend))


def test_rmsle_blends_logarithms_and_answers_in_the_target_units(make):
    P, target = make("regression")
    logs = run(blends.Linear(), P, target, k_fold(300))
    grown = run(
        blends.Linear(), np.expm1(P), replace(target, values=np.expm1(target.values)), k_fold(300), None, "rmsle"
    )
    assert_allclose(np.log1p(grown.oof), logs.oof, rtol=1e-5)
    assert_allclose(np.log1p(grown.fitted.predict(np.expm1(P))), logs.fitted.predict(P), rtol=1e-5)


@pytest.mark.parametrize("blend", CLASSES_ONLY)
def test_a_blend_of_classes_refuses_regression(blend, make):
    with pytest.raises(StackerError, match="combines classes"):
        run(blend, *make("regression"), k_fold(300))


@pytest.mark.parametrize("kind", KINDS)
def test_arrays_give_what_the_loop_gives_in_any_memory_order(kind, make):
    P, target = make(kind, weighted=True)
    expected = run(blends.Linear(), P, target, k_fold(300)).oof.squeeze()
    for stack in (P, np.asfortranarray(P.squeeze())):
        found = blends.Linear().cross_validate(
            stack, target.values, sample_weight=target.weight, folds=np.arange(300) % 3
        )
        assert_allclose(found.oof, expected, atol=1e-5)
        assert found.fitted.predict(stack[:5]).shape == expected[:5].shape


def test_arrays_take_text_labels_named_members_and_two_column_probabilities(make):
    P, target = make("binary")
    frame, labels = pd.DataFrame(P[..., 0], columns=list("abcd")), np.array(["no", "yes"])[target.codes]
    fitted = blends.Linear().fit(frame, labels, metric="auc")
    assert list(fitted.weights.index) == list("abcd")
    assert_allclose(fitted.predict(frame[list("dcba")]), fitted.predict(P))
    both = np.concatenate([1 - P, P], axis=2)
    assert_allclose(blends.Linear().fit(both, labels).predict(both)[:, 1], fitted.predict(P), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda P, y: blends.Linear().fit(P, y[1:]), "shape"),
        (lambda P, y: blends.Linear().fit(P * np.nan, y), "missing"),
        (lambda P, y: blends.Linear().fit(P * 9, y, metric="auc"), "probabilities"),
        (lambda P, y: blends.Linear().fit(P, y * 0, metric="auc"), "1 classes"),
        (lambda P, y: blends.Linear().fit(P, y, sample_weight=-y), "negative"),
        (lambda P, y: blends.Linear().fit(P, y).predict(P[:, :2]), "fitted on"),
        (lambda P, y: blends.Linear().cross_validate(P, y, folds=1), "2 or more"),
        (lambda P, y: blends.FWLS().fit(P, y, meta=P[:, 0]).predict(P), "meta="),
        (lambda P, y: blends.FWLS(meta=["age"]).fit(P, y), "meta="),
        (lambda P, y: blends.Mean(weights=[1, 2]).fit(P, y), "4 members"),
        (lambda P, y: blends.Calibrate().fit(P, y), "one member"),
        (lambda P, y: blends.Linear("simplx"), "Did you mean 'simplex'"),
        (lambda P, y: blends.Greedy(steps=0), "whole number of 1 or more"),
    ],
)
def test_bad_input_is_refused_by_name(call, words, make):
    P, target = make("binary")
    with pytest.raises(StackerError, match=words):
        call(P, target.values)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_any_blend_matches_its_estimator_on_the_members(kind, make):
    P, target = make(kind)
    tree = (DecisionTreeRegressor if kind == "regression" else DecisionTreeClassifier)(max_depth=2, random_state=0)
    found = blends.AnyBlend(tree).fit(P, target.values).predict(P)
    tree.fit(flat := P.reshape(300, -1), target.values[:, 0])
    expected = tree.predict(flat) if kind == "regression" else tree.predict_proba(flat)[:, -P.shape[2] :].squeeze()
    assert_allclose(found, expected, atol=1e-5)


def test_meta_features_are_matched_by_name_or_else_by_position(make):
    P, target = make("regression")
    meta = pd.DataFrame({"age": P[:, 0, 0] ** 2, "size": np.arange(300.0)})
    for blend in (blends.FWLS(), blends.AnyBlend(models.Linear(), passthrough=True)):
        fitted = blend.fit(P, target.values, meta=meta)
        assert_allclose(fitted.predict(P, meta[["size", "age"]]), fitted.predict(P, meta.to_numpy()))


@pytest.mark.parametrize("name", ["logloss", "auc", "f1", "rmse", "mae"])
@pytest.mark.parametrize("n", [2, 5])
def test_a_handful_of_rows_is_enough(n, name, make):
    P, y = make("binary", n=n)[0], np.arange(n) % 2
    for blend in ANY_TASK[:-1] + CLASSES_ONLY * (name in ("logloss", "auc", "f1")):
        assert np.isfinite(blend.cross_validate(P, y, name, meta=np.arange(n)).oof).all()
