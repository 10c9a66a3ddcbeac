"""What every adapter promises."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC, LinearSVR

from stacker import Folds, models
from stacker.inference.nodes import unpack
from tests.samples import KINDS, cross_fit, frames, problem, problem_of, with_other_targets


def pipeline(last):
    columns = make_column_transformer((SimpleImputer(), ["a", "b"]), (OneHotEncoder(handle_unknown="ignore"), ["city"]))
    return make_pipeline(columns, last)


# Parameters are fixed, the stopping round among them. Pairs are (for classes, for numbers).
ZOO = {
    "lightgbm": models.LightGBM(n_estimators=30, learning_rate=0.2, min_child_samples=5),
    "xgboost": models.XGBoost(n_estimators=20, learning_rate=0.2, max_depth=3),
    "catboost": models.CatBoost(n_estimators=30, learning_rate=0.2, depth=3),
    "random_forest": models.RandomForest(n_estimators=10),
    "extra_trees": models.ExtraTrees(n_estimators=10),
    "linear": models.Linear(alpha=1.0),
    "knn": models.KNN(n_neighbors=10),
    "kernel": models.Kernel(steps=5, cell=150),
    "network": models.Network(width=16, depth=1, epochs=6, learning_rate=0.02, early_stopping=False),
    "no_weights": (KNeighborsClassifier(15), KNeighborsRegressor(10)),
    "no_probabilities": (LinearSVC(), LinearSVR(max_iter=10_000)),
    "pipeline": (pipeline(LogisticRegression()), pipeline(Ridge())),
}
NEEDS = {"catboost": "catboost", "network": "torch"}


@pytest.fixture(params=ZOO)
def pick(request):
    if request.param in NEEDS and not find_spec(NEEDS[request.param]):
        pytest.skip("its extra is not installed")
    entry = ZOO[request.param]
    return lambda problem: entry[problem.target.task.is_regression] if isinstance(entry, tuple) else entry


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_and_a_fold_never_sees_its_own_targets(pick, kind):
    clean = problem(kind)
    held = clean.splits.pairs[1][1]

    before = cross_fit(clean, pick(clean))
    after = cross_fit(with_other_targets(clean, held), pick(clean))

    assert clean.target.loss(before.oof) < 0.85 * clean.target.loss(np.tile(clean.target.mean, (300, 1)))
    assert_array_equal(before.oof[held], after.oof[held])
    assert not np.array_equal(before.oof, after.oof)


@pytest.mark.parametrize("kind", ["multiclass", "regression"])
def test_the_stored_model_predicts_one_row_as_it_did_in_the_batch(pick, kind):
    task = problem(kind)
    outcome = cross_fit(task, pick(task), refit=0.5)

    last = unpack(outcome.predictor).predict(task.test.take(np.array([99])))

    assert_allclose(last, outcome.test[99:], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("labels", [("a", "b", "rare"), (-1, -1, 1)])
def test_a_class_with_one_row_keeps_its_column(pick, labels):
    train, test, _ = frames()
    train["y"] = np.where(train["a"] > 0, *labels[:2]).tolist()
    train.loc[7, "y"] = labels[2]
    task = problem_of(train.rename(columns={"tenure": "[t:e,n<]"}), test[:1].rename(columns={"tenure": "[t:e,n<]"}))

    outcome = cross_fit(task, pick(task))

    assert outcome.test.shape == (1, task.target.task.n_outputs)
    assert np.median(outcome.oof[:, -1]) < 0.25
    if task.target.task.kind == "multiclass":
        assert_allclose(outcome.oof.sum(axis=1), 1, atol=1e-5)


def test_rows_without_weight_do_not_teach(pick):
    clean = problem("regression", n=400)
    spoilt = np.arange(400) % 2 == 0
    target = replace(clean.target, values=clean.target.values + 6 * spoilt[:, None], weight=1.0 - spoilt)

    outcome = cross_fit(replace(clean, target=target), pick(clean))

    assert abs((outcome.oof - clean.target.values).mean()) < 1


def test_time_folds_leave_the_first_rows_unpredicted(pick):
    task = problem(folds=Folds(3, time="id"))

    oof = cross_fit(task, pick(task), refit=1).oof[:, 0]

    assert_array_equal(np.isnan(oof), np.arange(300) < 75)
