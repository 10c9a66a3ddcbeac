import numpy as np
import pandas as pd
import pytest

from stacker import Competition, Folds, StackerError, blends, features, models
from stacker.forecasting.launches import after_launches
from stacker.parallel.threads import thread_workers
from tests.panels import competition, daily, grid, monthly, split

TREES = models.LightGBM(n_estimators=12, learning_rate=0.4, min_child_samples=5, colsample_bytree=1.0)
MEMBERS = {
    "naive": (models.SeasonalNaive(), []),
    "last year": (models.LastYear(), []),
    "multiplicative": (models.Multiplicative(), []),
    "ratio": (models.Ratio(TREES, n=200), []),
    "ratio to last year": (models.Ratio(TREES, models.LastYear()), []),
    "ratio to multiplicative": (models.Ratio(TREES, models.Multiplicative()), [features.Calendar()]),
    "lags": (TREES, [features.Lags()]),
    "horizon and calendar": (TREES, [features.Horizon(), features.Calendar()]),
}


def ragged():
    """Series that start late, end early, have gaps, copies, zeros and a negative value, or are new in test."""
    rows = monthly()
    name, date = rows["shop"] + rows["item"].astype(str), rows["date"]
    rows.loc[name == "b1", "y"], rows.loc[100, "y"] = 0, -3
    absent = (name == "a1") & (date < "2018-06") | (name == "a2") & date.between("2017", "2019-12-31")
    absent |= (name == "b4") & (date < "2020-04") | (np.arange(len(rows)) % 13 == 0)
    return pd.concat([rows[~absent], rows[51:54]], ignore_index=True)


def error(forecast, rows):
    return np.abs(forecast - rows["y"]).sum() / rows["y"].sum()


@pytest.fixture(scope="module")
def pair():
    """Two competitions, whose targets differ from the first fold's cut-off on."""
    (train, test), folds = split(ragged(), 9), Folds(2, time="date", horizon=9)
    comp = competition(train, test, folds=folds)
    is_later = train["date"] >= train["date"].iloc[comp.splits.pairs[0][1]].min()
    return comp, competition(train.assign(y=train["y"] + is_later * (5.0 + train.index % 7)), test, folds=folds), test


@pytest.mark.parametrize("name", MEMBERS)
def test_targets_after_the_cut_off_do_not_change_a_folds_predictions(pair, name):
    made, changed = (comp.train(*MEMBERS[name]) for comp in pair[:2])

    first, second = (valid for _, valid in pair[0].splits.pairs)
    assert np.isfinite(made.oof[first]).all()
    assert made.oof[first].tolist() == changed.oof[first].tolist()
    assert made.oof[second].tolist() != changed.oof[second].tolist()


@pytest.mark.parametrize("name", MEMBERS)
def test_stored_models_predict_the_same_in_any_batch(pair, name):
    made, rows = pair[0].train(*MEMBERS[name]), pair[2].drop(columns="y")

    assert made.predict(rows[::-1])[::-1] == pytest.approx(made.test, rel=1e-5)
    assert made.predict(rows[-1:]) == pytest.approx(made.test[-1:], rel=1e-5)


def test_lags_are_the_values_known_at_each_rows_origin():
    train, test = split(monthly().drop(index=range(100, 400, 7)), 9)
    data = competition(train, test).opened.data

    fitted, transform = features.Lags(lags=[1, 2], windows=[3]).fit_step(data.train, data.target, 0)

    known = {key: rows.set_index(rows["date"].dt.to_period("M"))["y"] for key, rows in train.groupby(["shop", "item"])}
    for table in (fitted, transform(data.test)):
        for row in table.frame[80::9].to_dict("records"):
            y, month = known[row["shop"], row["item"]], row["date"].to_period("M")
            origin = month - int(row["horizon"])
            expected = [y[origin], y.get(origin - 1, np.nan), y[origin - 2 : origin].mean(), y.get(month - 12, np.nan)]
            made = [row[f"y.{name}"] for name in ("lag_1", "lag_2", "mean_3", "last_year")]
            assert made == pytest.approx(expected, nan_ok=True)
    assert set(fitted.frame["horizon"]) >= set(transform(data.test).frame["horizon"]) == set(range(1, 10))


