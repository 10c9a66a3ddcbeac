import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import stacker
from stacker import Competition, StackerClassifier, StackerError, StackerRegressor, blends, models
from tests import samples
from tests.clock import SimulatedWorkers, clock  # noqa: F401

X, Y = make_regression(120, 4, noise=5, random_state=0)


def classifier(**params):
    members = [("linear", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=3))]
    return StackerClassifier(members, cv=3, n_jobs=1).set_params(**params)


def regressor(**params):
    return StackerRegressor([("ridge", Ridge()), ("knn", KNeighborsRegressor())], cv=3, n_jobs=1).set_params(**params)


def competition(kind):
    train, test, answers = samples.frames(kind)
    return train[test.columns], train[answers.columns].squeeze(), test, answers.squeeze()


@pytest.fixture
def fits(monkeypatch):
    """Grows by one with every fit of a Ridge."""
    done, fit = [], Ridge.fit
    monkeypatch.setattr(Ridge, "fit", lambda self, X, y: done.append(len(X)) or fit(self, X, y))
    return done


@pytest.mark.parametrize("kind", samples.KINDS)
def test_frames_with_text_gaps_and_new_levels_are_learnt_for_every_task(kind):
    train, y, test, answers = competition(kind)
    model = (regressor() if kind in ("regression", "multitarget") else classifier()).fit(train, y)
    assert model.predict(test).shape == answers.shape
    assert model.score(test, answers) > 0.72
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(test), model.predict(test))


def test_the_mean_blend_is_the_mean_of_every_members_fold_models():
    members, cv = [make_pipeline(Ridge()), make_pipeline(KNeighborsRegressor())], KFold(3)
    model = StackerRegressor(members, blend=blends.Mean(), cv=cv, n_jobs=1).fit(X, Y)
    each = np.array([[clone(m).fit(X[fit], Y[fit]).predict(X) for m in members] for fit, _ in cv.split(X)])
    oof = np.concatenate([each[k].mean(axis=0)[valid] for k, (_, valid) in enumerate(cv.split(X))])
    assert_allclose(model.predict(X), each.mean(axis=(0, 1)), atol=1e-6)
    assert_allclose(model.oof_, oof, atol=1e-4)
    assert model.cv_score_ == pytest.approx(np.sqrt(np.mean((oof - Y) ** 2)))
    assert list(model.weights_.index) == ["ridge", "kneighborsregressor"]


def test_they_work_inside_pipelines_and_searches():
    features, classes = make_classification(150, 5, class_sep=2, random_state=0)
    pipeline = make_pipeline(StandardScaler(), classifier())
    assert cross_val_score(pipeline, features, classes, cv=2, scoring="roc_auc").min() > 0.9
    search = GridSearchCV(regressor(knn="drop", blend=blends.Mean()), {"ridge__alpha": [1e4, 0.1]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"ridge__alpha": 0.1}


def test_a_pipeline_member_gets_the_users_own_columns():
    train, y, test, answers = competition("binary")
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["city"]), ("passthrough", ["a"]))
    members = [make_pipeline(columns, LogisticRegression()), models.LightGBM(n_estimators=20)]
    model = classifier(estimators=members, blend=blends.FWLS(meta=["tenure"])).fit(train, y)
    assert model.score(test, answers) > 0.75
    assert list(model.weights_.columns) == ["constant", "tenure"]


def test_setting_a_members_parameter_leaves_the_users_model_alone():
    ridge, trees = Ridge(), models.LightGBM()
    model = StackerRegressor([("ridge", ridge), ("trees", trees)]).set_params(ridge__alpha=7, trees__num_leaves=3)
    assert [clone(model).get_params()[key] for key in ("ridge__alpha", "trees__num_leaves")] == [7, 3]
    assert ridge.alpha == 1 and not trees.given


@pytest.mark.parametrize("name", ["id", "user_id", "target0"])
def test_no_feature_is_taken_for_an_id_or_the_target(name):
    frame = pd.DataFrame({name: np.arange(120), "noise": X[:, 0]}, index=pd.Index(Y, name="row"))
    y = 3.0 * np.arange(120)
    assert regressor().fit(frame, y).score(frame, y) > 0.99


def test_changing_only_the_blend_refits_no_member(fits):
    model = regressor().fit(X, Y)
    before = model.predict(X)
    after = model.set_params(blend=blends.Mean()).fit(X.copy(), Y.copy()).predict(X)
    assert len(fits) == 3
    assert not np.allclose(before, after)
    assert_array_equal(after, clone(model).fit(X, Y).predict(X))


