"""`candidate.map`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Competition, Folds, StackerError, blends, models
from tests import samples


def test_a_map_is_scored_stored_submitted_and_predicts(compete, tmp_path):
    train, test, _ = samples.frames("regression")
    comp = compete(train, test, "kept", metric="rmsle")
    linear, _ = comp.train_all({"linear": models.Linear(), "knn": models.KNN()})
    rounded = linear.map(np.round, name="rounded")
    assert rounded.score == pytest.approx(np.sqrt(np.mean(np.log((1 + linear.oof.round()) / (1 + train["y"])) ** 2)))
    assert_array_equal(pd.read_csv(comp.submit(tmp_path / "out.csv", rounded))["y"], linear.test.round())
    assert_array_equal(Competition.open(tmp_path / "kept")["rounded"].predict(test), linear.test.round())
    assert list(comp.blend(blends.Mean()).record.members) == ["knn", "linear"]
    assert comp.blend(blends.Linear(), ["rounded", "knn"]).importance().index[0] == "a"


def test_it_is_keyed_by_the_functions_code_and_leaves_unvalidated_rows_empty(compete):
    train, test, _ = samples.frames("regression")
    comp = compete(train.assign(t=train["id"]), test.assign(t=test["id"]), folds=Folds(3, time="t"))
    linear = comp.train(models.Linear())
    first, second, again = (linear.map(lambda p, top=top: p.clip(max=top)) for top in (20, 21, 20))
    assert (first.name, first.record) == (again.name, again.record)
    assert first.name != second.name
    assert_array_equal(second.oof, linear.oof.clip(max=21))


def test_probabilities_of_several_classes_sum_to_one(compete):
    linear = compete(*samples.frames("multiclass")[:2]).train(models.Linear())
    scaled = linear.test * [1, 2, 3]
    assert_allclose(linear.map(lambda p: p * [1, 2, 3]).test, scaled / scaled.sum(axis=1, keepdims=True), rtol=1e-5)


def test_mistakes_are_refused_and_store_nothing(compete):
    comp = compete(*samples.frames("binary")[:2])
    linear = comp.train(models.Linear(), name="linear")
    mistakes = {
        "other rows": lambda p: p.argsort().argsort() / len(p),
        "must return probabilities": lambda p: 2 * p,
        "Return the same shape": np.mean,
        "missing or infinite": lambda p: p * np.nan,
        "cannot be stored": lambda p: p.clip(linear.oof.min()),
        "takes a function": 0.5,
    }
    for message, function in mistakes.items():
        with pytest.raises(StackerError, match=message):
            linear.map(function)
    assert list(comp.store.aliases()) == ["linear"]
