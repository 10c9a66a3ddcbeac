"""Forecasting by decomposition: a level from each series' history, times its trend and the effects of its causes."""

from dataclasses import dataclass, replace

import numpy as np

from stacker.core import Table
from stacker.forecasting.causes import Causes
from stacker.forecasting.effects import Effect, EffectFitter, Link, total_effect
from stacker.forecasting.lag_columns import carried
from stacker.forecasting.series_history import Cells, Grouping, History, TypicalLevel, divide, first_known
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

    causes: Causes
    groupings: tuple[Grouping, ...]
    effects: list[Effect]
    link: Link
    trend: Trend
    trend_share: float
    levels: LevelOptions | np.ndarray
    mixes: np.ndarray
    typical: TypicalLevel

    @classmethod
    def fit(
        cls, history: History, table: Table, y: np.ndarray, cells: Cells, options: "DecompositionOptions"
    ) -> "Decomposition":
        """`cells` are the rows' places, at like horizons."""
        link, causes = Link(options.is_additive), Causes.of(history, table, cells)
        y, trend = y if link.is_additive else np.maximum(y, 0), Trend.fit(history, link.is_additive)
        groupings = (Grouping.of(table, ()), *history.groups, *[history.series] * bool(history.panel.series))
        members = [0 * history.first, *history.members, np.arange(len(history.series))][: len(groupings)]
        groups, sizes = [each[cells.series] for each in members], list(map(len, groupings))
        fitter = EffectFitter(history, cells, y, causes(table, cells), groups, sizes, link)
        effects, effect, weight = fitter.fit(trend(cells), options.is_robust)
        effect += options.trend_share * trend(cells)
        levels = LevelOptions.of(link.without(history, cells, y, effect, weight), options.window, link.is_additive)
        mixes = _fit_mixes(levels, link, cells, y, effect, weight)
        return cls(
            causes, groupings, effects, link, trend, options.trend_share, levels, mixes, TypicalLevel.of(levels.plain)
        )

    def kept(self) -> "Decomposition":
        levels = self.levels
        assert isinstance(levels, LevelOptions)
        return replace(self, levels=levels(np.arange(len(levels.plain.series)), levels.plain.last))

    def at(self, table: Table, cells: Cells) -> np.ndarray:
        levels = self.levels
        options = levels(cells.series, cells.origin) if isinstance(levels, LevelOptions) else levels[cells.series]
        level = (options * self.mixes[_horizon_ranges(cells, self.causes.panel.horizon)]).sum(axis=1)
        return self.link.apply(first_known(level, self.typical(table, cells.series)), self.effect(table, cells))

    def effect(self, table: Table, cells: Cells) -> np.ndarray:
        groups = [grouping(table) for grouping in self.groupings]
        return total_effect(self.effects, self.causes(table, cells), groups) + self.trend_share * self.trend(cells)


@dataclass(frozen=True)
class DecompositionOptions:
    """`is_robust` says that outliers should count less, and `window` fixes the steps that make the level."""

    is_additive: bool
    is_robust: bool
    trend_share: float
    window: int | None


def _horizon_ranges(cells: Cells, horizon: int) -> np.ndarray:
    return np.searchsorted(_HORIZON_SHARES * horizon, cells.horizon)


def _fit_mixes(
    levels: LevelOptions, link: Link, cells: Cells, y: np.ndarray, effect: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """The convex weights of the guesses that would have forecast the training rows best, for each range of horizons."""
    from scipy.optimize import nnls

    history = levels.plain
    rows = np.flatnonzero(cells.origin >= history.first[cells.series])
    rows = np.random.default_rng(0).choice(rows, min(len(rows), _MIX_ROWS), replace=False)
    some = cells.take(rows)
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
