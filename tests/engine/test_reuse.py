"""Features and bins are made once for the candidates that may share them, and sharing changes no result."""

import weakref
from dataclasses import replace

import lightgbm
import numpy as np
import psutil
import pytest
import xgboost
from numpy.testing import assert_array_equal
from sklearn.preprocessing import FunctionTransformer

from stacker import features, models
from stacker.core import Context, Memo
from stacker.engine.competition_data import CompetitionData
from stacker.engine.cross_validation import fit_folds
from stacker.engine.session import Session
from stacker.engine.spec import Spec
from stacker.parallel.processes import LocalWorkers
from stacker.store import Store
from tests.samples import KINDS, cross_fit, data, with_other_targets

LGB, XGB = models.LightGBM(n_estimators=8), models.XGBoost(n_estimators=4)
ENCODE = features.TargetEncode(order=2)
CANDIDATES = [
    (LGB.with_params(min_child_samples=120), []),
    (LGB.with_params(min_child_samples=2, num_leaves=4), []),
    (LGB.with_params(max_bin=7), []),
    (LGB.with_params(max_bins=15, min_data_in_bin=20), []),
    (LGB.with_params(bin_construct_sample_cnt=30), []),
    (LGB.with_params(bin_construct_sample_cnt=30, seed=3), []),
    (LGB.with_params(linear_tree=True), []),
    (LGB.with_params(zero_as_missing=True), []),
    (models.LightGBM(learning_rate=0.3), []),
    (LGB, [features.Codes()]),
    (LGB, [features.Select(["a", "city"])]),
    (LGB, [ENCODE]),
    (LGB, [replace(ENCODE, smoothing=50.0)]),
    (XGB, [ENCODE]),
    (XGB.with_params(max_depth=2), [ENCODE]),
    (XGB.with_params(max_bin=8), [ENCODE]),
    (models.Linear(alpha=1.0), [ENCODE]),
    (models.Seeds(LGB, 2), [ENCODE]),
    (models.Sample(LGB, 100), [ENCODE]),
    (models.Bagged(LGB, 2), [ENCODE]),
]


@pytest.fixture
def made(monkeypatch):
    """Counts the calls of what is costly."""
    counts = dict.fromkeys(("fit_step", "_lazy_init", "QuantileDMatrix"), 0)

    def count(owner, name):
        def counted(*arguments, real=getattr(owner, name), **keywords):  # noqa: B008
            counts[name] += 1
            return real(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)

    for owner, name in zip((features.TargetEncode, lightgbm.Dataset, xgboost), counts, strict=True):
        count(owner, name)
    return counts


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_candidate_is_the_same_whatever_was_trained_before(kind):
    shared = data(kind)
    for model, steps in CANDIDATES:
        alone, after = cross_fit(replace(shared), model, steps), cross_fit(shared, model, steps)

        assert_array_equal(after.oof, alone.oof, err_msg=repr(model))
        assert_array_equal(after.test, alone.test, err_msg=repr(model))


def test_steps_and_bins_are_made_once_a_fold(made):
    task = data()
    for model in (LGB, XGB):
        cross_fit(task, model, ENCODE)
    first = dict(made)
    for model in (LGB.with_params(num_leaves=4, min_child_samples=3), XGB.with_params(max_depth=2)):
        cross_fit(task, model, ENCODE)

    assert first["fit_step"] == first["QuantileDMatrix"] == 3
    # Besides the bins, each new thread builds a set of two rows to quieten LightGBM.
    assert made == first | {"_lazy_init": pytest.approx(first["_lazy_init"], abs=1)}


def test_other_targets_and_other_seeds_share_nothing(made):
    task = data()
    for each, seed in ((task, 0), (task, 1), (with_other_targets(task, np.arange(50)), 0)):
        fit_folds(each, Spec.of(LGB, ENCODE, seed), [0], Context())

    assert made["fit_step"] == 3


def test_a_users_step_is_always_fitted_anew(monkeypatch):
    def noisy(frame):
        import os

        return frame[["a"]] * float(os.environ["SCALE"])

    task, steps, scores = data(), [features.Drop("b"), FunctionTransformer(noisy), features.Drop("a")], []
    for scale in ("0", "1"):
        monkeypatch.setenv("SCALE", scale)
        scores.append(cross_fit(task, LGB, steps).record.score)

    assert scores[1] < scores[0]


def test_the_memo_stays_within_its_bytes():
    memo, calls = Memo.of(100, n_folds=2), []
    for key, size in [("a", 50), ("b", 50), ("a", 50), ("large", 51), ("large", 51), ("c", 50), ("a", 50), ("b", 50)]:
        memo.get(key, lambda key=key: calls.append(key), lambda _, size=size: size)

    assert calls == ["a", "b", "large", "large", "c", "b"]


def test_the_parent_reads_the_workers_copy_of_a_large_table(monkeypatch):
    task, workers = data(), LocalWorkers(1)
    before, private = task.train.values.copy(), weakref.ref(task.train.values)
    monkeypatch.setattr(CompetitionData, "is_large", True)

    Session(task, Store.in_memory(), workers).train(Spec.of(models.Linear()), "linear")
    total = workers.submit(lambda shared: np.nansum(shared.train.values), task, threads=1).result()
    workers.close()

    assert private() is None
    assert_array_equal(task.train.values, before)
    assert total == np.nansum(before)


def test_a_large_jobs_garbage_is_gone_before_the_next_job():
    def litter(shared):
        cycle = [np.ones(150_000_000)]
        cycle.append(cycle)

    task, workers = data(), LocalWorkers(1)
    workers.submit(litter, task, threads=1).result()
    resident = workers.submit(lambda shared: psutil.Process().memory_info().rss, task, threads=1).result()
    workers.close()

    assert resident < 600e6
