from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVR

from stacker import Folds, StackerError, models
from stacker.core import ALL_ROWS, Context
from stacker.engine.cross_validation import fit_folds, join_folds
from stacker.engine.nodes import unpack
from stacker.engine.spec import Spec
from stacker.store import Record
from tests.samples import cross_fit, data, node_of

MEAN = models.Function(lambda frame, y: lambda new: np.full(len(new), y.mean()))


def test_repeats_are_averaged():
    task = data("regression", folds=Folds(3, repeats=2))
    means = [[task.target.y[fit].mean() for fit, valid in task.splits.pairs if row in valid] for row in range(300)]

    assert_allclose(cross_fit(task, MEAN).oof[:, 0], np.mean(means, axis=1), rtol=1e-6)


@pytest.mark.parametrize("refit", [0, 0.25, 1])
def test_refit_is_the_share_of_the_test_prediction_from_all_rows(refit):
    task = data("regression", folds=Folds.holdout(0.5))
    y, (fit, valid) = task.target.y, task.splits.pairs[0]

    outcome = cross_fit(task, MEAN, refit=refit)

    assert_allclose(outcome.test, refit * y.mean() + (1 - refit) * y[fit].mean(), rtol=1e-6)
    assert_allclose(outcome.oof[valid], y[fit].mean(), rtol=1e-6)


@pytest.mark.parametrize("wrap", [lambda model: model, models.WithoutOutliers], ids=["plain", "wrapped"])
def test_a_refit_trains_more_rounds_for_its_further_rows(wrap):
    model = wrap(models.LightGBM(learning_rate=0.2, min_child_samples=5))

    outcome = cross_fit(data("regression"), model, refit=1)

    (refitted,) = node_of(outcome).folds
    assert unpack(refitted).predictor.booster.num_trees() == round(outcome.record.rounds * 1.5**0.7)


@pytest.mark.parametrize("refit", [2, -1, "yes"])
def test_refit_must_be_a_share(refit):
    with pytest.raises(StackerError, match="refit must be"):
        Spec.of(MEAN, refit=refit)


def test_the_result_does_not_depend_on_how_folds_are_shared_out():
    task, spec = data(), Spec.of(models.Bagged(models.KNN(), 3), refit=0.5)

    whole, split = (
        join_folds(
            task, spec, Record("key", "model", ""), [fit_folds(task, spec, folds, Context()) for folds in pieces]
        )
        for pieces in ([[0, 1, 2, ALL_ROWS]], [[0, 2], [1], [ALL_ROWS]])
    )

    assert_array_equal(whole.oof, split.oof)
    assert_allclose(whole.test, split.test, rtol=1e-6)
    assert whole.record.params == pytest.approx(split.record.params)


@pytest.mark.parametrize(
    "model",
    [
        models.LightGBM(learning_rate=0.3),
        models.XGBoost(learning_rate=0.3, max_depth=3),
        models.CatBoost(n_estimators=30, learning_rate=0.3, depth=3),
        models.ExtraTrees(n_estimators=10),
        models.Linear(),
        models.KNN(),
        models.Kernel(steps=5),
        models.Network(width=16, depth=1, epochs=6, learning_rate=0.02),
        SVR(),
        models.FromMargins(models.XGBoost(n_estimators=5), models.Linear(alpha=1.0)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_huge_offset_in_the_target_costs_nothing(model):
    pytest.importorskip({"CatBoost": "catboost", "Network": "torch"}.get(type(model).__name__, "numpy"))
    near = data("regression")
    far = replace(near, target=replace(near.target, values=near.target.values + 1e9))

    expected, found = cross_fit(near, model), cross_fit(far, model)

    assert found.record.score == pytest.approx(expected.record.score, rel=0.1)
    assert np.std(found.test - 1e9 - expected.test) < 0.3
    assert_allclose(node_of(found).predict(far.test), found.test, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda new: np.zeros((len(new), 3)), "shape"),
        (lambda new: np.full(len(new), 2.0), "not probabilities"),
        (lambda new: np.full(len(new), np.nan), "not probabilities"),
    ],
)
def test_predictions_that_are_no_probabilities_fail_the_fit(predict, message):
    with pytest.raises(ValueError, match=message):
        cross_fit(data(), models.Function(lambda frame, y: predict))
