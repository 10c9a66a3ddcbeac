import time
from importlib.util import find_spec

import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stacker import Folds, StackerError, models
from stacker.core import Context, FoldData
from tests.samples import cross_fit, data, problem_of


def numbers(n, seed, noise=False):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    y = (frame["a"] * frame["b"] + frame["c"] + rng.normal(size=n) > 0).astype(int).to_numpy()
    return frame, rng.permutation(y) if noise else y


def test_shuffled_labels_score_chance():
    scores = []
    for seed in range(40):
        frame, y = numbers(600, seed, noise=True)
        task = problem_of(frame.assign(y=y), frame[:2], Folds(5, seed), "auc")
        scores.append(cross_fit(task, models.LightGBM()).record.score)

    assert np.mean(scores) == pytest.approx(0.5, abs=0.015)


def test_lightgbm_matches_the_library_under_cross_val_predict():
    frame, y = numbers(400, 0)
    params = {"n_estimators": 25, "learning_rate": 0.1, "colsample_bytree": 1.0, "subsample": 1.0, "reg_lambda": 0}
    cv = StratifiedKFold(5, shuffle=True, random_state=42)
    theirs = cross_val_predict(lightgbm.LGBMClassifier(**params, verbose=-1), frame, y, cv=cv, method="predict_proba")

    ours = cross_fit(problem_of(frame.assign(y=y), frame[:2], Folds()), models.LightGBM(**params))

    assert_allclose(ours.oof[:, 0], theirs[:, 1], atol=1e-6)


def test_a_pipeline_matches_cross_val_predict():
    frame, y = numbers(200, 0)
    pipeline, cv = (
        make_pipeline(StandardScaler(), LogisticRegression()),
        StratifiedKFold(5, shuffle=True, random_state=42),
    )

    ours = cross_fit(problem_of(frame.assign(y=y), frame[:2], Folds()), pipeline)

    assert_allclose(
        ours.oof[:, 0], cross_val_predict(pipeline, frame, y, cv=cv, method="predict_proba")[:, 1], atol=1e-6
    )


@pytest.mark.parametrize("family", [models.LightGBM, models.XGBoost, models.CatBoost])
def test_the_shared_round_gives_what_fixing_it_gives(family):
    if family is models.CatBoost and not find_spec("catboost"):
        pytest.skip("its extra is not installed")
    task = data("multiclass")

    chosen = cross_fit(task, family(learning_rate=0.3))
    fixed = cross_fit(task, family(learning_rate=0.3, n_estimators=chosen.record.rounds))

    assert 1 < chosen.record.rounds < chosen.record.curve[-1][0]
    assert_allclose(chosen.oof, fixed.oof, atol=1e-6)


@pytest.mark.parametrize("family", [models.LightGBM, models.XGBoost])
def test_threads_do_not_change_the_result(family):
    task = data()

    assert_allclose(cross_fit(task, family(), threads=2).oof, cross_fit(task, family()).oof, atol=1e-6)


def test_a_fit_stopped_by_the_clock_is_whole_and_says_so():
    task = data()
    parts = [
        FoldData(task.train.take(a), task.target.take(a), task.train.take(b), task.target.take(b))
        for a, b in task.splits.pairs
    ]

    fit = models.LightGBM(n_estimators=500).fit(parts, Context(deadline=time.time()))

    assert (fit.cut_short, fit.rounds, len(fit.predictors)) == (True, 1, 3)


def test_an_alias_overrides_our_default():
    assert models.LightGBM(feature_fraction=0.1).params["colsample_bytree"] == 0.1


@pytest.mark.parametrize("family", [models.LightGBM, models.XGBoost, models.CatBoost])
def test_an_alias_set_by_tuning_overrides_the_parameter_too(family):
    assert family(learning_rate=0.2).with_params(eta=0.5).params == family(learning_rate=0.5).params


def test_a_misspelt_parameter_is_named():
    with pytest.raises(StackerError, match="Did you mean 'n_neighbors'"):
        models.KNN(n_neighbours=3)
    with pytest.raises(StackerError, match="Did you mean 'num_lea"):
        cross_fit(data(), models.LightGBM(num_leeves=3))
