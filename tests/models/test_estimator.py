"""Users' own estimators and functions."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingRegressor, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.tree import ExtraTreeClassifier

from stacker import Folds, StackerError, features, models
from stacker.core import Target
from stacker.features.cloning import seeded_clone
from tests.samples import cross_fit, data, frames, node_of, problem_of, with_other_targets
from tests.zoo import pipeline

BOOSTERS = ["lightgbm", "xgboost", "catboost"]


def booster(library, **params):
    if library == "catboost":
        return pytest.importorskip("catboost").CatBoostClassifier(depth=3, **params)
    if library == "xgboost":
        return xgboost.XGBClassifier(max_depth=3, **params)
    return lightgbm.LGBMClassifier(verbose=-1, min_child_samples=5, **params)


def with_rare_class():
    train, test, _ = frames("multiclass")
    train.loc[7, "y"] = "lower"
    return problem_of(train, test)


class Bare:
    """A classifier with neither `classes_` nor `get_params`."""

    def __init__(self, inner=LogisticRegression, seed=None):
        self.kind, self.seed = inner, seed

    def fit(self, X, y):
        self.model = self.kind(random_state=self.seed).fit(X, y)

    def predict(self, X):
        return self.model.predict(X)

    def predict_proba(self, X):
        return self.model.predict_proba(X)


@pytest.mark.parametrize("make", [data, with_rare_class])
def test_a_classifier_without_classes_gives_its_probabilities(make):
    assert_allclose(cross_fit(make(), Bare()).oof, cross_fit(make(), LogisticRegression()).oof)


def forwarding(frame, y):
    fitted = LogisticRegression().fit(frame[["a"]], y)
    return lambda new: fitted.predict_proba(new[["a"]])


@pytest.mark.parametrize("name", [*BOOSTERS, "function"])
def test_a_fold_may_lack_a_class(name):
    task = with_rare_class()
    valid = next(valid for _, valid in task.splits.pairs if 7 in valid)

    oof = cross_fit(task, models.Function(forwarding) if name == "function" else booster(name, n_estimators=10)).oof

    assert not oof[valid, 1].any()
    assert (oof[valid].argmax(axis=1) == task.target.codes[valid]).mean() > 0.55


@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes")])
def test_class_weights_go_by_label(labels):
    train, test, _ = frames()
    first = train["y"] == "no"

    named, coded = (
        cross_fit(problem_of(train.assign(y=np.where(first, a, b)), test), LogisticRegression(class_weight={a: 9})).oof
        for a, b in (labels, (0, 1))
    )

    assert_allclose(named, coded)
    assert named.mean() < 0.4
    with pytest.raises(StackerError, match="class_weight names 'maybe'"):
        cross_fit(data(), LogisticRegression(class_weight={"maybe": 2}))


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("wrap", [lambda model: model, pipeline], ids=["bare", "pipeline"])
def test_early_stopping_stops_without_the_folds_own_targets(library, wrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = with_rare_class()
    model = wrap(booster(library, n_estimators=300, learning_rate=0.5, early_stopping_rounds=3))
    valid = task.splits.pairs[1][1]

    before, after = cross_fit(task, model), cross_fit(with_other_targets(task, valid), model)

    fitted = node_of(before)._unpacked[0].predictor.estimator
    assert (fitted[-1] if wrap is pipeline else fitted).get_params()["n_estimators"] < 100
    assert (before.oof.argmax(axis=1) == task.target.codes).mean() > 0.65
    assert_array_equal(before.oof[valid], after.oof[valid])
    assert not list(tmp_path.iterdir())


def test_weights_reach_an_inner_estimator_that_takes_none():
    task, light = data(metric="auc"), np.arange(300) % 2 == 0
    spoilt = Target(task.target.task, np.abs(task.target.values - light[:, None]), np.where(light, 0.01, 1))

    oof = cross_fit(replace(task, target=spoilt), CalibratedClassifierCV(KNeighborsClassifier(15), cv=2)).oof

    assert task.metric.score(task.target, oof) > 0.85


def test_a_function_as_objective_gives_probabilities():
    def logistic(y, margin):
        proba = 1 / (1 + np.exp(-margin))
        return proba - y, proba * (1 - proba)

    own, built_in = (
        cross_fit(data(), booster("lightgbm", n_estimators=5, objective=objective, boost_from_average=False)).oof
        for objective in (logistic, "binary")
    )

    assert_allclose(own, built_in, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: booster("catboost", n_estimators=3),
        lambda: pipeline(booster("catboost", n_estimators=3)),
        lambda: pipeline(booster("catboost", n_estimators=3, random_seed=4)),
        lambda: booster("lightgbm", n_estimators=3, colsample_bytree=0.5, seed=1),
        lambda: Bare(ExtraTreeClassifier),
        lambda: Bare(ExtraTreeClassifier, seed=3),
        lambda: ExtraTreeClassifier(random_state=np.int64(3)),
        lambda: ExtraTreeClassifier(random_state=np.random.RandomState(3)),
    ],
)
def test_seeds_vary_and_repeat(make):
    task = data(n=90)

    one, two, again = (cross_fit(task, models.Seeds(make(), n)).oof for n in (1, 2, 2))

    assert not np.allclose(one, two)
    assert_array_equal(two, again)


@pytest.mark.parametrize("library", BOOSTERS)
def test_threads_stay_within_those_granted(library):
    name = "thread_count" if library == "catboost" else "n_jobs"

    bag = seeded_clone(BaggingClassifier(pipeline(booster(library)), n_jobs=-1), 0, threads=3)

    assert (bag.n_jobs, bag.estimator[-1].get_params()[name]) == (1, 3)


def on_sparse(frame, y, sparse):
    fitted = LogisticRegression().fit(sparse, y)
    return lambda new, sparse: fitted.predict_proba(sparse)


@pytest.mark.parametrize("model", [make_pipeline(MaxAbsScaler(), LogisticRegression()), models.Function(on_sparse)])
def test_sparse_features_arrive(model):
    train, test, _ = frames()
    task = problem_of(train.assign(y=train["city"] == "Oslo"), test, metric="auc")

    assert cross_fit(task, model, [features.Tfidf("city"), features.Drop("city")]).record.score == 1


@pytest.mark.parametrize("model", [pipeline(LogisticRegression()), models.Function(forwarding)])
def test_sparse_features_that_cannot_arrive_are_refused(model):
    with pytest.raises(StackerError, match=r"sparse.*components=32"):
        cross_fit(data(), model, features.Tfidf("city"))


def test_parameters_that_name_columns_mean_the_users_columns():
    train, test, _ = frames("regression")
    order = ["city", "a", "b", "tenure"]
    task = problem_of(train[[*order, "y"]], test[order].assign(city="Oslo", b=0.0, tenure=1), Folds(2))

    by_position, by_name = (
        cross_fit(task, HistGradientBoostingRegressor(max_iter=5, monotonic_cst=rule)).test[:, 0]
        for rule in ([0, -1, 0, 0], {"a": -1})
    )

    assert_array_equal(by_position, by_name)
    assert (np.diff(by_name[np.argsort(test["a"].to_numpy())]) <= 0).all()


def test_catboost_takes_its_categories_by_name():
    model = booster("catboost", n_estimators=20, cat_features=["city", "tenure"], early_stopping_rounds=3)

    assert cross_fit(data(metric="auc"), model).record.score > 0.9


def test_what_cannot_be_honoured_is_refused():
    frozen = FrozenEstimator(LogisticRegression().fit([[0], [1]], [0, 1]))
    stopping = VotingClassifier([("xgb", booster("xgboost", early_stopping_rounds=3))])

    for model, message in [(frozen, "already fitted"), (pipeline(frozen), "already fitted"), (stopping, "stop early")]:
        with pytest.raises(StackerError, match=message):
            cross_fit(data(), model)
