import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from stacker import Folds, StackerError
from stacker.core import Target, Task

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"group": RNG.integers(0, 9, 120), "day": RNG.integers(0, 30, 120), "fold": np.arange(120) % 4 - 1}
)
CLASSES = Target(Task("multiclass", (0, 1, 2)), RNG.integers(0, 3, (120, 1)).astype(float))
NUMBERS = Target(Task("regression"), RNG.normal(size=(120, 1)))


@pytest.mark.parametrize(("target", "splitter"), [(CLASSES, StratifiedKFold), (NUMBERS, KFold)])
def test_plain_folds_equal_scikit_learns(target, splitter):
    theirs = splitter(5, shuffle=True, random_state=42).split(FRAME, target.y)

    for ours, expected in zip(Folds(5, seed=42).split(target, FRAME).pairs, theirs, strict=True):
        assert_array_equal(ours[0], expected[0])
        assert_array_equal(ours[1], expected[1])


@pytest.mark.parametrize("folds", [Folds(3, group="group"), Folds(9, group="group"), Folds.holdout(0.5, group="group")])
def test_a_group_is_never_on_both_sides(folds):
    splits = folds.split(CLASSES, FRAME)

    for fit, held in (*splits.pairs, *splits.blend_pairs):
        assert not set(FRAME["group"][fit]) & set(FRAME["group"][held])


@pytest.mark.parametrize("folds", [Folds(4, time="day"), Folds(3, time="day", gap=2), Folds.holdout(0.3, time="day")])
def test_time_folds_fit_on_earlier_rows_only(folds):
    splits = folds.split(NUMBERS, FRAME)

    for fit, held in splits.pairs:
        assert FRAME["day"][fit].max() + folds.gap < FRAME["day"][held].min()
    for fit, held in splits.blend_pairs[1:]:
        assert FRAME["day"][fit].max() < FRAME["day"][held].min()
    assert splits.ordered
    assert len(splits.blend_pairs[0][0]) == 0


@pytest.mark.parametrize(
    ("folds", "n_pairs", "n_covered"),
    [
        (Folds(4, repeats=3), 12, 120),
        (Folds.holdout(0.25), 1, 30),
        (Folds.from_column("fold"), 3, 90),
        (Folds.from_splitter(TimeSeriesSplit(3)), 3, 90),
    ],
)
def test_blend_folds_cover_each_predicted_row_once(folds, n_pairs, n_covered):
    splits = folds.split(CLASSES, FRAME)

    assert (len(splits.pairs), len(splits.covered)) == (n_pairs, n_covered)
    assert_array_equal(np.sort(np.concatenate([held for _, held in splits.blend_pairs])), splits.covered)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Folds(1), "2 or more"),
        (lambda: Folds(10, group="group"), "at least 10 groups"),
        (lambda: Folds(group="grop"), "Did you mean 'group'"),
        (lambda: Folds(40, time="day"), "distinct times"),
        (lambda: Folds.from_splitter([([0, 1], [1, 2])]), "leaks"),
        (lambda: Folds.from_column([0, 1]), "2 fold values for 120 rows"),
    ],
)
def test_impossible_folds_are_refused(make, message):
    with pytest.raises(StackerError, match=message):
        make().split(CLASSES, FRAME)
