"""Transformers and plain objects as feature steps."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stacker import StackerError, features
from tests.samples import data

WEIGHT = np.random.default_rng(0).exponential(size=300) ** 3


class Centre:
    """Changes the frame in place and returns all of it, and `fit` returns nothing."""

    def fit(self, frame, y, sample_weight=None):
        self.mean = np.average(frame["a"], weights=sample_weight)

    def transform(self, frame):
        frame["centred"] = frame["a"] - self.mean
        frame["tenure"] = frame["tenure"] * 2
        return frame


def weighted(step):
    task = data()
    return task, *features.as_step(step).fit_step(task.train, replace(task.target, weight=WEIGHT), 0)


def test_a_plain_object_gets_the_frame_and_adds_its_new_and_changed_columns():
    task, table, transform = weighted(step := Centre())
    train, test = task.train.frame, task.test.frame

    assert table.names == [*task.train.names, "tenure'", "centred"]
    expected = np.c_[test["tenure"] * 2, test["a"] - np.average(train["a"], weights=WEIGHT)]
    assert_allclose(transform(task.test).values[:, -2:], expected)
    assert not vars(step)


@pytest.mark.parametrize("scaler", [StandardScaler(), make_pipeline("passthrough", StandardScaler())], ids=repr)
def test_a_transformer_gets_the_weights_if_it_takes_them(scaler):
    task, table, _ = weighted(features.Transformer(scaler, "a"))
    assert_allclose(
        table.values[:, [-1]], StandardScaler().fit_transform(task.train.frame[["a"]], sample_weight=WEIGHT)
    )


def test_a_transformer_without_weights_is_fitted_without():
    task, table, _ = weighted(features.Transformer(PCA(1), ["a", "tenure"]))
    assert_allclose(table.values[:, [-1]], PCA(1).fit_transform(task.train.frame[["a", "tenure"]]))


def test_an_output_that_is_not_numbers_is_refused():
    class Shout(Centre):
        def transform(self, frame):
            return frame["city"].str.upper()

    with pytest.raises(StackerError, match="must return numbers"):
        weighted(Shout())
