"""Only the ratios of the weights matter."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import StackerError, features
from tests.samples import cross_fit, data, with_other_targets
from tests.zoo import ZOO, installed

BOOSTERS = [name for name in ("lightgbm", "xgboost", "catboost") if name in installed()]


def weighted(task, weight):
    return replace(task, target=replace(task.target, weight=weight))


@pytest.mark.parametrize("name", BOOSTERS)
def test_the_scale_of_the_weights_does_not_matter(name):
    task, weight = data(), np.random.default_rng(0).uniform(0.5, 1.5, 300)

    tiny, huge = (cross_fit(weighted(task, weight * scale), ZOO[name]).oof for scale in (1e-6, 1e9))

    assert_allclose(tiny, huge, atol=1e-6)


@pytest.mark.parametrize("name", BOOSTERS)
def test_rows_of_weight_zero_change_nothing(name):
    task, void = weighted(data(), np.arange(300) % 2.0), np.arange(0, 300, 2)
    values = task.train.values.copy()
    values[void] = values[void[::-1]]
    other = replace(with_other_targets(task, void), train=replace(task.train, values=values))

    assert_array_equal(*(cross_fit(each, ZOO[name], features.TargetEncode()).test for each in (task, other)))


def test_a_fold_with_nothing_to_learn_from_is_refused():
    task = data()
    weight = np.isin(np.arange(300), task.splits.pairs[0][1]) * 1.0

    with pytest.raises(StackerError, match="fold 1 trains on has weight 0"):
        cross_fit(weighted(task, weight), ZOO["lightgbm"])
