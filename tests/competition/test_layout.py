import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stacker import Competition, Folds, StackerError
from tests import samples

TRAIN, TEST, _ = samples.frames()


def with_column(name, values):
    return {"train": TRAIN.assign(**{name: values(TRAIN["id"])}), "test": TEST.assign(**{name: values(TEST["id"])})}


def keeps_groups_apart(comp, groups):
    return all(not set(groups[fit]) & set(groups[valid]) for fit, valid in comp.splits.pairs)


@pytest.mark.parametrize("as_values", [False, True])
def test_a_fold_column_is_never_a_feature(make, zoo, tmp_path, as_values):
    data = with_column("kfold", lambda ids: ids % 4)
    comp = make(**data, folds=Folds.from_column(data["train"]["kfold"] if as_values else "kfold"))

    for again in (comp, make(**data, folds=None), Competition.open(tmp_path / "work")):
        assert "kfold" not in again.opened.data.train.names
        assert_array_equal(again.splits.pairs[1][1], np.arange(1, 300, 4))
    assert zoo(comp)[0].predict(TEST).shape == (100,)


def test_a_group_column_is_a_feature_only_if_test_shares_groups(make):
    apart = make(**with_column("user", lambda ids: ids // 10), folds=Folds(3, group="user"))
    shared = make(**with_column("user", lambda ids: ids % 30), folds=Folds(3, group="user"))
    assert "user" not in apart.opened.data.train.names
    assert "user" in shared.opened.data.train.names


@pytest.mark.parametrize("again", [None, {}, {"seed": 3}, {"group": "tenure"}])
def test_a_second_run_keeps_the_folds(make, again):
    first = make(folds=Folds(4, seed=1, group="tenure"))
    assert make(folds=again).store.key == first.store.key


@pytest.mark.parametrize("group", ["tenure", TRAIN["tenure"].to_numpy()], ids=["name", "values"])
def test_another_number_of_folds_keeps_the_groups(make, group):
    make(folds=Folds(4, group=group))
    comp = make(folds={"n": 3, "seed": 5})
    assert len(comp.splits.pairs) == 3
    assert keeps_groups_apart(comp, TRAIN["tenure"].to_numpy())
    assert not keeps_groups_apart(make(folds={"group": ""}), TRAIN["tenure"].to_numpy())


def test_time_folds_outlive_a_change_of_rows(make):
    make(folds=Folds(3, time="id"))
    comp = make(train=TRAIN[:250], folds=None)
    assert [fit.max() < valid.min() for fit, valid in comp.splits.pairs] == [True] * 3


def test_folds_that_cannot_be_carried_over_are_refused_not_dropped(make):
    make(folds=Folds(3, group=np.arange(300) // 7))
    with pytest.raises(StackerError, match="no longer fit"):
        make(train=TRAIN[:250], folds=None)


def test_dates_as_ids_order_time_folds_by_date_not_by_spelling(make):
    days = pd.Series(pd.date_range("2020-01-01", periods=400).strftime("%d/%m/%Y"))
    comp = make(**with_column("id", lambda ids: days[ids]), folds=Folds(3, time="id"))
    assert all(fit.max() < valid.min() for fit, valid in comp.splits.pairs)


def test_damaged_group_folds_do_not_turn_into_plain_ones(make):
    comp = make(folds=Folds(3, group="tenure"))
    next(comp.store.folder.glob("folds/*/folds.npz")).write_bytes(b"")
    with pytest.raises(StackerError, match="damaged"):
        make(folds=None)
    assert make(folds=Folds(3, group="tenure")).store.key == make(folds=None).store.key == comp.store.key
