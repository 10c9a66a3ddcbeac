import numpy as np
import pandas as pd
import pytest

from stacker import Folds, StackerError, features, models
from stacker.forecasting.timeline import Timeline
from tests.panels import competition, daily, grid, monthly, split

N = np.arange(60)
MONTHS, DAYS = pd.date_range("2015-01-01", periods=60, freq="MS"), pd.date_range("2019-12-01", periods=60)
WEEKS = pd.date_range("2020-01-06", periods=60, freq="7D").isocalendar()
HOURS, YEARS = pd.date_range("2020-01-01", periods=60, freq="h"), pd.date_range("2010-01-01", "2019-12-31")
TIMES = {
    "hours": ({"t": HOURS}, "1 hour", 24 * 364),
    "quarter hours": ({"t": pd.date_range("2020-01-01", periods=60, freq="15min")}, "15 minutes", 96 * 364),
    "days as numbers": ({"t": DAYS.strftime("%Y%m%d").astype(int)}, "1 day", 364),
    "month ends": ({"t": MONTHS - pd.Timedelta(days=1)}, "1 month", 12),
    "year and month": ({"year": MONTHS.year, "month": MONTHS.strftime("%b")}, "1 month", 12),
    "year and week, with a 53rd": ({"year": WEEKS["year"].array, "week": WEEKS["week"].array}, "1 week", 52),
    "quarters": ({"t": [f"{2000 + n // 4}Q{1 + n % 4}" for n in N]}, "1 quarter", 4),
    "counted weeks": ({"week_no": N + 5}, "1 week", 52),
    "labelled days": ({"d": [f"d_{n + 1}" for n in N]}, "1 day", 364),
    "months from a spreadsheet": ({"t": MONTHS.strftime("%b-%y")}, "1 month", 12),
    "hours as numbers": ({"t": HOURS.strftime("%Y%m%d%H").astype(int)}, "1 hour", 24 * 364),
    "unix seconds": ({"t": 1_600_000_000 + 3600 * N}, "1 hour", 24 * 364),
    "four weeks": ({"t": pd.date_range("2020-01-01", periods=60, freq="28D")}, "4 weeks", 13),
    "a bare count": ({"t": 10 * N}, "10", None),
}


@pytest.mark.parametrize("name", TIMES)
def test_times_are_numbered_in_their_own_steps(name):
    columns, step, year = TIMES[name]
    frame = pd.DataFrame(columns)

    timeline = Timeline.infer(frame.drop(index=[7, 8, 30])[:50], tuple(frame))

    assert (str(timeline), timeline.year) == (step, year)
    assert timeline.steps(frame).tolist() == N.tolist()
    assert timeline.steps(frame[-1:]).tolist() == [59]


def test_business_days_are_days_with_gaps():
    frame = pd.DataFrame({"t": pd.bdate_range("2024-01-01", periods=20)})

    assert Timeline.infer(frame, ("t",)).steps(frame)[3:7].tolist() == [3, 4, 7, 8]


@pytest.mark.parametrize(
    ("is_kept", "year"),
    [
        (YEARS.day_of_week.isin([0, 3]), 104),
        (YEARS.day_of_year.isin(range(1, 360, 7)), 52),
        (YEARS.day.isin([1, 11, 21]), 36),
        (YEARS.day.isin([1, 15]), 24),
    ],
)
def test_unevenly_spaced_periods_are_numbered_one_by_one(is_kept, year):
    frame = pd.DataFrame({"t": YEARS[is_kept]})

    timeline = Timeline.infer(frame[: 3 * year], ("t",))

    assert timeline.year == year
    assert timeline.steps(frame).tolist() == list(range(len(frame)))


def test_office_hours_have_a_step_and_random_times_have_none():
    hours = pd.date_range("2024-01-01", periods=24 * 10, freq="h")
    office = pd.DataFrame({"t": hours[hours.hour.isin([9, 10, 11, 12])]})
    random = pd.DataFrame({"t": hours[0] + pd.to_timedelta(np.random.default_rng(0).random(200) * 3000, "D")})

    assert Timeline.infer(office, ("t",)).steps(office)[2:6].tolist() == [2, 3, 24, 25]
    assert Timeline.infer(random, ("t",)) is None


