"""Lags, rolling statistics and last year's values, each as it was known at a row's origin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stacker.forecasting.series_history import History, SeriesPoints, divide

_MAX_CHANGE = 5.0


def carried(level: np.ndarray, now: np.ndarray, then: np.ndarray, is_additive: bool) -> np.ndarray:
    """The level, changed as `then` changed into `now`."""
    return level + now - then if is_additive else level * np.clip(divide(now, then), 0, _MAX_CHANGE)


def along_last_year(
    history: History, related: History, members: np.ndarray, points: SeriesPoints, year: int
) -> np.ndarray:
    """A series' recent mean, moved as its group moved over the same steps last year."""
    group, target = members[points.series], points.seasons_back(year)
    then = related.mean(group, points.origin - year, history.recent)
    level = history.mean(points.series, points.origin, history.recent)
    return carried(level, related.at(group, target), then, history.is_additive)


def horizon_columns(history: History, points: SeriesPoints) -> dict[str, np.ndarray]:
    """The steps from a row's origin to itself, and from its series' start to its origin."""
    is_new = points.origin < history.first[points.series]
    age = np.where(is_new, 0, points.origin - history.first[points.series] + 1)
    return {"horizon": points.horizon.astype(float), "history": age.astype(float)}


@dataclass(frozen=True, eq=False)
class LagColumns:
    """Makes the columns of a history.

    lags : how many steps before the origin, from 1 for the origin itself
    windows : the lengths of the rolling means
    related : by column, its groups' means and each series' group
    """

    history: History
    lags: tuple[int, ...]
    windows: tuple[int, ...]
    related: dict[str, tuple[History, np.ndarray]]

    @classmethod
    def of(cls, history: History, lags: Sequence[int] | None, windows: Sequence[int] | None) -> "LagColumns":
        recent, year = history.recent, history.year
        usual = sorted({max(2, recent // 4), recent, 3 * recent, year or 12 * recent})
        groups = {group.columns[0]: members for group, members in zip(history.groups, history.members, strict=True)}
        groups = groups or ({"all": np.zeros(len(history.series), dtype=np.intp)} if history.panel.series else {})
        related = {name: (history.pooled(members), members) for name, members in groups.items() if year}
        return cls(
            history, tuple((1, 2) if lags is None else lags), tuple(usual if windows is None else windows), related
        )

    def kept(self) -> "LagColumns":
        """A smaller copy, which serves only rows that are forecast from the ends of their series."""
        history = self.history
        reach = max(*self.lags, *self.windows, 3 * history.recent, (history.year or 0) + 2 * history.recent)
        related = {name: (means.tail(reach), members) for name, (means, members) in self.related.items()}
        return replace(self, history=history.tail(reach), related=related)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _squares(self) -> History:
        return replace(self.history, values=np.square(self.history.values))

    @cached_property
    def _zeros(self) -> History:
        return replace(self.history, values=np.where(np.isnan(self.history.values), np.nan, self.history.values == 0))

    def levels(self, points: SeriesPoints) -> dict[str, np.ndarray]:
        """The columns that are guesses at the row's target, in its units."""
        history, series, origin = self.history, points.series, points.origin
        made = {f"lag_{lag}": history.at(series, origin + 1 - lag) for lag in self.lags}
        made |= {f"mean_{window}": history.mean(series, origin, window) for window in self.windows}
        for cycle in history.cycles:
            made |= {f"season_{cycle}_mean_{n}": history.seasonal_mean(points, cycle, n) for n in (1, 4, 12)}
        return made | (self._last_year(points, history.year) if history.year else {})

    def _last_year(self, points: SeriesPoints, year: int) -> dict[str, np.ndarray]:
        history, series, then = self.history, points.series, points.seasons_back(year)
        half = max(1, max(history.cycles, default=0))
        around = history.mean(series, np.minimum(then + half, points.origin), 2 * half + 1)
        now, before = (history.mean(series, points.origin - back, 2 * history.recent) for back in (0, year))
        made = {"last_year": history.at(series, then), "last_year_around": around}
        made["last_year_grown"] = carried(around, now, before, history.is_additive)
        for name, (related, members) in self.related.items():
            made[f"last_year_by_{name}"] = along_last_year(history, related, members, points, year)
        return made

    def spreads(self, points: SeriesPoints) -> dict[str, np.ndarray]:
        """The columns that measure variation, in the target's units."""
        window = 3 * self.history.recent
        mean, square = (each.mean(points.series, points.origin, window) for each in (self.history, self._squares))
        return {f"std_{window}": np.sqrt(np.maximum(square - mean**2, 0))}

    def shares(self, points: SeriesPoints) -> dict[str, np.ndarray]:
        """The columns without a unit."""
        window = self.history.recent
        return {f"zeros_{window}": self._zeros.mean(points.series, points.origin, window)}