def test_seasonal_naive_repeats_the_last_season_for_ever():
    train, test = split(monthly(), 18)
    naive = competition(train, test).train(models.SeasonalNaive())

    last_year = train["y"].to_numpy()[-96:]
    assert naive.test == pytest.approx(np.tile(last_year, 2)[: len(test)])
    assert naive.predict(train[-96:].assign(date=lambda rows: rows["date"] + pd.DateOffset(years=5))) == pytest.approx(
        last_year
    )


def test_last_year_is_grown_by_a_power_of_the_growth():
    train, test = split(monthly(noise=0), 6)

    grown = competition(train, test).train(models.LastYear(smoothing=0, growth=0.5))

    assert grown.test == pytest.approx(test["y"].to_numpy() / 1.15**0.5, rel=1e-5)


def test_related_series_smooth_away_noise():
    train, test = split(monthly(noise=0.2), 12)
    comp, truth = competition(train, test), split(monthly(noise=0), 12)[1]

    raw, smooth = (comp.train(models.LastYear(smoothing=each, growth=1)).test for each in (0, 1))

    assert error(smooth, truth) < 0.9 * error(raw, truth)


def test_forecasters_follow_a_trend_that_trees_cannot():
    train, test = split(monthly(), 12)
    comp = competition(train, test)

    assert error(comp.train(models.Multiplicative()).test, test) < 0.025
    assert error(comp.train(models.Ratio(TREES)).test, test) < 0.05
    assert error(comp.train(TREES).test, test) > 0.1


@pytest.mark.parametrize("metric", ["mae", "rmsle"])
def test_weekdays_promotions_and_closed_days_are_found(metric):
    train, test = split(daily(), 14)

    forecast = competition(train, test, metric=metric).train(models.Multiplicative(trend=0)).test

    assert error(forecast, test) < 0.025
    assert not forecast[test["open"] == 0].any()


@pytest.mark.parametrize("metric", ["rmsle", "mae"])
def test_a_transformed_target_is_forecast_as_if_it_had_been_given_so(metric):
    train, test = split(monthly(), 6)
    model = models.Ratio(models.LightGBM(n_estimators=5, objective="l2"))

    wrapped = competition(train, test, metric=metric).train(models.TransformTarget(model, np.sqrt, np.square))
    by_hand = competition(train.assign(y=np.sqrt(train["y"])), test, metric="mae").train(model)

    # Under RMSLE the model takes differences instead of ratios.
    np.testing.assert_allclose(wrapped.test, np.square(by_hand.test), rtol=1e-4 if metric == "mae" else 0.1)


def test_dropping_a_column_that_names_the_series_is_refused():
    with pytest.raises(StackerError, match="LastYear needs 'shop' to name the series"):
        competition(*split(monthly(), 6)).train(models.LastYear(), [features.Drop(["shop"])])


def test_a_new_series_gets_the_level_of_its_groups():
    train, test = split(monthly(), 6)
    is_new = (test["shop"] == "b") & (test["item"] == 2)

    forecast = competition(train.query("shop != 'b' or item != 2"), test).train(models.Multiplicative()).test

    assert error(forecast[is_new], test[is_new]) < 0.45
    assert np.corrcoef(forecast[is_new], test["y"][is_new])[0, 1] > 0.95


def test_a_series_of_zeros_stays_zero(pair):
    is_zero = (pair[2]["shop"] == "b") & (pair[2]["item"] == 1)

    assert not pair[0].train(models.Multiplicative()).test[is_zero].any()


@pytest.mark.parametrize("model", [models.Multiplicative(), models.Ratio(models.LightGBM(n_estimators=10))], ids=repr)
def test_zeros_before_a_launch_count_as_no_rows(model):
    train, test = split(monthly(), 6)
    is_early = (train["item"] == 2) & (train["date"] < "2019-06")

    padded = competition(train.assign(y=train["y"].mask(is_early, 0)), test, metric="rmse").train(model)
    bare = competition(train[~is_early], test, metric="rmse").train(model)

    np.testing.assert_allclose(padded.test, bare.test, rtol=1e-3)


def test_the_first_zeros_of_a_seasonal_series_stay():
    rows = monthly()
    rows["y"] *= (rows["item"] > 1) | (rows["date"].dt.month > 8)
    data = competition(*split(rows, 6)).opened.data

    assert len(after_launches(data.train.panel, data.train, data.target)[0]) == len(data.train)


