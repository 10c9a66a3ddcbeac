"""Under a relative metric the built-in learners are fitted to logarithms."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as sk
from sklearn.linear_model import Ridge

from stacker import metrics, models
from tests.samples import cross_fit, data, node_of

BOOSTER = models.LightGBM(learning_rate=0.2, min_child_samples=5)


def with_target(change, metric):
    task = data("regression")
    target = replace(task.target, values=change(task.target.values - 20))
    return replace(task, target=target, metric=metrics.get(metric))


@pytest.mark.parametrize("model", [BOOSTER, models.Linear(alpha=1.0)], ids=repr)
@pytest.mark.parametrize(
    ("change", "metric"),
    [
        (np.exp, "mape"),
        (lambda signal: -1e-6 * np.exp(signal), "mape"),
        (np.exp, sk.mean_absolute_percentage_error),
        (lambda signal: np.exp(signal).round(), "smape"),
    ],
)
def test_it_beats_training_on_the_target_as_it_is(model, change, metric):
    task = with_target(change, metric)
    raw = replace(task, metric=replace(task.metric, relative=False))

    outcome = cross_fit(task, model)

    assert outcome.record.score < 0.85 * cross_fit(raw, model).record.score
    assert_allclose(node_of(outcome).predict(task.test), outcome.test, rtol=1e-5)


def test_both_signs_are_predicted():
    task = with_target(np.sinh, "smape")

    oof = cross_fit(task, BOOSTER).oof

    assert (np.sign(oof) == np.sign(task.target.values)).mean() > 0.85


def test_noise_pulls_mape_predictions_below_the_median():
    task = with_target(lambda signal: np.exp(np.random.default_rng(1).normal(size=signal.shape)), "mape")

    oof = cross_fit(task, models.Linear(knots=0, alpha=100.0)).oof

    assert np.median(oof) == pytest.approx(np.exp(-1), rel=0.3)


def test_margins_are_taken_to_the_log_scale_too():
    task, teacher = with_target(lambda signal: 20 + signal, "mape"), models.Linear(alpha=1.0)

    taught = cross_fit(task, models.FromMargins(models.LightGBM(n_estimators=1, learning_rate=1e-6), teacher))

    assert_allclose(taught.oof, cross_fit(task, teacher).oof, rtol=0.02)


@pytest.mark.parametrize("model", [BOOSTER.with_params(objective="gamma", n_estimators=5), Ridge()], ids=repr)
def test_a_loss_that_the_user_chose_gets_the_target_as_it_is(model):
    assert_array_equal(*(cross_fit(with_target(np.exp, metric), model).oof for metric in ("mape", "mae")))


def test_a_function_of_absolute_errors_is_not_relative():
    assert not any(metrics.get(f).relative for f in (sk.mean_absolute_error, sk.r2_score, sk.median_absolute_error))
