"""Forecasting by decomposition: a level from each series' history, times its trend and the effects of its drivers."""

from dataclasses import dataclass, replace

import numpy as np

from stacker.core import Table
from stacker.forecasting.drivers import Drivers
from stacker.forecasting.effects import Effect, EffectFitter, LinkFunction, total_effect
from stacker.forecasting.lag_columns import carried
from stacker.forecasting.series_history import Grouping, History, SeriesPoints, TypicalLevel, divide, first_known
from stacker.forecasting.trend import Trend

_MIX_ROWS = 40_000
# Rows up to these shares of the horizon have a mix of levels of their own.
_HORIZON_SHARES = np.array([0.1, 0.35])


@dataclass(frozen=True, eq=False)
class LevelOptions:
    """Guesses at a series' level: means over several windows, the recent change repeated, and all series' change.

    plain : the history without its effects
    common : the mean of all series, each on its own scale
    """

    plain: History
    windows: tuple[int, ...]
    common: History | None
    is_additive: bool

    @classmethod
    def of(cls, plain: History, window: int | None, is_additive: bool) -> "LevelOptions":
        recent, longest = plain.recent, plain.year or 8 * plain.recent
        windows = [window] if window else sorted({1, max(2, recent // 4), recent, 3 * recent, longest, 2 * longest})
        if window or not plain.panel.series:
            return cls(plain, tuple(windows), None, is_additive)
        means = plain.mean(np.arange(len(plain.series)), plain.last, plain.values.shape[1])[:, None]
        scaled = replace(plain, values=plain.values - means if is_additive else divide(plain.values, means))
        return cls(plain, tuple(windows), scaled.pooled(np.zeros(len(means), dtype=np.intp)), is_additive)

    def __call__(self, series: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """`(n_rows, n_options)`. An empty window gives way to a longer one."""
        options = [self.plain.mean(series, origin, self.plain.values.shape[1])]
        for window in reversed(self.windows):
            options.append(first_known(self.plain.mean(series, origin, window), options[-1]))
        if len(self.windows) > 1:
            recent, longer = (options[-1 - self.windows.index(n * self.plain.recent)] for n in (1, 3))
            options.append(carried(recent, recent, longer, self.is_additive))
        if self.common:
            long, *short = (self.common.mean(0 * series, origin, self.windows[k]) for k in (-2, 1, 2))
            options += [first_known(carried(options[2], now, long, self.is_additive), options[2]) for now in short]
        return np.column_stack(options[1:])


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Forecasts from fitted effects.

    levels : makes the guesses at the level, or holds those at the end of each series
    mixes : the guesses' weights, for each range of horizons
    typical : the level of a new series
    trend_share : how much of the trend is carried on
    """

    drivers: Drivers
    groupings: tuple[Grouping, ...]
    effects: list[Effect]
    link: LinkFunction
    trend: Trend
    trend_share: float
    levels: LevelOptions | np.ndarray
    mixes: np.ndarray
    typical: TypicalLevel

    @classmethod
    def fit(
        cls, history: History, table: Table, y: np.ndarray, points: SeriesPoints, options: "DecompositionOptions"
    ) -> "Decomposition":
        """`points` are the rows' places, at like horizons."""
        link, drivers = LinkFunction(options.is_additive), Drivers.of(history, table, points)
        y, trend = y if link.is_additive else np.maximum(y, 0), Trend.fit(history, link.is_additive)
        groupings = (Grouping.of(table, ()), *history.groups, *[history.series] * bool(history.panel.series))
        members = [0 * history.first, *history.members, np.arange(len(history.series))][: len(groupings)]
        groups, sizes = [each[points.series] for each in members], list(map(len, groupings))
        fitter = EffectFitter(history, points, y, drivers(table, points), groups, sizes, link)
        effects, effect, weight = fitter.fit(trend(points), options.is_robust)
        effect += options.trend_share * trend(points)
        levels = LevelOptions.of(link.without(history, points, y, effect, weight), options.window, link.is_additive)
        mixes = _fit_mixes(levels, link, points, y, effect, weight)
        return cls(
            drivers, groupings, effects, link, trend, options.trend_share, levels, mixes, TypicalLevel.of(levels.plain)
        )

    def kept(self) -> "Decomposition":
        levels = self.levels
        assert isinstance(levels, LevelOptions)
        return replace(self, levels=levels(np.arange(len(levels.plain.series)), levels.plain.last))

    def at(self, table: Table, points: SeriesPoints) -> np.ndarray:
        levels = self.levels
        options = levels(points.series, points.origin) if isinstance(levels, LevelOptions) else levels[points.series]
        level = (options * self.mixes[_horizon_ranges(points, self.drivers.panel.horizon)]).sum(axis=1)
        return self.link.apply(first_known(level, self.typical(table, points.series)), self.effect(table, points))

    def effect(self, table: Table, points: SeriesPoints) -> np.ndarray:
        groups = [grouping(table) for grouping in self.groupings]
        return total_effect(self.effects, self.drivers(table, points), groups) + self.trend_share * self.trend(points)


@dataclass(frozen=True)
class DecompositionOptions:
    """`is_robust` says that outliers should count less, and `window` fixes the steps that make the level."""

    is_additive: bool
    is_robust: bool
    trend_share: float
    window: int | None


def _horizon_ranges(points: SeriesPoints, horizon: int) -> np.ndarray:
    return np.searchsorted(_HORIZON_SHARES * horizon, points.horizon)


def _fit_mixes(
    levels: LevelOptions,
    link: LinkFunction,
    points: SeriesPoints,
    y: np.ndarray,
    effect: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    """The convex weights of the guesses that would have forecast the training rows best, for each range of horizons."""
    from scipy.optimize import nnls

    history = levels.plain
    rows = np.flatnonzero(points.origin >= history.first[points.series])
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _MIX_ROWS), replace=False)
    some = points.take(rows)
    errors = (link.apply(levels(some.series, some.origin), effect[rows, None]) - y[rows, None]) * weight[rows, None]
    ranges, n_options = _horizon_ranges(some, history.panel.horizon), errors.shape[1]
    mixes = np.full((len(_HORIZON_SHARES) + 1, n_options), 1 / n_options)
    for number in range(len(mixes)):
        own = np.nan_to_num(errors[ranges == number])
        if size := np.linalg.norm(own):
            # With the last row asking for a sum of one, the solution is a multiple of the best convex weights.
            weights = nnls(np.vstack([own / size, np.ones(n_options)]), np.append(np.zeros(len(own)), 1))[0]
            mixes[number] = weights / weights.sum()
    return mixes
