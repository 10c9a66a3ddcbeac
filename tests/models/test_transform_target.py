"""`models.TransformTarget`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor

from stacker import StackerError, models
from tests import samples

BOOSTER = models.LightGBM(n_estimators=10, learning_rate=0.3, num_leaves=4)


@pytest.mark.parametrize("metric", ["rmse", "rmsle", "mape"])
def test_the_function_gets_the_true_target_and_that_of_extra_rows(metric):
    data, extra = samples.data("regression", metric=metric), samples.frames("regression", 60, seed=1)[0]
    model = models.TransformTarget(models.ExtraRows(DummyRegressor(), extra), np.reciprocal, np.reciprocal)
    oof = samples.cross_fit(data, model).oof
    for train, valid in data.splits.pairs:
        assert_allclose(oof[valid], 1 / np.mean(1 / np.r_[data.target.values[train, 0], extra["y"]]), rtol=1e-6)


def test_it_equals_training_on_the_transformed_target_also_from_margins():
    data = samples.data("regression")
    logs = replace(data, target=replace(data.target, values=np.log(data.target.values)))
    for model in (models.Linear(), models.FromMargins(BOOSTER, DummyRegressor())):
        oof = samples.cross_fit(data, models.TransformTarget(model, np.log, np.exp)).oof
        assert_allclose(oof, np.exp(samples.cross_fit(logs, model).oof), rtol=1e-5)


def test_a_prediction_that_cannot_be_turned_back_becomes_the_nearest_target():
    data = samples.data("regression")
    model = models.TransformTarget(DummyRegressor(strategy="constant", constant=-1), np.square, np.sqrt)
    train, valid = data.splits.pairs[0]
    assert_allclose(samples.cross_fit(data, model).oof[valid], data.target.values[train].min(), rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "pair", "message"),
    [
        ("binary", (np.log1p, np.expm1), "is for regression"),
        ("regression", (np.log1p, np.exp), "does not undo"),
        ("multitarget", (np.log, np.exp), "gives nan for the target -"),
        ("regression", ("log", "exp"), "takes functions"),
    ],
)
def test_mistakes_are_refused(kind, pair, message):
    with pytest.raises(StackerError, match=message):
        samples.cross_fit(samples.data(kind), models.TransformTarget(models.Linear(), *pair))
