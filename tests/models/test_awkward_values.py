"""Large whole numbers, enormous cells, wild targets, and the scales of weights and targets, for every model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

from stacker import features, models
from stacker.core import Table, Target, Task
from stacker.features.cleaning import target_bounds
from tests.samples import cross_fit, data, frames, problem_of
from tests.zoo import ZOO, installed, model_for

REGRESSION = Task("regression")
FOREST = RandomForestRegressor(5)
OWN = [name for name in ("linear", "knn", "kernel", "network", "extra_trees", "random_forest") if name in installed()]
STEPS = [features.Arithmetic(most=3), features.Neighbours(), features.Rotate(), features.GroupStats()]
STEPS += [features.Distances()]
STEPS += [features.TargetEncode("city")]
CANDIDATES = {name: (model_for(name, REGRESSION), []) for name in installed()}
CANDIDATES |= {"ridge": (Ridge(), []), "forest": (FOREST, []), "steps": (ZOO["lightgbm"], STEPS)}
TREES = {name: ZOO[name] for name in ("xgboost", "catboost", "extra_trees") if name in installed()}
TREES |= {"forest": FOREST, "pipeline": make_pipeline(SimpleImputer(), FOREST)}
TREES |= {"stopping": make_pipeline(SimpleImputer(), XGBRegressor(n_estimators=20, early_stopping_rounds=3))}


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize(
    "levels",
    [
        [20230127, 20230128, 20230129, 20230130],
        [0, 10**15 + 1, 10**15 + 2, 10**15 + 3, 5 * 10**15],
        [1e40, 2e40, 3e40, 4e40],
        [1e-9, 2e-9, 3e-9, 4e-9],
    ],
)
def test_trees_keep_neighbouring_values_apart(name, levels):
    frame = pd.DataFrame({"x": np.resize(levels, 160)})
    y = 1.0 * (frame["x"] == levels[1])

    outcome = cross_fit(problem_of(frame.assign(y=y), frame[:8], target="y", task="regression"), TREES[name])

    assert_allclose(outcome.test[:, 0], y[:8], atol=0.15)


@pytest.mark.parametrize("name", CANDIDATES)
def test_enormous_cells_count_as_missing_ones(name):
    def outcome(in_train, in_test):
        train, test, _ = frames("regression", n=150)
        train.loc[train.index[:2], "a"], test.loc[test.index[:4], ["a", "b"]] = in_train, np.c_[in_test, in_test]
        return cross_fit(problem_of(train, test), *CANDIDATES[name])

    enormous, missing = outcome([1e39, -1e250], [1e39, -1e300, 1e15, np.inf]), outcome(np.nan, [np.nan] * 4)

    assert_array_equal(enormous.oof, missing.oof)
    assert_array_equal(enormous.test, missing.test)


@pytest.mark.parametrize("name", ["knn", "linear", "ridge"])
@pytest.mark.parametrize("spoil", [lambda a: a * 1e200, lambda a: a.mask(a.index == 5, 1e15)], ids=["unit", "one cell"])
def test_a_large_unit_or_a_placeholder_does_not_flatten_its_column(name, spoil):
    train, test, _ = frames("regression")
    spoilt = problem_of(train.assign(a=spoil(train["a"])), test)

    errors = [cross_fit(task, *CANDIDATES[name]).oof - task.target.values for task in (data("regression"), spoilt)]

    assert np.abs(errors[1]).mean() < 1.2 * np.abs(errors[0]).mean()


@pytest.mark.parametrize("name", [*OWN, "steps"])
def test_the_scales_of_target_and_weights_do_not_matter(name):
    task, weight = data("regression", n=150), np.random.default_rng(0).uniform(0.5, 1.5, 150)
    model, steps = CANDIDATES["linear"][0] if name == "steps" else CANDIDATES[name][0], CANDIDATES[name][1]

    plain, tiny = (
        cross_fit(replace(task, target=Target(REGRESSION, task.target.values * unit, weight * unit)), model, steps).oof
        for unit in (1, 2.0**-50)
    )

    assert np.abs(tiny * 2.0**50 - plain).mean() < (0.25 if "_" in name else 1e-3)  # Forests break ties by rounding.


@pytest.mark.parametrize("name", CANDIDATES)
def test_neither_features_nor_targets_of_weightless_rows_count(name):
    task, void = data("regression", n=150), np.arange(150) % 3 == 0
    task = replace(task, target=replace(task.target, weight=1.0 - void))
    values = task.train.values.copy()
    values[void, 0] += 50
    spoilt = replace(task.target, values=task.target.values + 100 * void[:, None])
    other = replace(task, train=replace(task.train, values=values), target=spoilt)

    assert_array_equal(cross_fit(task, *CANDIDATES[name]).test, cross_fit(other, *CANDIDATES[name]).test)


@pytest.mark.parametrize("name", [*OWN, "no_weights", "pipeline"])
def test_light_rows_hardly_teach(name):
    task, light = data("regression"), np.arange(300) % 2 == 0
    target = Target(REGRESSION, task.target.values + 6 * light[:, None], np.where(light, 0.01, 1))

    assert abs((cross_fit(replace(task, target=target), *CANDIDATES[name]).oof - task.target.values).mean()) < 0.6


def test_neighbours_are_averaged_by_weight():
    table = Table.of_numbers(np.array([[0.0], [1], [2], [50]]))
    target = Target(REGRESSION, np.array([[0.0], [10], [20], [99]]), np.array([1.0, 1, 8, 1]))

    transform = features.Neighbours(["x0"], sizes=[3]).fit_step(table, target, 0)[1]

    assert transform(table).values[0, 1] == pytest.approx(17)


@pytest.mark.parametrize("name", [*OWN, "linear_path", "steps"])
def test_a_wild_target_does_little_harm_under_an_absolute_error(name):
    task = data("regression", metric="mae")
    values = task.target.values.copy()
    values[[5, 6]] = [[1e9], [-1e7]]
    model, steps = CANDIDATES.get(name, (models.Linear(), []))
    model = ZOO["linear"] if name == "steps" else model

    clean, wild = (
        np.abs(cross_fit(each, model, steps).oof - task.target.values).mean()
        for each in (task, replace(task, target=Target(REGRESSION, values)))
    )

    assert wild < 1.3 * clean


def test_large_targets_that_similar_rows_share_are_not_wild():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1000, 3)), rng.normal(size=(1000, 1))
    x[:20, 1], y[:20], y[500] = 9, y[:20] + 500, 1e9

    low, high = target_bounds(Table.of_numbers(x), Target(REGRESSION, y))

    assert (low, high) == (y.min(), y[:20].max())
