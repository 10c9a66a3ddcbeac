"""Distances to each class's nearest rows."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from stacker import StackerError, features
from stacker.core import Table, Target, Task
from stacker.features.nearest import ClassIndex


def points_and_classes(n, width=6):
    rng = np.random.default_rng(0)
    return np.rint(rng.normal(size=(n, width)) * 200).astype(np.float32), rng.integers(3, size=n)


def brute_force(queries, points, classes, n):
    return np.stack([np.sort(cdist(queries, points[classes == code]), axis=1)[:, :n] for code in range(3)], axis=1)


def test_few_rows_are_searched_exactly_and_none_is_its_own_neighbour():
    points, classes = points_and_classes(700)
    index, expected = ClassIndex.fit(points, classes, 3, 0), brute_force(points, points, classes, 4)
    is_own = (classes[:, None] == np.arange(3))[:, :, None]

    assert index.distances(points, 4) == pytest.approx(expected, rel=1e-6)
    assert index.distances(points, 3, skip_own=True) == pytest.approx(
        np.where(is_own, expected[:, :, 1:], expected[:, :, :3]), rel=1e-6
    )


def test_many_rows_are_searched_nearly_exactly_whatever_the_batch():
    points, classes = points_and_classes(20_300, width=10)
    queries, points, classes = points[:300], points[300:], classes[300:]
    index = ClassIndex.fit(points, classes, 3, 0)

    found = index.distances(queries, 3)

    assert len(index.centres) > 1
    assert np.isclose(found, brute_force(queries, points, classes, 3), rtol=1e-5).mean() > 0.95
    assert np.array_equal(found[:20], np.vstack([index.distances(queries[[row]], 3) for row in range(20)]))
    assert index.distances(points[:0], 3).shape == (0, 3, 3)


@pytest.mark.parametrize("space", ["scaled", "log", "cosine"])
def test_rows_of_one_group_do_not_see_each_other(space):
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 2
    table = Table.of_numbers(rng.poisson(3, (200, 8))[groups])
    target = Target(Task("binary", (0, 1)), rng.integers(2, size=(200, 1)).astype(float)[groups])

    def correlation(rows):
        made = features.Distances(space, sizes=[1]).fit_step(rows, target, 0)[0]
        return np.corrcoef(made.values[:, made.position(f"{space}_distance1(1)")], target.y)[0, 1]

    assert correlation(table) < -0.9
    assert abs(correlation(replace(table, groups=groups))) < 0.2


@pytest.mark.parametrize(("keywords", "cause"), [({"spaces": "cos"}, "cosine"), ({"sizes": [0]}, "from 1")])
def test_other_settings_are_refused(keywords, cause):
    with pytest.raises(StackerError, match=cause):
        features.Distances(**keywords)
