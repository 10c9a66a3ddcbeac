"""The wrappers, through the product's loop in this process."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

from stacker import Folds, StackerError, features, models
from stacker.engine.spec import Spec
from tests.samples import KINDS, cross_fit, data, frames, node_of, problem_of, with_other_targets

TREES = models.LightGBM(n_estimators=12, learning_rate=0.3, min_child_samples=5, num_leaves=6)
LINEAR = models.Linear(alpha=1.0, knots=0)


def original(kind):
    """Other rows from the same source, and a copy of the training rows."""
    return pd.concat([frames(kind, seed=1)[0], frames(kind)[0]])


TECHNIQUES = {
    "seeds": lambda kind: models.Seeds(TREES, 2),
    "bagged": lambda kind: models.Bagged(TREES, 2),
    "extra": lambda kind: models.ExtraRows(TREES, original(kind), weight=0.5),
    "outliers": lambda kind: models.WithoutOutliers(TREES, lambda frame, y: frame["a"].abs() > 2),
    "pseudo": lambda kind: models.PseudoLabels(TREES, LINEAR, confidence=0.7),
    "margins": lambda kind: models.FromMargins(TREES, LINEAR),
    "nested": lambda kind: models.FromMargins(
        models.ExtraRows(models.PseudoLabels(models.Bagged(TREES, 1), confidence=0.7), original(kind)), LINEAR
    ),
}


def spy(seen):
    """A model that keeps the rows of each fit."""

    def fit(frame, y, weight=None):
        seen.append(frame.assign(y=y, weight=weight))
        return lambda new: np.full(len(new), y.mean())

    return models.Function(fit)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("technique", TECHNIQUES)
def test_it_learns_and_a_fold_never_sees_its_own_targets(technique, kind):
    clean, model, steps = data(kind), TECHNIQUES[technique](kind), [features.TargetEncode("city")]
    valid = clean.splits.pairs[1][1]

    before = cross_fit(clean, model, steps)
    after = cross_fit(with_other_targets(clean, valid), model, steps)

    assert clean.target.loss(before.oof) < 0.75 * clean.target.loss(np.tile(clean.target.mean, (300, 1)))
    assert_array_equal(before.oof[valid], after.oof[valid])
    assert not np.array_equal(before.oof, after.oof)


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_the_stored_model_predicts_one_row_as_it_did_in_the_batch(technique):
    task = data("multiclass")
    outcome = cross_fit(task, TECHNIQUES[technique]("multiclass"), features.Count("city"), refit=0.5)

    assert_allclose(node_of(outcome).predict(task.test.take(np.array([99]))), outcome.test[99:], atol=1e-6)


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_rows_without_weight_do_not_teach(technique):
    clean, spoilt = data("regression"), np.arange(300) % 2 == 0
    target = replace(clean.target, values=clean.target.values + 6 * spoilt[:, None], weight=1.0 - spoilt)

    oof = cross_fit(replace(clean, target=target), TECHNIQUES[technique]("regression")).oof

    assert abs((oof - clean.target.values).mean()) < 0.3


@pytest.mark.parametrize("by", ["time", "group"])
@pytest.mark.parametrize("technique", [*TECHNIQUES, "plain"])
def test_later_targets_and_those_of_a_held_out_group_change_nothing(technique, by):
    clean = data("regression", folds=Folds(3, **{by: "tenure"}))
    fit, valid = clean.splits.pairs[1]
    other = with_other_targets(clean, np.setdiff1d(np.arange(300), fit))

    def oof(task):
        # The extra rows are the training rows, targets and all, blurred so that they duplicate none.
        extra = frames("regression")[0].assign(y=task.target.y, a=lambda frame: frame["a"] + 0.01)
        model = {"plain": TREES, "extra": models.ExtraRows(TREES, extra)}.get(technique)
        return cross_fit(task, model or TECHNIQUES[technique]("regression"), features.TargetEncode("city")).oof

    assert_array_equal(oof(clean)[valid], oof(other)[valid])


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_a_wrapper_is_tuned_like_its_model_and_keyed_by_content(technique):
    task, make = data(), TECHNIQUES[technique]
    model, deeper = make("binary"), make("binary").with_params(max_depth=9)

    keys = [Spec.of(each).key(task, "cpu") for each in (model, make("binary"), deeper, TREES)]

    assert (model.family, model.given) == ("LightGBM", TREES.given)
    assert (type(deeper), deeper.params) == (type(model), model.params | {"max_depth": 9})
    assert keys[0] == keys[1] and len(set(keys)) == 3


@pytest.mark.parametrize("technique", ["seeds", "bagged", "pseudo", "margins"])
def test_a_column_that_a_wrapped_model_does_not_use_is_not_in_its_key(technique):
    train, test, _ = frames()
    spec = Spec.of(TECHNIQUES[technique]("binary"), features.Select(["a", "b"]))

    assert spec.key(problem_of(train, test), "cpu") == spec.key(
        problem_of(train.assign(c=train["a"]), test.assign(c=1)), "cpu"
    )


def test_seeds_are_the_mean_of_single_seeds_even_if_the_model_names_one():
    task = data("regression")
    singles = [cross_fit(task, TREES.with_params(seed=seed)).oof for seed in (7, 8, 9)]

    averaged = cross_fit(task, models.Seeds(TREES.with_params(seed=7), 3)).oof

    assert not np.allclose(singles[0], singles[1])
    assert_allclose(averaged, np.mean(singles, axis=0), rtol=1e-6)


@pytest.mark.parametrize("as_file", [False, True])
def test_extra_rows_equal_to_train_give_chance_on_noise(as_file, tmp_path):
    train, test, _ = frames(n=600)
    train["y"] = np.random.default_rng(5).choice(["no", "yes"], 600)
    extra = train.assign(id=train["id"] + 10_000).sample(frac=1, random_state=0)
    extra.to_csv(tmp_path / "original.csv", index=False)
    model = models.ExtraRows(KNeighborsClassifier(1), tmp_path / "original.csv" if as_file else extra)

    record = cross_fit(problem_of(train, test, metric="auc"), model).record

    assert record.score == pytest.approx(0.5, abs=0.06)
    assert record.params["extra_rows_dropped"] == 200


def test_extra_rows_reach_the_feature_steps_with_their_weight_in_the_metrics_space():
    task, seen = data("regression", metric="rmsle"), []
    extra = frames("regression", n=60, seed=1)[0].assign(city="Oslo")

    cross_fit(task, models.ExtraRows(spy(seen), extra, weight=0.25), features.Count("city"))

    assert seen[0]["weight"].tolist() == [1.0] * 200 + [0.25] * 60
    assert_allclose(seen[0]["y"][200:], np.log1p(extra["y"]))
    assert_allclose(np.exp(seen[0]["count(city)"].iloc[-1]), (seen[0]["city"] == "Oslo").sum(), rtol=1e-5)


def test_on_names_the_columns_that_make_a_duplicate():
    task, extra = data(), frames()[0].assign(tenure=99)

    records = [cross_fit(task, models.ExtraRows(LINEAR, extra, on=on)).record for on in (None, ["a", "city"])]

    assert [record.params["extra_rows_dropped"] for record in records] == [0, 100]


@pytest.mark.parametrize("by", ["time", "group"])
def test_extra_rows_of_unknown_groups_or_times_need_a_promise(by):
    task = data(folds=Folds(3, **{by: np.arange(300) // 10}))
    extra = frames(seed=1)[0]

    with pytest.raises(StackerError, match=f"go by {by}.*unrelated=True"):
        cross_fit(task, models.ExtraRows(LINEAR, extra))
    assert cross_fit(task, models.ExtraRows(LINEAR, extra, unrelated=True)).record.params["extra_rows_dropped"] == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.drop(columns="y"), "no target column 'y'"),
        (lambda frame: frame.drop(columns="a"), "feature columns 'a'"),
        (lambda frame: frame.replace({"yes": "maybe"}), "not one of train's classes.*'maybe'"),
    ],
)
def test_extra_rows_that_do_not_fit_are_refused(spoil, message):
    with pytest.raises(StackerError, match=message):
        cross_fit(data(), models.ExtraRows(LINEAR, spoil(frames(seed=1)[0])))


def test_outliers_reach_neither_steps_nor_model_but_are_scored():
    train, test, _ = frames("regression")
    train.loc[::30, "y"] = 1000
    task, seen = problem_of(train, test), []

    outcome = cross_fit(task, models.WithoutOutliers(spy(seen)), features.TargetEncode("city"))

    assert sum(map(len, seen)) == 2 * 290
    assert max(rows["mean(city)"].abs().max() for rows in seen) < 3
    assert outcome.record.score > 150


def test_a_target_that_is_mostly_zero_has_no_outliers():
    train, test, _ = frames("regression")
    train["y"], seen = np.where(train["a"] > 1.2, train["y"], 0), []

    cross_fit(problem_of(train, test), models.WithoutOutliers(spy(seen)))

    assert list(map(len, seen)) == [200] * 3


def test_each_fold_gets_the_confident_labels_of_its_own_teacher():
    task, seen = data(), []
    teachers = node_of(cross_fit(task, LINEAR))

    cross_fit(task, models.PseudoLabels(spy(seen), LINEAR, confidence=0.8))

    for fold, rows in enumerate(seen):
        proba = teachers.of_fold(fold).predict(task.test)[:, 0]
        sure = np.abs(proba - 0.5) >= 0.3
        assert 0 < sure.sum() < 100
        assert_array_equal(rows["y"][200:], proba[sure] > 0.5)
        assert_array_equal(rows["a"][200:], task.test.frame["a"][sure])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("booster", ["LightGBM", "XGBoost", "CatBoost"])
def test_a_booster_that_hardly_moves_gives_its_teacher_back(booster, kind):
    pytest.importorskip(booster.lower())
    task, still = data(kind), getattr(models, booster)(n_estimators=1, learning_rate=1e-6)

    teacher, student = cross_fit(task, LINEAR), cross_fit(task, models.FromMargins(still, LINEAR))

    assert_allclose(student.oof, teacher.oof, atol=1e-4)
    assert_allclose(student.test, teacher.test, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: models.FromMargins(models.Bagged(DecisionTreeRegressor()), LINEAR), "cannot start from margins"),
        (lambda: models.PseudoLabels(TREES, "lgb"), r"Pass comp\['lgb'\]"),
        (lambda: models.PseudoLabels(TREES, confidence=90), "at most 1"),
        (lambda: models.WithoutOutliers(TREES), "Classes have no outlying values"),
        (lambda: models.WithoutOutliers(TREES, lambda frame, y: np.flatnonzero(y)), "True or False for each row"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(StackerError, match=message):
        cross_fit(data(), make())
