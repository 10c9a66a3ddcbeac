"""With no folds named, they imitate how test differs from train."""

import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import root_mean_squared_error

from stacker import Competition, Folds, blends, models
from stacker.core import log


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    caplog.set_level(logging.INFO)
    return caplog


def sales(n_days=120):
    """Three shops with a trend, in shuffled order."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"number": np.repeat(np.arange(n_days), 3), "shop": list("abc") * n_days})
    rows = rows.assign(x=rng.normal(size=len(rows)), y=rows["number"] / 10 + rng.normal(size=len(rows)))
    return rows.sample(frac=1, random_state=0, ignore_index=True)


def split(rows, is_test, drop=("number",)):
    rows = rows.drop(columns=list(drop))
    return {"train": rows[~is_test], "test": rows[is_test].drop(columns="y"), "target": "y", "metric": "rmse"}


def dates(numbers):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers, unit="D")


def spans(comp, numbers):
    return [(numbers[fit].max(), numbers[valid].min(), numbers[valid].max()) for fit, valid in comp.splits.pairs]


TIMES = {
    "dates": lambda n: {"sold": dates(n)},
    "text dates": lambda n: {"sold": dates(n).dt.strftime("%d/%m/%Y")},
    "week numbers": lambda n: {"WEEK_NUM": n},
    "seconds": lambda n: {"TransactionDT": 86_400 * n},
    "year and month": lambda n: {"year": 2000 + (n + 7) // 12, "month": 1 + (n + 7) % 12},
    "integer dates": lambda n: {"fecha": dates(n).dt.strftime("%Y%m%d").astype(int)},
    "odd text dates": lambda n: {"sold": dates(n).dt.strftime("%d%b%Y")},
    "year and week": lambda n: {"sale_year": 2000 + n // 52, "sale_week": 1 + n % 52},
    "month names": lambda n: {"Year": 2000 + (n + 7) // 12, "Month": dates(15 + (n + 7) % 12 * 30).dt.strftime("%b")},
    "end of the id": lambda n: {"id": n.index.astype(str) + "_" + dates(n).dt.strftime("%Y-%m-%d")},
    "quarters": lambda n: {"period": (1990 + n // 4).astype(str) + "Q" + (1 + n % 4).astype(str)},
}
# Where history is long enough, folds start whole years before test, which starts at 110. The latest times fill up.
SEASONAL_STARTS = {
    "week numbers": [58, 90, 100],
    "year and week": [58, 90, 100],
    "year and month": [54, 64, 74, 86, 98],
    "month names": [54, 64, 74, 86, 98],
    "quarters": [58, 68, 78, 88, 98],
}


@pytest.mark.parametrize("spelling", TIMES)
def test_a_later_test_set_gets_time_folds_with_its_horizon(make, said, spelling):
    rows = sales()
    later = rows["number"] >= 110
    comp = make(**split(rows.assign(**TIMES[spelling](rows["number"])), later), folds=None)

    starts = SEASONAL_STARTS.get(spelling, range(60, 110, 10))
    assert spans(comp, rows["number"][~later].to_numpy()) == [(k - 1, k, k + 9) for k in starts]
    assert "since test is later than train" in said.text


def test_dates_in_the_id_give_time_folds(make):
    rows = sales().query("shop == 'a'")
    rows = rows.assign(id=dates(rows["number"]).dt.strftime("%Y-%m-%d"))
    assert make(**split(rows, rows["number"] >= 110), folds=None).splits.ordered


@pytest.mark.parametrize(
    ("end", "start", "folds", "expected"),
    [
        (105, 110, None, [(k - 6, k, k + 9) for k in range(55, 105, 10)]),
        (80, 80, None, [(19, 20, 39), (39, 40, 59), (59, 60, 79)]),
        (80, 80, 4, [(k - 1, k, k + 15) for k in range(16, 80, 16)]),
        (110, 110, {"time": "sold", "n": 2}, [(89, 90, 99), (99, 100, 109)]),
    ],
    ids=["gap", "short history", "number asked for", "column asked for"],
)
def test_time_folds_follow_the_gap_and_the_history(make, end, start, folds, expected):
    rows = sales().query(f"number < {end} or number >= {start}")
    later = rows["number"] >= start
    comp = make(**split(rows.assign(sold=dates(rows["number"])), later), folds=folds)
    assert spans(comp, rows["number"][~later].to_numpy()) == expected


def test_series_that_end_on_different_days_are_validated_at_their_own_ends(make):
    rows = sales()
    later, shifted = rows["number"] >= 110, rows["number"] + rows["shop"].map({"a": 0, "b": 30, "c": 60})
    comp = make(**split(rows.assign(sold=dates(shifted)), later), folds=None)
    assert spans(comp, rows["number"][~later].to_numpy()) == [(k - 1, k, k + 9) for k in range(60, 110, 10)]


def test_folds_are_inferred_again_once_the_data_says_otherwise(make):
    rows = sales()
    assert not make(**split(rows.assign(code=rows["number"]), rows["number"] >= 110), folds=None).splits.ordered
    assert make(**split(rows.assign(day=rows["number"]), rows["number"] >= 110), folds=None).splits.ordered


@pytest.mark.parametrize("where", ["id", "train only"])
def test_an_entity_that_is_no_feature_gives_group_folds(make, where):
    rows = sales()
    patient = rows["number"] // 4
    data = split(
        rows.assign(id="P" + patient.astype(str) + "_" + rows.index.astype(str)) if where == "id" else rows,
        patient >= 24,
    )
    if where == "train only":
        data["train"] = data["train"].assign(patient_id=patient)
    patients = patient[patient < 24].to_numpy()
    assert all(not set(patients[fit]) & set(patients[valid]) for fit, valid in make(**data, folds=None).splits.pairs)


def test_rows_without_a_time_are_only_fitted_on(make):
    rows = sales()
    data = split(rows.assign(sold=dates(rows["number"]).mask(rows["number"] == 100)), rows["number"] >= 110)
    comp = make(**data, folds=None)
    assert comp.splits.ordered
    assert data["train"]["sold"].iloc[comp.splits.covered].notna().all()


def test_models_and_blends_are_scored_on_the_same_later_rows(make):
    rows = sales()
    data = split(rows.assign(sold=dates(rows["number"])), rows["number"] >= 110)
    comp = make(**data, folds=None)
    made = comp.train_all({"linear": models.Linear(knots=0), "knn": models.KNN()})
    made.append(comp.blend(blends.Linear("simplex"), name="blend"))
    made.append(comp.blend(blends.Mean(), ["blend", "knn"]))

    scored = rows["number"][data["train"].index].between(70, 109).to_numpy()
    for each in made:
        assert each.score == pytest.approx(root_mean_squared_error(data["train"]["y"][scored], each.oof[scored]))
        assert len(each.fold_scores) == 4


@pytest.mark.parametrize("spell", [lambda n: n, lambda n: "P" + n.astype(str)], ids=["numbers", "text"])
def test_other_entities_in_test_get_group_folds_by_the_coarsest(make, spell):
    rows = sales()
    rows = rows.assign(visit=spell(rows["number"]), patient=spell(rows["number"] // 10))
    data = split(rows, rows["number"] >= 90)
    comp = make(**data, folds=None)

    patients = data["train"]["patient"].to_numpy()
    assert all(not set(patients[fit]) & set(patients[valid]) for fit, valid in comp.splits.pairs)
    assert not comp.splits.ordered
    assert "patient" not in comp.opened.data.train.names


def test_few_groups_give_as_many_folds_and_say_so(make, said):
    rows = sales()
    data = split(rows.assign(product=rows["number"] // 24), rows["number"] >= 96)
    assert len(make(**data, folds=None).splits.pairs) == 4
    assert len(make(**data, folds={"n": 5}).splits.pairs) == 4
    assert "Only 4 of the 5 folds" in said.text


@pytest.mark.parametrize("n_years", [2, 3, 4])
@pytest.mark.parametrize("folds", [None, 5])
def test_few_times_give_a_fold_for_each_but_the_first(make, n_years, folds):
    rows = sales(20 * n_years + 20)
    data = split(rows.assign(year=2000 + rows["number"] // 20), rows["number"] >= 20 * n_years)
    comp = make(**data, folds=folds)

    assert spans(comp, data["train"]["year"].to_numpy() - 2000) == [(k - 1, k, k) for k in range(1, n_years)]
    comp.train_all({"linear": models.Linear(), "knn": models.KNN()})
    assert np.isfinite(comp.blend(blends.Linear()).score)


def test_copies_stay_in_one_fold_only_if_test_lacks_them(make):
    rows = pd.concat([sales()] * 3).reset_index(names="row").assign(serial=np.random.default_rng(0).permutation(1080))
    apart = split(rows, rows["row"] >= 300, drop=["number", "row"])
    shared = split(rows, rows.index % 7 == 0, drop=["number", "row"])

    def shares_copies(data):
        x = data["train"]["x"].to_numpy()
        return [bool(set(x[fit]) & set(x[valid])) for fit, valid in make(**data, folds=None).splits.pairs]

    assert not any(shares_copies(apart))
    assert all(shares_copies(shared))


@pytest.mark.parametrize("seed", range(5))
def test_a_shuffled_test_set_keeps_the_plain_folds(make, seed):
    rows, rng = sales(), np.random.default_rng(seed)
    is_test = pd.Series(rng.random(len(rows)) < 0.3)
    columns = {"sold": dates(rows["number"]), "week": rows["number"] // 7, "user": rng.integers(0, 150, len(rows))}
    columns |= {"shop": rows["shop"].mask(is_test, rows["shop"].str.upper()), "row": np.argsort(np.argsort(is_test))}
    data = split(rows.assign(**columns), is_test)
    assert make(**data, folds=None).store.key == make(**data, folds=Folds(5, seed=42)).store.key


@pytest.mark.parametrize("plain", [{"time": ""}, {"group": ""}, Folds(5)])
def test_plain_folds_can_be_asked_for_and_then_carry_over(make, plain):
    rows = sales()
    data = split(rows.assign(sold=dates(rows["number"])), rows["number"] >= 110)
    assert make(**data, folds=None).splits.ordered
    first, again = make(**data, folds=plain), make(**data, folds=None)
    assert not again.splits.ordered
    assert again.store.key == first.store.key


def test_inferred_folds_carry_over_and_can_be_changed(make):
    rows = sales()
    data = split(rows.assign(sold=dates(rows["number"])), rows["number"] >= 110)
    first = make(**data, folds=None)
    assert {make(**data, folds=again).store.key for again in (None, {"time": "sold"})} == {first.store.key}
    assert [len(valid) for _, valid in make(**data, folds={"n": 3}).splits.pairs] == [30] * 3
    assert [len(valid) for _, valid in make(**data, folds=None).with_holdout(0.3).splits.pairs] == [30] * 3


@pytest.mark.parametrize("in_test", ["nothing", "first day", "zeros", "mean"])
def test_a_lag_that_test_cannot_have_is_no_feature(make, said, tmp_path, in_test):
    rows = sales()
    later, lag = rows["number"] >= 110, rows["y"] + 0.3 * rows["x"]
    lag = lag.mask(
        rows["number"] >= 110 + (in_test == "first day"), {"zeros": 0, "mean": lag[~later].mean()}.get(in_test, np.nan)
    )
    comp = make(**split(rows.assign(day=rows["number"], lag=lag), later), folds=None)

    assert "'lag' is filled in train but not in test" in said.text
    assert "lag" not in Competition.open(tmp_path / "work").opened.data.train.names
    assert root_mean_squared_error(rows["y"][later], comp.train(models.Linear(knots=0)).test) < 1.3


def test_fold_values_may_cover_rows_without_a_target(make):
    rows = sales()
    rows.loc[::5, "y"] = np.nan
    kept = rows["number"][rows["y"].notna()].to_numpy()
    halves = [np.flatnonzero(rows["number"] % 2 == k) for k in (0, 1)]
    for folds in (Folds.from_column(rows["number"] % 2), [halves[::-1], halves]):
        comp = make(train=rows, test=rows.drop(columns="y"), target="y", folds=folds)
        assert_array_equal(comp.splits.pairs[0][1], np.flatnonzero(kept % 2 == 0))


def test_the_metric_carries_over_with_its_task(make):
    rows = sales().assign(y=lambda rows: rows["number"] // 30)
    data = {"train": rows, "test": rows.drop(columns="y"), "target": "y", "folds": None}
    first = make(**data, metric="mae")
    assert make(**data).store.key == first.store.key
    assert make(**data | {"train": rows[:300]}).metric.name == "mae"
    other = rows.rename(columns={"number": "a", "shop": "b", "x": "c"})[:200]
    assert make(train=other, test=other.drop(columns="y"), target="y").metric.name != "mae"