@pytest.mark.parametrize("folds", [None, Folds(time="d")])
@pytest.mark.parametrize("name", ["labelled days", "months from a spreadsheet", "quarters"])
def test_times_written_as_text_are_folded_in_their_order(name, folds):
    rows = grid(d=list(*TIMES[name][0].values()), shop=["a", "b"])
    rows = rows.assign(y=rows.index + 1.5)

    comp = competition(rows[:-8], rows[-8:], folds=folds)

    assert comp.opened.data.train.panel.horizon == 4
    assert all(train.tolist() == list(range(valid.min())) for train, valid in comp.splits.pairs)


def test_a_year_and_its_month_can_be_named_as_they_are_printed():
    rows = monthly()
    rows = rows.assign(year=rows["date"].dt.year, month=rows["date"].dt.strftime("%b")).drop(columns="date")

    named, inferred = (competition(rows[:-48], rows[-48:], folds=folds) for folds in ({"time": "year, month"}, None))

    assert named.opened.data.train.panel == inferred.opened.data.train.panel is not None
    assert np.array_equal(named.splits.covered, inferred.splits.covered)


def test_test_may_begin_a_little_before_train_ends():
    rows = daily(400)

    panel = competition(split(rows, 12)[0], split(rows, 16)[1]).opened.data.train.panel

    assert (panel.series, panel.horizon) == (("shop",), 12)


def test_series_are_told_from_covariates_and_attributes():
    rows = monthly()
    rows = rows.assign(visits=np.random.default_rng(0).integers(40, size=len(rows)), big=rows["item"] > 2)
    late, copies = (rows["item"] == 1) & (rows["date"] < "2018"), rows[200:205]
    rows = pd.concat([rows[~late], copies])[["visits", "big", "date", "shop", "item", "y"]]

    panel = competition(*split(rows, 9)).opened.data.train.panel

    assert (panel.series, panel.covariates, panel.horizon, panel.n_series) == (("shop", "item"), ("visits",), 9, 8)


@pytest.mark.parametrize(("first", "last"), [("2020-03", "2021"), ("2015", "2016-03")])
def test_a_shop_that_opened_late_or_closed_early_has_series_of_its_own(first, last):
    rows = monthly()
    rows = rows[(rows["shop"] == "a") | rows["date"].between(first, last)]

    assert competition(*split(rows, 6)).opened.data.train.panel.series == ("shop", "item")


def test_transactions_and_classes_are_no_forecast():
    rows = daily()
    transactions = pd.concat([rows] * 3, ignore_index=True).assign(x=lambda rows: np.sin(rows.index))
    classes = competition(*split(rows.assign(y=rows["y"] > 200), 14), metric="auc")

    for comp in (competition(*split(transactions, 14)), classes):
        assert comp.splits.ordered
        with pytest.raises(StackerError, match="Lags needs a forecast"):
            comp.train(models.Linear(), [features.Lags()])


def test_the_series_can_be_named_or_denied():
    parts = split(monthly().assign(code=lambda rows: rows["shop"] + rows["item"].astype(str)), 9)

    named, denied = (competition(*parts, folds={"series": series}) for series in (["shop", "item"], False))

    assert competition(*parts).opened.data.train.panel.series == ("code",)
    assert named.opened.data.train.panel.series == ("shop", "item")
    assert denied.opened.data.train.panel is None
    assert len({named.store.key, denied.store.key, competition(*parts).store.key}) == 3


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (Folds(time="date", series="shop"), "rows repeat a series and time"),
        (Folds(time="date", series="shoop"), "no feature column 'shoop'"),
        (Folds(series="shop"), "Name the time column"),
    ],
)
def test_series_that_make_no_forecast_are_refused(folds, message):
    with pytest.raises(StackerError, match=message):
        competition(*split(monthly(), 9), folds=folds)


@pytest.mark.parametrize(
    ("n_weeks", "horizon", "expected"),
    [
        (208, 13, [(52, 64), (104, 116), (156, 168), (182, 194), (195, 207)]),
        (143, 39, [(52, 90), (91, 129)]),
        # Not even two horizons follow the first year.
        (91, 39, [(52, 64), (65, 77), (78, 90)]),
    ],
)
def test_folds_train_on_a_year_and_start_at_the_season_of_test(n_weeks, horizon, expected):
    rows = grid(date=pd.date_range("2010-01-01", periods=n_weeks + horizon, freq="7D"), shop=[1, 2])

    pairs = competition(*split(rows.assign(y=rows.index + 1.5), horizon)).splits.pairs

    assert [(valid.min() // 2, valid.max() // 2) for _, valid in pairs] == expected
    assert all(train.tolist() == list(range(valid.min())) for train, valid in pairs)
