from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from stacker import Folds, StackerError, features, models
from stacker.core import Context, FoldData, Table
from tests.samples import cross_fit, data


def arrays(seed=0, n=120):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1.5, 1.5, size=(2 * n, 3))
    y = X[:, 0] - X[:, 1] ** 2 + rng.normal(0, 0.5, 2 * n)
    return X[:n], y[:n], X[n:], y[n:]


class OnSamples(models.Bagged):
    def __init__(self, model, samples):
        super().__init__(model, len(samples))
        self.samples = samples

    def _counts(self, table, seed, number):
        return np.bincount(self.samples[number], minlength=len(table))


@pytest.mark.parametrize("seed", range(2))
def test_on_the_same_samples_it_is_scikit_learns_bagging_regressor(seed):
    X, y, new, _ = arrays(seed)
    peer = BaggingRegressor(LinearRegression(), 15, max_samples=0.5, oob_score=True, random_state=seed).fit(X, y)

    bag = OnSamples(LinearRegression(), peer.estimators_samples_).fit_arrays(X, y)

    assert_allclose(bag.predict(new), peer.predict(new), atol=1e-5)
    assert_allclose(bag.out_of_bag, peer.oob_prediction_, atol=1e-5)


@pytest.mark.parametrize("cuts", [[-0.5], [-1.5, 0]])
def test_on_the_same_samples_it_is_scikit_learns_bagging_classifier(cuts):
    X, y, new, _ = arrays()
    y, shown = np.digitize(y, cuts).astype(float), np.s_[:, 1] if len(cuts) == 1 else np.s_[:]
    peer = BaggingClassifier(GaussianNB(), 25, oob_score=True, random_state=0).fit(X, y)

    bag = OnSamples(GaussianNB(), peer.estimators_samples_).fit_arrays(X, y)

    assert_allclose(bag.predict(new), peer.predict_proba(new)[shown], atol=1e-5)
    assert_allclose(bag.out_of_bag, peer.oob_decision_function_[shown], atol=1e-5)


def test_it_helps_trees_and_the_out_of_bag_error_is_near_the_test_error():
    X, y, new, answers = arrays(n=3000)

    bag = models.Bagged(DecisionTreeRegressor(), 25).fit_arrays(X, y)

    error = np.mean((bag.predict(new) - answers) ** 2)
    assert error < 0.75 * np.mean((bag.predict_each(new) - answers[:, None]) ** 2)
    assert np.mean((bag.out_of_bag - y) ** 2) == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize(("size", "rows"), [(1.0, 120), (0.25, 30), (7, 7), (300, 300)])
def test_size_is_a_share_or_a_count_and_rows_always_drawn_have_no_estimate(size, rows):
    bag = models.Bagged(DecisionTreeRegressor(), 3, size).fit_arrays(*arrays()[:2])

    assert_array_equal(bag.counts.sum(axis=1), rows)
    assert_array_equal(np.isnan(bag.out_of_bag), bag.counts.all(axis=0))


def test_groups_are_drawn_whole():
    table = replace(Table.of_numbers(np.zeros((60, 1))), groups=np.arange(60) // 3 * 2)

    counts = models.Bagged(GaussianNB())._counts(table, 0, 0).reshape(20, 3)

    assert (counts == counts[:, :1]).all()
    assert counts.sum() == 60


def test_copies_of_a_row_do_not_reveal_its_target_to_an_encoder():
    task, seen = data("regression"), []
    spy = models.Function(
        lambda frame, y: seen.append(np.corrcoef(frame["mean(a)"] + frame["b"].isna(), y)[0, 1]) or len
    )
    part = FoldData(task.train, task.target, steps=(features.TargetEncode("a", smoothing=0),))

    models.Bagged(spy, 2).fit([part], Context())

    assert np.abs(seen).max() < 0.2


def test_a_competition_records_the_out_of_bag_score_except_for_time_folds():
    bagged = models.Bagged(DecisionTreeRegressor(), 12)

    record = cross_fit(data("regression", metric="rmsle"), bagged).record
    in_time = cross_fit(data("regression", folds=Folds(2, time="id")), bagged).record

    assert record.params["out_of_bag_score"] == pytest.approx(record.score, rel=0.2)
    assert "out_of_bag_score" not in in_time.params


def test_a_passed_deadline_keeps_the_fits_that_are_done():
    task = data()

    fit = models.Bagged(models.Linear(alpha=1.0), 5).fit([FoldData(task.train, task.target)], Context(deadline=1.0))

    assert fit.cut_short
    assert len(fit.predictors[0].predictors) == 1


@pytest.mark.parametrize("arguments", [{"n": 0}, {"n": 2.5}, {"size": 0}, {"size": -0.5}, {"size": "half"}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(StackerError, match=f"Bagged's {next(iter(arguments))} must be"):
        models.Bagged(GaussianNB(), **arguments)
