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

    for fit, valid in (*splits.pairs, *splits.blend_pairs):
        assert not set(FRAME["group"][fit]) & set(FRAME["group"][valid])


@pytest.mark.parametrize("folds", [Folds(4, time="day"), Folds(3, time="day", gap=2), Folds.holdout(0.3, time="day")])
def test_time_folds_fit_on_earlier_rows_only(folds):
    splits = folds.split(NUMBERS, FRAME)

    for fit, valid in (*splits.pairs, *splits.blend_pairs):
        assert len(fit)
        assert FRAME["day"][fit].max() + folds.gap < FRAME["day"][valid].min()
    assert splits.ordered


def test_a_horizon_validates_the_last_times_and_the_first_fold_only_fits_blends():
    splits = Folds(3, time="day", horizon=4, gap=1).split(NUMBERS, FRAME)

    def days(rows):
        return FRAME["day"][rows].min(), FRAME["day"][rows].max()

    assert [days(valid) for _, valid in splits.pairs] == [(18, 21), (22, 25), (26, 29)]
    assert [(days(fit), days(valid)) for fit, valid in splits.blend_pairs] == [
        ((18, 20), (22, 25)),
        ((18, 24), (26, 29)),
    ]
    assert (days(splits.covered), days(splits.scored)) == ((18, 29), (22, 29))


def test_a_splitter_gets_the_rows_in_time_order_and_keeps_its_gap():
    days = pd.DataFrame({"day": RNG.permutation(120)})
    splits = Folds.from_splitter(TimeSeriesSplit(3, gap=5), time="day").split(NUMBERS, days)

    for (fit, valid), theirs in zip(splits.pairs, TimeSeriesSplit(3, gap=5).split(days), strict=True):
        assert (sorted(days["day"][fit]), sorted(days["day"][valid])) == tuple(map(list, theirs))
    assert [days["day"][valid].min() - days["day"][fit].max() for fit, valid in splits.blend_pairs] == [6, 6]


def test_a_splitter_never_cuts_through_one_time():
    for fit, valid in Folds.from_splitter(TimeSeriesSplit(4), time="day").split(NUMBERS, FRAME).pairs:
        assert FRAME["day"][fit].max() < FRAME["day"][valid].min()


@pytest.mark.parametrize("n_pairs", [1, 3])
@pytest.mark.parametrize("shown", [["day"], []])
def test_forward_pairs_on_unsorted_rows_are_refitted(n_pairs, shown):
    day = FRAME["day"]
    pairs = [(day < start, day.between(start, start + 4)) for start in (15, 20, 25)][-n_pairs:]
    splits = Folds.from_splitter(pairs).split(NUMBERS, FRAME[shown])

    assert splits.ordered == bool(shown)
    assert splits.needs_refit == (bool(shown) or n_pairs > 1)


@pytest.mark.parametrize("n_groups", [40, 8000])
@pytest.mark.parametrize("seed", range(3))
def test_group_folds_share_a_rare_class_evenly(n_groups, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, n_groups, 20 * n_groups)
    y = (groups % 8 == 0).astype(float)
    splits = Folds(5, seed, group=groups).split(Target(Task("binary", (0, 1)), y[:, None]), pd.DataFrame(index=groups))

    for fit, valid in splits.pairs:
        assert not np.isin(groups[valid], groups[fit]).any()
        assert len(set(groups[valid][y[valid] == 1])) == pytest.approx(n_groups / 40, rel=0.05)
        assert len(valid) == pytest.approx(len(y) / 5, rel=0.15)


@pytest.mark.parametrize(
    ("folds", "n_pairs", "n_covered"),
    [
        (Folds(4, repeats=3), 12, 120),
        (Folds.holdout(0.25), 1, 30),
        (Folds.from_column("fold"), 3, 90),
    ],
)
def test_blend_folds_cover_each_predicted_row_once(folds, n_pairs, n_covered):
    splits = folds.split(CLASSES, FRAME)

    assert (len(splits.pairs), len(splits.covered)) == (n_pairs, n_covered)
    assert_array_equal(np.sort(np.concatenate([valid for _, valid in splits.blend_pairs])), splits.covered)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Folds(1), "2 or more"),
        (lambda: Folds(10, group="group"), "at least 10 groups"),
        (lambda: Folds(group="grop"), "Did you mean 'group'"),
        (lambda: Folds(40, time="day"), "distinct times"),
        (lambda: Folds.from_splitter([([0, 1], [1, 2])]), "leaks"),
        (lambda: Folds(4, time="day", horizon=8), "shorter horizon"),
        (lambda: Folds.from_splitter(KFold(3), time="day"), "later than some of its valid rows"),
        (lambda: Folds.from_column([0, 1]), "2 fold values for 120 rows"),
    ],
)
def test_impossible_folds_are_refused(make, message):
    with pytest.raises(StackerError, match=message):
        make().split(CLASSES, FRAME)
