from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest

from stacker import Folds, StackerError, features, models
from stacker.folds import inner_ids
from stacker.testing import check_step
from tests.samples import cross_fit, data, frames, problem_of, with_other_targets

STEPS = [
    features.TargetEncode(order=3, counts=True),
    features.Count(order=2),
    features.Categories(order=2),
    features.Arithmetic(),
    features.GroupStats(),
    features.Neighbours(),
    features.Distances(["scaled", "log", "cosine"]),
    features.Rotate(),
    features.Codes(),
    features.Select(["a", "city"]),
    features.Drop("b"),
    features.Tfidf("city"),
    features.Tfidf("city", components=2),
    features.TextScore("city"),
    features.Transformer(PCA(2)),
    features.Transformer(SelectKBest(k=1), columns=["a", "count"]),
]
MODEL = models.LightGBM(n_estimators=10, min_child_samples=5)


@pytest.mark.parametrize("step", STEPS, ids=repr)
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multitarget"])
def test_every_step_keeps_the_contract(step, kind):
    is_single_target = isinstance(getattr(step, "transformer", None), SelectKBest)
    check_step(step, task="regression" if is_single_target and kind == "multitarget" else kind)


def test_the_engine_fits_steps_without_the_folds_own_targets():
    task, steps = data(), [features.TargetEncode(order=2), features.Neighbours(), features.Rotate()]
    valid = task.splits.pairs[0][1]

    before, after = (cross_fit(version, MODEL, steps).oof for version in (task, with_other_targets(task, valid)))

    assert_array_equal(before[valid], after[valid])
    assert not np.array_equal(before, after)


@pytest.mark.parametrize("folds", [Folds(3), Folds(3, group="tenure"), Folds(3, time="tenure")])
def test_target_encoding_matches_a_plain_loop(folds):
    task = data("regression", folds=folds)
    frame, y, ids = task.train.frame, task.target.y, inner_ids(task.train, 10, 0)

    table, transform = features.TargetEncode(["city", "b"], order=2, smoothing=3).fit_step(task.train, task.target, 0)

    def expected(row, visible):
        same = visible & (frame["city"] == row["city"]) & (frame["b"].fillna(99) == np.nan_to_num(row["b"], nan=99))
        return (y[same] - y[visible].mean()).sum() / (same.sum() + 3) if same.any() else 0

    train_rows = [expected(row, ids < ids[i] if folds.time else ids != ids[i]) for i, row in frame.iterrows()]
    new_rows = [expected(row, ids >= 0) for _, row in task.test.frame.iterrows()]
    assert table.names[-1] == "mean(city, b)"
    assert_allclose(table.values[:, -1], train_rows, atol=1e-5)
    assert_allclose(transform(task.test).values[:, -1], new_rows, atol=1e-5)


def test_counts_are_of_other_train_rows():
    task = data()
    sizes = task.train.frame["city"].astype(str).value_counts()

    table, transform = features.Count("city").fit_step(task.train, task.target, 0)

    assert_allclose(np.expm1(table.values[:, -1]), sizes[task.train.frame["city"].astype(str)] - 1, rtol=1e-5)
    seen = sizes.reindex(task.test.frame["city"].astype(str), fill_value=0)
    assert_allclose(np.expm1(transform(task.test).values[:, -1]), seen, rtol=1e-5)


@pytest.mark.parametrize(
    "step", [features.TargetEncode(order=2), features.Neighbours(["a", "b"]), features.TextScore("city")], ids=repr
)
def test_a_train_row_does_not_see_its_own_target(step):
    task = data("regression")
    changed = replace(task.target, values=task.target.values + 100 * (np.arange(300) == 5)[:, None])

    before, after = (step.fit_step(task.train, target, 0)[0].values[5] for target in (task.target, changed))

    assert_allclose(before, after, atol=1e-4)


def test_arithmetic_finds_the_ratio_behind_the_target():
    train, test, _ = frames("regression", n=1500)
    train["p"], train["q"] = np.random.default_rng(0).uniform(1, 10, (2, 1500))
    train["y"] = np.sin(4 * np.log(train["p"] / train["q"]))
    task = problem_of(train, test.assign(p=1.0, q=1.0))

    table = features.Arithmetic(most=1).fit_step(task.train, task.target, 0)[0]

    assert table.names[-1] in ("p / q", "q / p")


def test_an_unknown_column_is_named():
    task = data()

    with pytest.raises(StackerError, match="Did you mean 'city'"):
        features.Count("City").fit_step(task.train, task.target, 0)