@pytest.mark.parametrize("change", ["X", "y", "weight", "groups", "member", "cv", "metric"])
def test_any_other_change_gives_what_a_new_estimator_would(change):
    model, rows, y, keywords = regressor(), X.copy(), Y.copy(), {}
    before = model.fit(rows, y).predict(X)
    match change:
        case "X":
            rows[:10] = 0
        case "y":
            y[:10] = 0
        case "weight":
            keywords["sample_weight"] = np.arange(120)
        case "groups":
            keywords["groups"] = np.arange(120) // 4
        case "member":
            model.estimators[0][1].alpha = 50
        case "cv":
            model.cv = 4
        case "metric":
            model.metric = "mae"
    after = model.fit(rows, y, **keywords).predict(X)
    assert not np.array_equal(before, after)
    assert_array_equal(after, clone(model).fit(rows, y, **keywords).predict(X))


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_keep_copies_of_a_row_out_of_its_score(cv):
    groups, noise = np.repeat(np.arange(40), 3), np.random.default_rng(0).normal(size=40)
    model = regressor(estimators=[KNeighborsRegressor(1)], cv=cv).fit(X[groups], noise[groups], groups=groups)
    assert model.cv_score_ > 0.9 * noise.std()


def test_a_metric_of_labels_predicts_by_its_fitted_threshold():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 2))
    classes = features[:, 0] + rng.logistic(size=3000) > 2.5
    model = classifier(metric="f1").fit(features[:1500], classes[:1500])
    likeliest = model.predict_proba(features[1500:]).argmax(axis=1)
    assert f1_score(classes[1500:], model.predict(features[1500:])) > f1_score(classes[1500:], likeliest) + 0.1


def test_a_budget_adds_the_zoo_once_and_its_members_can_be_blended_again(monkeypatch, capsys, clock):  # noqa: F811
    workers = SimulatedWorkers(clock, fold_seconds=lambda spec: 0.6)
    monkeypatch.setattr("stacker.estimators.base_stacker.local_workers", lambda size: workers)
    monkeypatch.setenv("FORCE_COLOR", "1")  # As on a terminal, where a run would draw a bar.
    train, y, test, answers = competition("regression")
    model = StackerRegressor([Ridge()], budget="5s", cv=2).fit(train, y)
    assert model.score(test, answers) > 0.7
    assert not capsys.readouterr().err
    board = model.leaderboard_
    assert board["score"][board["recommended"]].item() == model.cv_score_
    n_jobs = len(workers.started)
    model.set_params(blend=blends.Mean()).fit(train, y)
    assert len(workers.started) == n_jobs > 2
    assert {"ridge"} < set(model.weights_.index) <= set(board["name"])
    assert model.weights_.nunique().item() == 1


def test_a_workspace_keeps_the_members_for_other_estimators_but_not_for_other_features(tmp_path, fits):
    regressor(workspace=tmp_path).fit(X, Y)
    again = regressor(workspace=tmp_path, blend=blends.Best()).fit(X, Y)
    assert len(fits) == 3
    assert Competition.open(tmp_path)["ridge"].score == pytest.approx(again.cv_score_)
    other = regressor(workspace=tmp_path, knn="drop").fit(-X, Y)
    assert "knn" not in set(other.leaderboard_["name"]) and other.score(-X, Y) > 0.9


def test_by_default_nothing_is_written_printed_or_tracked(tmp_path):
    script = """
import sys
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
import stacker.estimators.base_stacker
from stacker.parallel.processes import LocalWorkers
stacker.estimators.base_stacker.thread_workers = lambda jobs: LocalWorkers(2)  # Processes, even on one core.
X, y = load_iris(return_X_y=True)
assert stacker.StackerClassifier([GaussianNB()]).fit(X, y).score(X, y) > 0.9
assert "mlflow" not in sys.modules
"""
    places = dict.fromkeys(("HOME", "TMPDIR"), str(tmp_path)) | {"PYTHONPATH": str(Path(stacker.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=places, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


def test_verbose_reports_each_member(capsys):
    regressor().fit(X, Y)
    assert not capsys.readouterr().err
    regressor(verbose=True).fit(X, Y)
    assert "ridge" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimators": Ridge()}, "must be a list"),
        ({"estimators": []}, "holds no model"),
        ({"estimators": [("a", Ridge()), ("a", Ridge(2))]}, "'a' is taken"),
        ({"estimators": [("cv", Ridge())]}, "'cv' is taken"),
        ({"estimators": [Ridge]}, "is a class"),
        ({"ridge__alpha": -1}, "(?s)ridge.*failed.*alpha"),
        ({"blend": models.Linear()}, "AnyBlend"),
        ({"budget": "soon"}, "not a positive time"),
        ({"metric": "auc"}, "regression"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_earlier_fit_in_place(params, message):
    model = regressor().fit(X, Y)
    with pytest.raises(StackerError, match=message):
        model.set_params(**params).fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
