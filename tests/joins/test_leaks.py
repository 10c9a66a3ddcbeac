"""What must never reach a row: its target, predictions of it, and later events."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from stacker import StackerError, models

DAY = pd.Timedelta(days=1)


def guess(main, rng):
    return (0.3 + 0.3 * main["y"] + 0.2 * rng.uniform(-1, 1, len(main))).round(4)


FORBIDDEN = {
    "target column": lambda main, rng: main[["id", "y"]],
    "holds the target, as 'z'": lambda main, rng: main[["id"]].assign(
        z=main["y"].map({0: "n", 1: "p"}), w=main["x"] + 1
    ),
    "covers test but not train": lambda main, rng: main[["id"]].assign(z=main["y"])[200:],
    "covers test but not train by 'id'": lambda main, rng: main[["id", "store"]].assign(z=main["y"])[200:],
    "covers train but not test": lambda main, rng: main[["id"]].assign(z=guess(main, rng))[:200],
    "follow the target": lambda main, rng: main[["id"]].assign(a=guess(main, rng), b=guess(main, rng), fold=1),
    "predictions, as 'oof_1'": lambda main, rng: main[["id"]].assign(oof_1=rng.normal(size=len(main))),
    "holds the target, as 'v'": lambda main, rng: pd.concat([main[["id"]].assign(v=main["y"], k=k) for k in "ab"]),
}


@pytest.mark.parametrize("reason", FORBIDDEN)
def test_targets_and_predictions_are_not_joined_under_an_innocent_name(joined, main, rng, reason):
    found, ignored = joined(main, extra=FORBIDDEN[reason](main, rng))
    assert list(found) == ["store", "x"] and reason in ignored["extra.csv"]


BESIDE_PREDICTIONS = {
    "complement": lambda p, main: 1 - p,
    "class": lambda p, main: np.where(p > 0.45, "yes", "no"),
    "error": lambda p, main: main["y"] - p,
    "part": lambda p, main: np.where(main.index < 200, "train", "test"),
}


@pytest.mark.parametrize("beside", BESIDE_PREDICTIONS)
def test_predictions_are_known_beside_columns_that_restate_them(joined, main, rng, beside):
    p = guess(main, rng)
    _, ignored = joined(main, extra=main[["id"]].assign(a=p, b=BESIDE_PREDICTIONS[beside](p, main)))
    assert "predictions" in ignored["extra.csv"]


def test_predictions_are_known_in_long_form_and_as_logarithms(joined, main, rng):
    long = pd.concat([main[["id"]].assign(model=name, pred=guess(main, rng)) for name in "ab"])
    assert "predictions" in joined(main, extra=long)[1]["extra.csv"]
    main["y"] = np.exp(5 + main["x"])
    logged = main[["id"]].assign(a=5 + main["x"] + rng.normal(0, 0.3, len(main)))
    assert "predictions" in joined(main, extra=logged)[1]["extra.csv"]


def test_answers_are_known_in_other_forms(joined, main, rng):
    listed = main.loc[main["y"] == 1, ["id"]].assign(days=lambda rows: rng.integers(0, 99, len(rows)))
    masked = main[["id"]].assign(z=main["y"].map({0: "n", 1: "p"}).where(main.index < 200, "hidden"))
    _, ignored = joined(main, extra=listed, more=masked)
    assert "holds the target" in ignored["extra.csv"] and "holds the target" in ignored["more.csv"]
    main["y"] = rng.choice(list("abc"), len(main))
    _, ignored = joined(main, extra=main[["id"]].join(pd.get_dummies(main["y"], prefix="is", dtype=int)))
    assert "holds the target" in ignored["extra.csv"]


def test_a_cause_on_the_targets_scale_is_told_from_predictions(joined, main, rng):
    cause = rng.normal(size=len(main))
    main["y"] = main["x"] + cause + rng.normal(0, 0.3, len(main))
    noisy = main["y"] + rng.normal(0, 0.5, len(main))
    found, ignored = joined(main, extra=main[["id"]].assign(z=cause), more=main[["id"]].assign(w=noisy))
    assert list(found) == ["store", "x", "extra.z"] and "predictions" in ignored["more.csv"]


def test_a_keys_mean_target_is_refused_and_its_true_mean_is_joined(joined, main, rng):
    main["store"], truth = np.arange(len(main)) % 65 + 1, rng.normal(size=65)
    main["y"] = truth[main["store"] - 1] + rng.normal(size=len(main))
    found, ignored = joined(
        main,
        rates=main[:200].groupby("store", as_index=False).agg(rate=("y", "mean")),
        history=main[["store", "y"]].rename(columns={"y": "outcome"})[:200],
        stores=pd.DataFrame({"store": range(1, 66), "level": truth}),
    )
    assert list(found) == ["store", "x", "stores.level"]
    assert all("mean target" in ignored[name] for name in ("rates.csv", "history.csv"))


def test_a_rescaled_numeric_target_is_refused_even_if_named(joined, main, rng):
    main["y"] = rng.normal(size=len(main))
    with pytest.raises(StackerError, match=r"extra\.csv cannot be joined, since it holds the target"):
        joined(main, {"side_tables": ["extra.csv"]}, extra=main[["id"]].assign(z=np.exp(main["y"])))


def test_results_are_known_by_name_and_a_strong_feature_is_still_joined(joined, main, rng):
    strong = main[["id"]].assign(z=2 * main["y"] + rng.normal(size=len(main)))
    found, ignored = joined(main, extra=strong, **dict.fromkeys(["oof_lgb", "sub_2", "solution"], strong))
    assert list(found) == ["store", "x", "extra.z"] and ignored.keys() >= {"oof_lgb.csv", "solution.csv"}


def test_a_folds_targets_do_not_change_its_predictions(download, opened, main, rng):
    main["fold"] = np.arange(len(main)) % 2
    events = pd.DataFrame({"store": rng.integers(1, 31, 300), "amount": rng.normal(size=300)})
    changed = main.assign(y=np.where(main["fold"] == 0, 1 - main["y"], main["y"]))
    comps = [opened(download(rows, events=events), folds={"column": "fold"}) for rows in (main, changed)]
    first, second = (comp.train(models.KNN(n_neighbors=5)).oof[::2] for comp in comps)
    assert_array_equal(first, second)


@pytest.fixture
def dated(main):
    return main.assign(date=pd.date_range("2021-01-01", periods=len(main)))


@pytest.fixture
def visits(rng):
    times = pd.Timestamp("2020-12-01") + rng.integers(0, 330, 1200) * DAY
    columns = {"visit_id": 3 * np.arange(1200), "store": rng.integers(1, 31, 1200), "seen": times}
    return pd.DataFrame(columns | {"spent": rng.gamma(2, size=1200).round(2), "door": rng.choice(list("abc"), 1200)})


def earlier(rows, events, time="seen"):
    return [events[(events["store"] == row.store) & (events[time] < row.date)] for row in rows.itertuples()]


def test_under_time_folds_a_row_sees_the_events_before_it(joined, dated, visits):
    found, _ = joined(dated, visits=visits)
    seen = earlier(dated[::9], visits)
    assert_array_equal(found["visits.count"][::9], [len(each) for each in seen])
    assert_allclose(found["visits.max(spent)"][::9], [each["spent"].max() for each in seen])
    assert_allclose(found["visits.mean(spent)"][::9], [each["spent"].mean() for each in seen])
    assert_array_equal(found["visits.count(door=b)"][::9], [(each["door"] == "b").sum() for each in seen])
    assert_array_equal(found["visits.distinct(door)"][::9], [each["door"].nunique() for each in seen])
    waits = [(date - each["seen"].max()) / DAY for date, each in zip(dated["date"][::9], seen, strict=True)]
    assert_allclose(found["visits.since last"][::9], np.array(waits, float))


def test_a_row_reads_the_latest_texts_before_it(joined, dated, visits):
    visits["note"] = "a note on what was seen on the day " + visits["seen"].dt.strftime("%Y%m%d")
    found, _ = joined(dated, visits=visits)
    expected = [" ".join(sorted(each["note"], reverse=True)[:20]) for each in earlier(dated[::9], visits)]
    assert list(found["visits.text(note)"][::9].fillna("")) == expected


def test_later_events_change_nothing_over_any_hop(joined, dated, visits, rng):
    refunds = visits.sample(900, replace=True, random_state=0)[["visit_id", "seen"]].rename(columns={"seen": "paid"})
    refunds = refunds.assign(paid=refunds["paid"] + rng.integers(0, 40, 900) * DAY, sum=rng.normal(size=900))
    items = pd.DataFrame({"visit_id": rng.choice(visits["visit_id"], 2000), "price": rng.normal(size=2000)})
    audits = pd.DataFrame({"store": range(1, 31), "held": visits["seen"][:30], "grade": rng.normal(size=30)})
    before, ignored = joined(dated, visits=visits, refunds=refunds, items=items, audits=audits)
    now = dated["date"][120]
    is_late = visits["seen"] > now
    items.loc[items["visit_id"].isin(visits["visit_id"][is_late]), "price"] += 50
    visits.loc[is_late, "spent"] += 50
    refunds.loc[refunds["paid"] > now, "sum"] += 50
    audits.loc[audits["held"] > now, "grade"] += 50
    after, _ = joined(dated, visits=visits, refunds=refunds, items=items, audits=audits)
    shared = [name for name in before if name in after]
    assert_frame_equal(before[shared][:121], after[shared][:121], check_exact=True)
    for name in ("visits.max(spent)", "refunds.max(sum)", "items.max(price)", "audits.grade"):
        assert after[name][121:].max() > 40 > before[name].max() and not ignored


def test_an_undated_line_takes_the_date_of_its_order(joined, dated, visits, rng):
    lines = visits[["store", "visit_id", "spent"]].sample(1500, replace=True, random_state=0)
    found, _ = joined(dated, lines=lines, visits=visits[["visit_id", "seen", "door"]])
    expected = earlier(dated[::9], lines.merge(visits[["visit_id", "seen"]]))
    assert_array_equal(found["lines.count"][::9], [len(each) for each in expected])


def test_events_that_end_with_train_are_as_old_for_every_row_as_for_test(joined, dated, visits):
    visits = visits[visits["seen"] < dated["date"][200]]
    found, _ = joined(dated, visits=visits)
    expected = earlier(dated[::9].assign(date=dated["date"] - 59 * DAY), visits)
    assert_array_equal(found["visits.count"][::9], [len(each) for each in expected])


def test_a_calendar_is_joined_on_the_rows_own_date(joined, dated, rng):
    calendar = pd.DataFrame({"date": pd.date_range("2020-12-01", periods=400), "heat": rng.normal(size=400)})
    assert_allclose(joined(dated, calendar=calendar)[0]["calendar.heat"], calendar["heat"][31:291])


def test_times_may_be_numbers_and_those_that_cannot_be_compared_keep_a_table_out(joined, dated, visits):
    numbered = visits.assign(seen=visits["seen"].dt.strftime("%Y%m%d")).rename(columns={"seen": "day"})
    found, _ = joined(dated, visits=numbered)
    assert_array_equal(found["visits.count"][::9], [len(each) for each in earlier(dated[::9], visits)])
    found, ignored = joined(dated, visits=numbered.assign(day=visits["seen"].dt.day_of_year))
    assert "visits.count" not in found and "cannot be compared" in ignored["visits.csv"]


def test_joined_dates_do_not_turn_the_folds_into_time_folds(download, opened, main):
    entered = main[["id"]].assign(date=pd.date_range("2021-01-01", periods=len(main)))
    comp = opened(download(main, entered=entered))
    assert "entered.date" in comp.dataset.train and not comp.splits.ordered


def test_test_targets_under_a_key_of_two_columns_are_not_aggregated_by_one(joined, main, rng):
    main["item"] = rng.permutation(len(main)) // 30
    main["store"] = main.groupby("item").cumcount()
    found, ignored = joined(main, extra=main[200:][["store", "item"]].assign(z=main["y"]))
    assert list(found) == ["store", "x", "item"] and "covers test but not train" in ignored["extra.csv"]


def test_a_later_outcome_that_is_keyed_by_the_rows_date_stays_hidden(joined, dated, rng):
    outcomes = dated[["store", "date"]].assign(closed=dated["date"] + 9 * DAY, z=rng.normal(size=len(dated)))
    assert "outcomes.z" not in joined(dated, outcomes=outcomes)[0]
