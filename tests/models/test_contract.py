"""What every adapter promises."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Folds
from stacker.testing import check_model
from tests.samples import KINDS, cross_fit, data, frames, node_of, problem_of
from tests.zoo import installed, model_for


@pytest.fixture(params=installed())
def pick(request):
    return lambda data: model_for(request.param, data.target.task)


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_and_keeps_the_contract(pick, kind):
    clean = data(kind)

    oof = cross_fit(clean, pick(clean)).oof

    assert clean.target.loss(oof) < 0.85 * clean.target.loss(np.tile(clean.target.mean, (300, 1)))
    check_model(pick(clean), task=kind)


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
    clean = data("regression", n=400)
    spoilt = np.arange(400) % 2 == 0
    target = replace(clean.target, values=clean.target.values + 6 * spoilt[:, None], weight=1.0 - spoilt)

    outcome = cross_fit(replace(clean, target=target), pick(clean))

    assert abs((outcome.oof - clean.target.values).mean()) < 1


def test_time_folds_leave_the_first_rows_unpredicted_and_the_refit_is_stored(pick):
    task = data(folds=Folds(3, time="id"))

    outcome = cross_fit(task, pick(task), refit=0.5)

    assert_array_equal(np.isnan(outcome.oof[:, 0]), np.arange(300) < 75)
    assert_allclose(node_of(outcome).predict(task.test.take(np.array([99]))), outcome.test[99:], rtol=1e-5, atol=1e-6)
