"""Models that forecast each series from its own history, and so can leave the range that trees are held to."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Protocol

import numpy as np

from stacker.core import Context, Predictor, StackerError, Table, Target
from stacker.forecasting.closures import Closures
from stacker.forecasting.decomposition import Decomposition, DecompositionOptions
from stacker.forecasting.last_year import GrownLastYear
from stacker.forecasting.launches import after_launches
from stacker.forecasting.panel import panel_of
from stacker.forecasting.series_history import History, SeriesPoints, TypicalLevel, first_known
from stacker.forecasting.shocks import outside_shocks
from stacker.models.learner import Learner, by_column


class Forecast(Protocol):
    """A method that is fitted to one history."""

    def at(self, table: Table, points: SeriesPoints) -> np.ndarray:
        """Each row's forecast from its origin; NaN where the method has none."""

    def kept(self) -> "Forecast":
        """A smaller copy, which forecasts only from the ends of the series."""


@dataclass(frozen=True, eq=False)
class ForecastPredictor:
    """Forecasts from the end of the history. Where the method cannot, a row gets its typical level."""

    history: History
    forecast: Forecast
    typical: TypicalLevel

    @classmethod
    def of(cls, history: History, forecast: Forecast) -> "ForecastPredictor":
        return cls(history.tail(0), forecast.kept(), TypicalLevel.of(history))

    def predict(self, table: Table) -> np.ndarray:
        points = self.history.locate(table)
        return first_known(self.forecast.at(table, points), self.typical(table, points.series))[:, None]


@dataclass(frozen=True, eq=False)
class ZeroWhenClosed:
    """A predictor that was fitted without the closed rows."""

    predictor: Predictor
    closures: Closures

    def predict(self, table: Table) -> np.ndarray:
        return self.predictor.predict(table) * self.closures.is_open(table)[:, None]


class Forecaster(Learner):
    """A learner that reads its fold's rows as series. Sample weights do not change a history."""

    has_own_loss = needs_true_target = skips_unusual_rows = True
    # The least and greatest value of each parameter that is a number. Whole bounds ask for a whole number.
    bounds: ClassVar[dict[str, tuple[float, float]]] = {}

    def __init__(self, **params: object) -> None:
        super().__init__(**params)
        for name, (low, high) in self.bounds.items():
            value, is_whole = self.params[name], isinstance(low, int)
            is_number = isinstance(value, Integral if is_whole else Real)
            if not (is_number and low <= value <= high) and (value is not None or self.defaults[name] is not None):
                kind = f"a {'whole ' * is_whole}number from {low:g} to {high:,.0f}"
                raise StackerError(f"{self.family}'s {name} must be {kind}, not {value!r}.")

    def _forecast(
        self, history: History, table: Table, y: np.ndarray, points: SeriesPoints, context: Context
    ) -> Forecast:
        """Fit the method. `points` are the rows' places in the history, at like horizons."""
        raise NotImplementedError

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        panel, closures = panel_of(table, self.family), Closures.find(table, target.values)
        table, target = closures.open_rows(table, target)
        if self.skips_unusual_rows:
            table, target = outside_shocks(panel, *after_launches(panel, table, target))

        def fit(column: Target) -> Predictor:
            history, points = History.of(panel, table, column.y)
            points = history.at_like_horizons(points, context.seed)
            return ForecastPredictor.of(history, self._forecast(history, table, column.y, points, context))

        return ZeroWhenClosed(by_column(fit, target), closures)


@dataclass(frozen=True, eq=False)
class SeasonalMean:
    """The mean of the last `n` values at the same point of the season."""

    history: History
    season: int
    n: int

    def at(self, table: Table, points: SeriesPoints) -> np.ndarray:
        return self.history.seasonal_mean(points, self.season, self.n)

    def kept(self) -> "SeasonalMean":
        return replace(self, history=self.history.tail(self.season * self.n))


class SeasonalNaive(Forecaster):
    """A series' last value at the same point of the season, or the mean of the last few.

    Parameters
    ----------
    season : int, optional
        Its length in steps; 1 gives a moving average. By default a year if there is that much history, else a week
        or a day.
    n : int, default 1
        How many seasons to average.
    """

    skips_unusual_rows = False
    defaults: ClassVar[dict[str, Any]] = {"season": None, "n": 1}
    bounds: ClassVar[dict[str, tuple[float, float]]] = {"season": (1, 10**6), "n": (1, 10**4)}
    search_space: ClassVar[dict[str, Any]] = {"n": (1, 16, "log")}

    def _forecast(
        self, history: History, table: Table, y: np.ndarray, points: SeriesPoints, context: Context
    ) -> Forecast:
        season = self.params["season"] or history.year or max(history.cycles, default=1)
        return SeasonalMean(history, season, self.params["n"])


class LastYear(Forecaster):
    """Last year's value, smoothed across related series, times the series' growth since then.

    With less than a year of history it averages the last four short seasons.

    Parameters
    ----------
    smoothing : float, default 1
        How strongly to drop what a series does not share with the others in its group; 0 for not at all.
    growth : float, default 0.7
        The power of the growth, from 0 for none to 1 for all of it.
    window : int, optional
        Over how many of the latest steps growth is measured; by default half a year.
    """

    defaults: ClassVar[dict[str, Any]] = {"smoothing": 1.0, "growth": 0.7, "window": None}
    bounds: ClassVar[dict[str, tuple[float, float]]] = {
        "smoothing": (0.0, 100),
        "growth": (0.0, 1),
        "window": (1, 10**6),
    }
    search_space: ClassVar[dict[str, Any]] = {"smoothing": (0.3, 4.0, "log"), "growth": (0.0, 1.0)}

    def _forecast(
        self, history: History, table: Table, y: np.ndarray, points: SeriesPoints, context: Context
    ) -> Forecast:
        if not (year := history.year):
            return SeasonalMean(history, max(history.cycles, default=1), 4)
        params = self.params
        return GrownLastYear.fit(history, year, params["smoothing"], params["window"] or year // 2, params["growth"])


class Multiplicative(Forecaster):
    """A log-linear model: a series' level, times its trend and the effects of weekday, season, holidays and columns.

    Each effect is fitted for all series, for each group and for each series, and is shrunk by how well it repeats.

    Parameters
    ----------
    trend : float, default 1
        How much of the typical yearly growth is carried on, from 0 to 1.
    window : int, optional
        Over how many of the latest steps the level is taken. By default several windows, and the latest change carried
        on, are weighed by how well they forecast the training rows.
    additive : bool, optional
        Whether effects add up instead. By default they do under RMSLE, which takes logarithms itself, and for a target
        that is often negative.
    """

    defaults: ClassVar[dict[str, Any]] = {"trend": 1.0, "window": None, "additive": None}
    bounds: ClassVar[dict[str, tuple[float, float]]] = {"trend": (0.0, 1), "window": (1, 10**6), "additive": (0, 1)}
    search_space: ClassVar[dict[str, Any]] = {"trend": (0.0, 1.0)}

    def _forecast(
        self, history: History, table: Table, y: np.ndarray, points: SeriesPoints, context: Context
    ) -> Forecast:
        params = self.params
        is_additive = history.is_additive if params["additive"] is None else bool(params["additive"])
        options = DecompositionOptions(is_additive, context.absolute, params["trend"], params["window"])
        return Decomposition.fit(history, table, y, points, options)
