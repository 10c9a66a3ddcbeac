"""Each promise of `stacker.testing` is broken on purpose, and sound objects pass."""

import threading
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from stacker import StackerError, blends, features, models
from stacker.blends.blend_data import WeightedSum
from stacker.core import FitResult
from stacker.models.learner import ConstantPredictor, Learner
from stacker.testing import check_blend, check_model, check_step

CLASSES, NUMBERS = ["binary", "multiclass", "multilabel"], ["regression", "multitarget"]


def constant(value):
    return lambda frame: np.full(len(frame), value)


def logits(frame, y):
    return lambda frame: 3 * frame["a"]


def unnormalised(frame, y):
    return lambda frame: np.full((len(frame), 3), 0.5)


def ranks_its_batch(frame, y):
    return lambda frame: frame["a"].rank(pct=True)


def unseeded(frame, y):
    return constant(np.random.default_rng().random())


def holds_a_lock(frame, y):
    lock = threading.Lock()
    return lambda frame: constant(0.5 + lock.locked())(frame)


def warm_start():
    seen = []

    def fit(frame, y):
        seen.extend(y)
        return constant(np.mean(seen))

    return fit


class Peeks(Learner):
    is_iterative = True

    def fit(self, folds, context):
        return FitResult([ConstantPredictor(fold.valid_target.mean) for fold in folds])


class HalvesTheTarget(Peeks):
    def fit(self, folds, context):
        for fold in folds:
            fold.target.values[:] /= 2
        return FitResult([ConstantPredictor(np.array([0.5]))] * len(folds))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (models.Function(logits), "not probabilities"),
        (models.Function(lambda frame, y: lambda frame: np.zeros((len(frame), 5))), "shape"),
        (models.Function(unnormalised), "sum to 1"),
        (models.Function(ranks_its_batch), "batch or order"),
        (models.Function(unseeded), "same seed"),
        (models.Function(holds_a_lock), "being stored"),
        (models.Function(warm_start()), "own targets"),
        (Peeks(), "own targets"),
        (HalvesTheTarget(), "change its inputs"),
    ],
)
def test_a_broken_model_is_caught(model, words):
    with pytest.raises(AssertionError, match=f"(?s)Broken promise.*{words}"):
        check_model(model)


class MeanEncode:
    def fit(self, frame, y):
        self.means = pd.Series(y).groupby(frame["city"].astype(str)).mean()

    def transform(self, frame):
        return frame["city"].astype(str).map(self.means)


class CentresItsBatch(MeanEncode):
    def transform(self, frame):
        return frame["a"] - frame["a"].mean()


class Jitters(MeanEncode):
    def fit(self, frame, y):
        self.shift = np.random.default_rng().random()

    def transform(self, frame):
        return frame["a"] + self.shift


class Forgets(Jitters):
    shift = 0.0

    def fit(self, frame, y):
        self.shift = 1.0

    def __getstate__(self):
        return {}


class KeepsTheLastFold:
    def fit_step(self, table, target, seed):
        self.mean = target.values.mean()
        return self(table), self

    def __call__(self, table):
        return table.append(np.full((len(table), 1), self.mean), ["mean"])


class DoublesInPlace:
    def fit_step(self, table, target, seed):
        table.values[:, 0] *= 2
        return table, lambda rows: replace(rows, values=rows.values.copy())


class SkipsNewRows:
    def fit_step(self, table, target, seed):
        return table.append(table.values[:, :1], ["copy"]), lambda rows: rows


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (MeanEncode(), "leak its own target"),
        (CentresItsBatch(), "batch or order"),
        (Jitters(), "same seed"),
        (Forgets(), "being stored"),
        (KeepsTheLastFold(), "own targets"),
        (DoublesInPlace(), "change its inputs"),
        (SkipsNewRows(), "same columns"),
        (features.Select("age"), "frame=.*'age'"),
    ],
)
def test_a_broken_step_is_caught(step, words):
    with pytest.raises(AssertionError, match=f"(?s)Broken promise.*{words}"):
        check_step(step)


class Blender:
    def __init__(self, predict):
        self.predict = predict

    def fit(self, P, y):
        return self


class RandomWeights:
    def fit(self, P, y):
        self.weights = np.random.default_rng().dirichlet(np.ones(P.shape[1]))

    def predict(self, P):
        return P @ self.weights


@dataclass(frozen=True)
class FitsAllRows(blends.Blend):
    def prepare(self, data):
        share = data.target.values.mean() / 10
        return lambda subfolds: WeightedSum(data.task, np.array([share, 1 - share, 0]))


@pytest.mark.parametrize(
    ("blend", "words"),
    [
        (Blender(lambda P: 10 * P.mean(axis=1)), "probabilities"),
        (Blender(lambda P: P.mean(axis=1).argsort(axis=0).argsort(axis=0) / len(P)), "batch or order"),
        (RandomWeights(), "same seed"),
        (FitsAllRows(), "own targets"),
    ],
)
def test_a_broken_blend_is_caught(blend, words):
    with pytest.raises(AssertionError, match=f"(?s)Broken promise.*{words}"):
        check_blend(blend)


def on_numbers(frame, y):
    return Ridge().fit(frame, y).predict


@pytest.mark.parametrize(
    ("check", "subject", "tasks"),
    [
        (check_model, PoissonRegressor(), ["binary", "multilabel", *NUMBERS]),
        (check_model, models.Function(on_numbers), NUMBERS),
        (check_step, PCA(2), CLASSES + NUMBERS),
        (check_step, LinearDiscriminantAnalysis(), ["binary", "multiclass"]),
        (check_blend, Blender(lambda P: np.median(P, axis=1)), CLASSES + NUMBERS),
        (check_blend, Blender(lambda P: P @ [0.25, 0.75]), ["binary", "regression"]),
        (check_blend, LogisticRegression(), CLASSES),
    ],
)
def test_the_tasks_that_a_sound_object_serves_are_found(check, subject, tasks):
    assert set(check(subject)) >= set(tasks)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: models.Seeds(model, 2),
        lambda model: models.Bagged(model, 2),
        lambda model: models.FromMargins(model, models.Linear()),
    ],
)
def test_a_model_may_choose_its_round_on_the_validation_rows(wrap):
    assert check_model(wrap(models.LightGBM(learning_rate=0.5, early_stopping_rounds=3)), task="binary") == ["binary"]


def test_a_named_task_must_be_served():
    with pytest.raises(AssertionError, match="combines classes"):
        check_blend(blends.Vote(), task="regression")
    with pytest.raises(StackerError, match="Did you mean 'binary'"):
        check_model(Ridge(), task="binry")


def test_a_step_is_tested_on_the_users_frame():
    frame = pd.DataFrame({"city": np.arange(400) % 150, "age": np.arange(400) % 7})
    assert check_step(features.Select("age"), task="binary", frame=frame) == ["binary"]
    with pytest.raises(AssertionError, match="leak"):
        check_step(MeanEncode(), frame=frame)
