"""What every adapter promises."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Folds
from tests.samples import KINDS, cross_fit, data, frames, node_of, problem_of, with_other_targets
from tests.zoo import installed, model_for


@pytest.fixture(params=installed())
def pick(request):
    return lambda data: model_for(request.param, data.target.task)


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_and_a_fold_never_sees_its_own_targets(pick, kind):
    clean = data(kind)
    valid = clean.splits.pairs[1][1]

    before = cross_fit(clean, pick(clean))
    after = cross_fit(with_other_targets(clean, valid), pick(clean))

    assert clean.target.loss(before.oof) < 0.85 * clean.target.loss(np.tile(clean.target.mean, (300, 1)))
    assert_array_equal(before.oof[valid], after.oof[valid])
    assert not np.array_equal(before.oof, after.oof)


@pytest.mark.parametrize("kind", ["multiclass", "regression"])
def test_the_stored_model_predicts_one_row_as_it_did_in_the_batch(pick, kind):
    task = data(kind)
    outcome = cross_fit(task, pick(task), refit=0.5)

    last = node_of(outcome).predict(task.test.take(np.array([99])))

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
    clean = data("regression", n=400)
    spoilt = np.arange(400) % 2 == 0
    target = replace(clean.target, values=clean.target.values + 6 * spoilt[:, None], weight=1.0 - spoilt)

    outcome = cross_fit(replace(clean, target=target), pick(clean))

    assert abs((outcome.oof - clean.target.values).mean()) < 1


def test_time_folds_leave_the_first_rows_unpredicted(pick):
    task = data(folds=Folds(3, time="id"))

    oof = cross_fit(task, pick(task), refit=1).oof[:, 0]

    assert_array_equal(np.isnan(oof), np.arange(300) < 75)
