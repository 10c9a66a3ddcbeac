"""What may move a series from step to step, each as a few numbered states: the calendar, and the other columns."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from stacker.core import Table
from stacker.forecasting.calendar_days import EASTER_REACH, HOLIDAY_REACH, calendar_parts, holiday_columns
from stacker.forecasting.panel import Panel
from stacker.forecasting.series_history import History, SeriesPoints, divide
from stacker.forecasting.timeline import YEAR

_MAX_COVARIATES, _MAX_STATES, _BINS, _SAMPLE_ROWS = 16, 32, 12, 20_000
_WEEKS = 52
# A covariate that is this correlated with time only tells the periods apart.
_MAX_DRIFT = 0.5
Pace = Literal["often", "slowly", "yearly"]


class Driver(NamedTuple):
    """Each row's state, below `size`.

    pace : how often a state comes back, which decides the parts of history that must agree on its effect
    is_rare : whether a single series has too few rows in a state to have effects of its own
    blur : over about how many neighbouring states, on a circle, the effects are smoothed
    """

    states: np.ndarray
    size: int
    pace: Pace = "often"
    is_rare: bool = False
    blur: float = 0.0


def _driver(states: np.ndarray, size: int, **traits: Any) -> Driver:
    """An unknown state gets the last number."""
    return Driver(np.nan_to_num(states, nan=size - 1).astype(np.intp), size, **traits)


@dataclass(frozen=True, eq=False)
class Covariate:
    """A column that changes within series. One with many values is measured against its series' mean.

    edges : between its states
    means : each series' mean; `None` for a column with few values
    """

    name: str
    edges: np.ndarray
    means: np.ndarray | None = None
    is_ratio: bool = False

    @classmethod
    def fit(cls, name: str, table: Table, series: np.ndarray, n_series: int) -> "Covariate":
        values = table.values[:, table.position(name)]
        is_known, some = ~np.isnan(values), slice(None, None, 1 + len(values) // _SAMPLE_ROWS)
        if len(levels := np.unique(values[is_known])) <= _MAX_STATES:
            return cls(name, (levels[1:] + levels[:-1]) / 2)
        means = divide(*(np.bincount(series, each, n_series) for each in (np.nan_to_num(values), is_known)))
        unbinned = cls(name, levels[:0], means, bool(levels[0] >= 0))
        edges = np.nanquantile(np.append(unbinned.relative(table, series)[some], 0), np.arange(1, _BINS) / _BINS)
        return cls(name, np.unique(edges), means, unbinned.is_ratio)

    def relative(self, table: Table, series: np.ndarray) -> np.ndarray:
        values = table.values[:, table.position(self.name)]
        if self.means is None:
            return values
        return divide(values, self.means[series]) if self.is_ratio else values - self.means[series]

    def driver(self, table: Table, series: np.ndarray) -> Driver:
        values = self.relative(table, series)
        states = np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values))
        traits = {} if self.means is None else {"pace": "slowly", "is_rare": True}
        return _driver(states, len(self.edges) + 2, **traits)

    def drifts(self, table: Table, points: SeriesPoints) -> bool:
        """Whether it moves one way with time in most series, as a price index does."""
        rows = pd.DataFrame(
            {"value": self.relative(table, points.series), "step": points.step, "series": points.series}
        )
        rows = rows.dropna().sample(frac=min(1, 5 * _SAMPLE_ROWS / len(rows)), random_state=0)
        value, step = (rows[["value", "step"]] - rows.groupby("series").transform("mean")).to_numpy().T
        products, values, steps = (np.bincount(rows["series"], each) for each in (value * step, value**2, step**2))
        return bool(np.abs(products).sum() > _MAX_DRIFT * np.sqrt(values * steps).sum())


def find_covariates(history: History, table: Table, series: np.ndarray) -> list[Covariate]:
    """The first of the panel's covariates that are numbers or small categories."""
    usable = (column.name for column in table.columns if column.kind != "date" and column.levels <= _MAX_STATES)
    names = [name for name in usable if name in history.panel.covariates]
    return [Covariate.fit(name, table, series, len(history.series)) for name in names[:_MAX_COVARIATES]]


@dataclass(frozen=True, eq=False)
class Drivers:
    """Reads every driver from rows. Sharp ones come first, so that smooth ones do not take their effects."""

    panel: Panel
    cycles: tuple[int, ...]
    has_year: bool
    covariates: tuple[Covariate, ...]

    @classmethod
    def of(cls, history: History, table: Table, points: SeriesPoints) -> "Drivers":
        covariates = tuple(
            each for each in find_covariates(history, table, points.series) if not each.drifts(table, points)
        )
        return cls(history.panel, history.cycles, history.year is not None, covariates)

    def __call__(self, table: Table, points: SeriesPoints) -> list[Driver]:
        sharp = [each.driver(table, points.series) for each in self.covariates if each.means is None]
        smooth = [each.driver(table, points.series) for each in self.covariates if each.means is not None]
        cycles = [Driver(points.step % cycle, cycle) for cycle in self.cycles]
        return [*cycles, *sharp, *self._calendar(table, points), *smooth]

    def _calendar(self, table: Table, points: SeriesPoints) -> list[Driver]:
        timeline, found = self.panel.timeline, []
        days, is_daily = timeline.days_at(points.step), timeline.step <= 1 and timeline.is_dated
        if self.has_year and timeline.year:
            size = min(timeline.year, _WEEKS)
            # Measured from the axis' start, so that steps fall in the middle of their states.
            part = np.round(points.step * timeline.step / YEAR * size) % size
            found += [_driver(part, size, pace="yearly", blur=1.5)] * (size == _WEEKS)
            found += [_driver(part, size, pace="yearly")] * (not is_daily)
        if not timeline.is_dated or timeline.step > 7:
            return found
        parts, special = calendar_parts(days), {"pace": "yearly", "is_rare": True}
        found += [_driver(parts["day"] - 1, 31, is_rare=True, blur=0 if is_daily else 1.5)]
        if self.panel.country and is_daily:
            since, until = holiday_columns(table, self.panel.country, days).values()
            states = np.where((until <= 2) & (since > 2), HOLIDAY_REACH + until, since)
            found += [_driver(states, HOLIDAY_REACH + 4, is_rare=True)]
        if self.has_year:
            easter = (parts["days_from_easter"] + EASTER_REACH) // max(1, timeline.step)
            found += [_driver(easter, 2 * EASTER_REACH + 1, **special)]
        if self.has_year and is_daily:
            nth_weekday = (parts["month"] - 1) * 35 + (parts["day"] - 1) // 7 * 7 + parts["weekday"]
            found += [_driver(parts["day_of_year"] - 1, 366, **special), _driver(nth_weekday, 420, **special)]
        return found
