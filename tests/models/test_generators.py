"""A generator in `models.Function`: one epoch for all folds, and what keeps that honest."""

import random
import traceback
import weakref
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Folds, StackerError, models
from stacker.core import Context, FoldData
from stacker.engine.cross_validation import fit_folds
from stacker.engine.spec import Spec
from tests.samples import cross_fit, data, node_of, problem_of

TASK = data("regression")
SHARED = {}


def descent(frame, y, epochs=60):
    """A network on noise and one true column. Its predictor uses the live weights."""

    def inputs(rows):
        return np.column_stack([np.ones(len(rows)), rows["a"], np.sin(np.outer(rows["a"], np.arange(50, 110)))])

    X, weights = inputs(frame), np.r_[y.mean(), np.zeros(61)]
    for _ in range(epochs):
        batch = np.random.permutation(len(y))[: random.randint(150, 160)]
        weights[:] -= 0.2 * X[batch].T @ (X[batch] @ weights - y[batch]) / len(batch)
        yield lambda rows: inputs(rows) @ weights


def constants(frame, y, values):
    for value in values(len(y)):
        yield lambda rows, value=value: np.full(len(rows), value)


def test_the_chosen_epoch_is_the_best_on_the_mean_curve_and_is_what_is_stored():
    chosen = cross_fit(TASK, models.Function(descent, patience=5))
    rounds, curve = chosen.record.rounds, dict(chosen.record.curve)
    fixed = cross_fit(TASK, models.Function(descent, epochs=rounds, patience=None))

    assert 1 < rounds == min(curve, key=curve.get) < max(curve) <= rounds + 5
    assert TASK.target.loss(chosen.oof) == pytest.approx(curve[rounds], rel=1e-5)
    assert_array_equal(chosen.oof, fixed.oof)
    assert_allclose(node_of(chosen).predict(TASK.test), fixed.test, rtol=1e-6)


def test_a_fold_trains_as_it_would_alone_and_leaves_the_global_generators_as_they_were():
    spec = Spec.of(models.Function(descent, epochs=4, patience=None))
    np.random.seed(5)

    together, alone = (fit_folds(TASK, spec, folds, Context()).valid[2] for folds in ([0, 1, 2], [2]))

    assert_array_equal(together, alone)
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_a_torch_network_keeps_its_own_generator_mode_and_weights():
    torch = pytest.importorskip("torch")

    def inputs(rows):
        return torch.tensor(rows[["a"]].to_numpy("float32"))

    def network(frame, y, seed):
        torch.manual_seed(seed)
        net = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.Dropout(0.3), torch.nn.Linear(8, 1))
        for _ in range(3):
            net.zero_grad()
            (net(inputs(frame))[:, 0] - torch.tensor(y)).square().mean().backward()
            with torch.no_grad():
                for weight in net.parameters():
                    weight -= 0.01 * weight.grad
                yield lambda rows: net.eval()(inputs(rows)).detach()

    spec = Spec.of(models.Function(network))

    together, alone = (fit_folds(TASK, spec, folds, Context()).valid[2] for folds in ([0, 1, 2], [2]))

    assert_array_equal(together, alone)
    assert torch.is_grad_enabled()


def test_shuffled_labels_score_chance():
    def logistic(frame, y):
        weights = np.random.normal(0, 0.05, frame.shape[1])

        def predict(rows):
            return 1 / (1 + np.exp(-rows.to_numpy() @ weights))

        for _ in range(30):
            batch = np.random.permutation(len(y))[:64]
            weights[:] += 0.2 * frame.to_numpy()[batch].T @ (y - predict(frame))[batch] / 64
            yield predict

    scores = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(1000, 6)), columns=list("abcdef"))
        task = problem_of(frame.assign(y=rng.integers(2, size=1000)), frame[:2], Folds(5, seed), "auc")
        scores.append(cross_fit(task, models.Function(logistic, patience=5)).record.score)

    assert np.mean(scores) == pytest.approx(0.5, abs=0.015)


def test_a_fold_that_ends_early_keeps_its_last_predictor():
    task = data("regression", n=301)  # The first fold trains on 200 rows, and the others on 201.

    outcome = cross_fit(task, models.Function(constants, values=lambda n: [5, 10] if n == 200 else [5, 10, 20, 40]))

    assert outcome.record.rounds == 3
    assert [outcome.oof[valid[0], 0] for _, valid in task.splits.pairs] == [10, 20, 20]


def test_the_refit_seeds_and_a_fit_without_validation_rows_stop_at_the_chosen_epoch():
    model = models.Function(constants, values=lambda n: count(0.0, 5), patience=2)

    for each in (model, models.Seeds(model, 2)):
        outcome = cross_fit(TASK, each, refit=1)
        assert (outcome.record.rounds, outcome.test[0, 0]) == (5, 20)
    assert model.fit([FoldData(TASK.train, TASK.target)], Context()).predictors[0].predict(TASK.test)[0] == 20


def test_the_clock_stops_an_endless_generator():
    model = models.Function(constants, values=lambda n: count(), patience=None)

    fit = fit_folds(TASK, Spec.of(model), [0, 1, 2], Context(deadline=1.0)).fit

    assert (fit.cut_short, fit.rounds) == (True, 1)


def test_an_epoch_that_diverges_in_one_fold_is_never_chosen():
    model = models.Function(constants, values=lambda n: [10, 15, np.nan if n == 200 else 20])

    assert cross_fit(data("regression", n=301), model).record.rounds == 2


def test_only_the_best_and_the_latest_predictors_are_kept():
    class Net:
        alive, peak = weakref.WeakSet(), 0

        def __call__(self, rows):
            Net.alive.add(self)
            Net.peak = max(Net.peak, len(Net.alive))
            return np.zeros(len(rows))

    def many(frame, y):
        yield from (Net() for _ in range(20))

    fold = FoldData(TASK.train, TASK.target, TASK.train, TASK.target)
    models.Function(many).fit([fold] * 3, Context())

    assert Net.peak == 2 * 3


def read_shared(rows):
    return np.full(len(rows), SHARED["value"])


def in_a_global(frame, y):
    for SHARED["value"] in (20, 30):
        yield read_shared


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (models.Function(in_a_global), "epoch 1 no longer predict"),
        (models.Function(constants, values=lambda n: []), "without a yield"),
        (models.Function(lambda frame, y: descent(frame, y)), "gave a generator, not a predictor"),
        (models.Function(descent, patience=0), "patience must be"),
    ],
)
def test_mistakes_are_named(model, message):
    with pytest.raises(StackerError, match=message):
        cross_fit(TASK, model)


def test_a_failure_keeps_the_users_traceback():
    with pytest.raises(ZeroDivisionError) as caught:
        cross_fit(TASK, models.Function(constants, values=lambda n: (1 / k for k in (1, 0))))

    assert "constants" in [frame.name for frame in traceback.extract_tb(caught.tb)]


def test_it_gets_the_device_and_threads_that_it_names():
    def granted(frame, y, device, threads):
        return lambda rows: np.full(len(rows), threads + 10 * (device == "cuda"))

    assert cross_fit(TASK, models.Function(granted), threads=3, device="cuda").test[0] == pytest.approx(13)
    assert models.Function(granted).gpu_users and not models.Function(descent).gpu_users
