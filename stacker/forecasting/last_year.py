"""Last year's values, smoothed across related series and carried forward by their growth."""

from dataclasses import dataclass, replace

import numpy as np

from stacker.core import Table
from stacker.forecasting.lag_columns import along_last_year
from stacker.forecasting.series_history import History, SeriesPoints, divide, first_known
from stacker.forecasting.timeline import YEAR

_MIN_RELATED, _MAX_GROWTH, _GAP_ROUNDS = 4, 2.0, 4


@dataclass(frozen=True, eq=False)
class GrownLastYear:
    """Forecasts from the smoothed history.

    now, then : the values where those a year before are known too, and those earlier values
    related, members : the groups' means, and each series' group, for a series that is younger than a year
    """

    smooth: History
    now: History
    then: History
    related: History
    members: np.ndarray
    year: int
    window: int
    damping: float

    @classmethod
    def fit(cls, history: History, year: int, smoothing: float, window: int, damping: float) -> "GrownLastYear":
        members = _most_alike(history)
        smooth = replace(history, values=_smoothed(history, members, smoothing))
        earlier = np.pad(history.values, ((0, 0), (year, 0)), constant_values=np.nan)[:, :-year]
        now, then = (
            replace(history, values=a + 0 * b) for a, b in [(history.values, earlier), (earlier, history.values)]
        )
        return cls(smooth, now, then, history.pooled(members), members, year, window, damping)

    def kept(self) -> "GrownLastYear":
        smooth, related = (each.tail(2 * self.year + each.recent + 1) for each in (self.smooth, self.related))
        return replace(
            self, smooth=smooth, related=related, now=self.now.tail(self.window), then=self.then.tail(self.window)
        )

    def at(self, table: Table, points: SeriesPoints) -> np.ndarray:
        smooth, steps = self.smooth, points.seasons_back(self.year)
        now, then = (each.mean(points.series, points.origin, self.window) for each in (self.now, self.then))
        growth = np.clip(divide(now, then, 1.0), 1 / _MAX_GROWTH, _MAX_GROWTH)

        def grown(years: int) -> np.ndarray:
            values, times = self._around(points.series, steps - (years - 1) * self.year), self.damping * years
            return values + times * np.nan_to_num(now - then) if smooth.is_additive else values * growth**times

        return first_known(grown(1), grown(2), along_last_year(smooth, self.related, self.members, points, self.year))

    def _around(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """52 weeks fall short of a year. Some events keep their weekday and some their date, so this goes halfway."""
        values, before = (self.smooth.at(series, steps - back) for back in (0, 1))
        step_days = self.smooth.panel.timeline.step
        share = (YEAR / step_days - self.year) / 2 if step_days >= 7 else 0.0
        return first_known(values + share * (before - values), values)


def _most_alike(history: History) -> np.ndarray:
    """Each series' group, by the column within whose groups the series move most alike."""
    centred = np.nan_to_num(
        history.values - divide(np.nansum(history.values, 1), (~np.isnan(history.values)).sum(1))[:, None]
    )
    unit = divide(centred, np.linalg.norm(centred, axis=1, keepdims=True), 0.0)

    def mean_correlation(members: np.ndarray) -> float:
        sums, sizes = np.zeros((members.max() + 1, unit.shape[1])), np.bincount(members)
        np.add.at(sums, members, unit)
        return float((np.square(sums).sum() - np.square(unit).sum()) / max(1, (sizes * (sizes - 1)).sum()))

    large = [members for members in history.members if np.median(np.bincount(members)[members]) >= _MIN_RELATED]
    return max([*large, np.zeros(len(unit), dtype=np.intp)], key=mean_correlation)


def _smoothed(history: History, members: np.ndarray, smoothing: float) -> np.ndarray:
    """The values without what a series does not share with its group. Gaps are filled from the last estimate."""
    smooth = history.values.copy()
    for group in np.unique(members) if smoothing else ():
        if len(rows := np.flatnonzero((members == group) & (history.sizes > 0))) < _MIN_RELATED:
            continue
        values, scales = history.values[rows], np.sqrt(history.sizes[rows, None])
        means = np.nanmean(values, axis=1, keepdims=True)
        scaled = (values - means) / scales
        estimate, is_gap = np.zeros(values.shape), np.isnan(values)
        for _ in range(_GAP_ROUNDS if is_gap.any() else 1):
            estimate = _shrunk_singular_values(np.where(is_gap, estimate, scaled), smoothing)
        smooth[rows] = np.where(is_gap, np.nan, means + scales * estimate)
    return smooth if history.is_additive else np.maximum(smooth, 0)


def _shrunk_singular_values(values: np.ndarray, smoothing: float) -> np.ndarray:
    """The matrix with its weak singular vectors shrunk away. The median singular value gauges the noise."""
    left, singular, right = np.linalg.svd(values, full_matrices=False)
    noise = np.square(smoothing * 1.5 * np.median(singular))
    return (left * np.maximum(singular - divide(noise, singular, 0.0), 0)) @ right