def test_a_shock_that_passed_is_not_repeated():
    train, test = split(monthly(), 12)
    train = train.assign(y=train["y"] * np.where(train["date"].between("2019-04-01", "2019-05-01"), 0.3, 1))

    assert error(competition(train, test).train(models.LastYear(growth=1)).test, test) < 0.05


def test_a_season_is_found_in_time_without_a_unit():
    rows = grid(t=range(100)).assign(y=lambda rows: np.array([-5.0, 1, 9, 4, -2])[rows["t"] % 5] + rows["t"] / 1000)
    train, test = split(rows, 7, "t")

    assert competition(train, test, metric="rmse").train(models.SeasonalNaive()).test == pytest.approx(
        test["y"], abs=0.02
    )


def test_each_target_is_forecast_from_its_own_history():
    train, test = split(monthly().assign(z=lambda rows: 1000 / rows["y"]), 6)

    forecast = competition(train, test, target=["y", "z"]).train(models.Ratio(TREES, models.Multiplicative())).test

    assert forecast == pytest.approx(test[["y", "z"]].to_numpy(), rel=0.12)


def test_the_calendar_knows_each_countrys_holidays():
    rows = grid(date=pd.date_range("2021-06-20", periods=40), country=["France", "United States"])
    data = competition(*split(rows.assign(y=rows.index + 0.5), 5)).opened.data

    frame = features.Calendar().fit_step(data.train, data.target, 0)[0].frame.set_index(["date", "country"])

    day = frame.loc["2021-07-10"]
    assert day["date.days_to_holiday"].tolist() == [4, 10]
    assert day["date.days_since_holiday"].tolist() == [10, 5]
    assert day["date.week_sin1"].tolist() == pytest.approx(frame.loc["2021-07-17", "date.week_sin1"].tolist())


def test_fwls_weighs_members_by_the_horizon():
    comp = competition(*split(daily(), 14), metric="rmse")
    y, ahead = comp.dataset.target.y, np.arange(len(comp.dataset.train)) // 4 % 14
    wobble = np.random.default_rng(0).normal(0, 30, (2, len(y)))
    for name, oof, test in (
        ("near", y + wobble[0] * ahead / 14, 100.0),
        ("far", y + wobble[1] * (1 - ahead / 14), 200.0),
    ):
        comp.add(name, oof, np.full(56, test), folds="same", trust=True)

    blended = comp.blend(blends.FWLS([features.Horizon()], "simplex"), ["near", "far"]).test

    assert blended[0] < 125 and blended[-1] > 165


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.SeasonalNaive(n=0),
        lambda: models.LastYear(growth=2),
        lambda: models.Multiplicative(window=1.5),
        lambda: models.Ratio(TREES, level=TREES),
        lambda: features.Lags(lags=[0]),
        lambda: features.Calendar(fourier=-1),
    ],
)
def test_impossible_parameters_are_refused(make):
    with pytest.raises(StackerError, match="must be"):
        make()


def test_the_plot_shows_no_spikes_where_a_backtest_cuts_a_week():
    rows = grid(date=pd.date_range("2020-01-01", periods=500))
    comp = competition(*split(rows.assign(y=np.where(rows["date"].dt.day_of_week == 6, 0.5, 7.5)), 30))
    comp.train(models.SeasonalNaive())

    lines = comp.plot("forecast").axes[0].lines

    np.testing.assert_allclose(np.concatenate([line.get_ydata() for line in lines]), 6.5, rtol=1e-5)


def test_a_reopened_workspace_forecasts_further_dates_and_plots_them(tmp_path):
    rows, later = split(monthly(), 6)
    competition(*split(rows, 6), workspace=tmp_path).train(models.Multiplicative(), name="trend")

    comp = Competition.open(tmp_path, jobs=thread_workers(1))

    assert error(comp["trend"].predict(later), later) < 0.03
    total, largest, *_ = comp.plot("forecast").axes
    assert largest.get_title("left") == "shop b, item 4"
    assert total.lines[-1].get_ydata() == pytest.approx(comp["trend"].test.reshape(6, 8).sum(axis=1))
