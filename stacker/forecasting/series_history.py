"""`History`: a fold's targets as an array of series by steps, read as it stood at any earlier time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import StackerError, Table
from stacker.forecasting.panel import Panel

# With more negative values than this share, ratios mean little.
_MAX_NEGATIVE = 0.02
_MAX_SEASON = 400


def divide(top: np.ndarray, bottom: np.ndarray, otherwise: Any = np.nan) -> np.ndarray:
    """The quotient where `bottom` is positive and both are known."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((bottom > 0) & ~np.isnan(top), top / bottom, otherwise)


def first_known(*options: np.ndarray) -> np.ndarray:
    """For each row, the first of the options that is not NaN."""
    chosen = options[0]
    for option in options[1:]:
        chosen = np.where(np.isnan(chosen), option, chosen)
    return chosen


def original_columns(table: Table, names: Sequence[str]) -> pd.DataFrame:
    """These columns of the user's frame, for the table's rows."""
    if table.original is None or (missing := [name for name in names if name not in table.original]):
        raise StackerError(
            f"A forecast needs the column {(names if table.original is None else missing)[0]!r}. "
            "Drop it only after the forecasting steps."
        )
    frame = table.original[list(names)]
    return frame if table.rows is None else frame.take(table.rows)


@dataclass(frozen=True, eq=False)
class Grouping:
    """Numbers the combinations of some columns' values that a fold has seen. Any other gets the next number."""

    columns: tuple[str, ...]
    hashes: np.ndarray

    @classmethod
    def of(cls, table: Table, columns: Sequence[str]) -> "Grouping":
        return cls(tuple(columns), pd.unique(_hashes(table, columns)))

    def __len__(self) -> int:
        """The number of combinations, with one for all unseen ones."""
        return len(self.hashes) + 1

    def __call__(self, table: Table) -> np.ndarray:
        return pd.Index(self.hashes).get_indexer(_hashes(table, self.columns)) % len(self)


def _hashes(table: Table, columns: Sequence[str]) -> np.ndarray:
    if not columns:
        return np.zeros(len(table), dtype=np.uint64)
    values = pd.DataFrame(table.values[:, [table.position(name) for name in columns]])
    return pd.util.hash_pandas_object(values, index=False).to_numpy()


@dataclass(frozen=True)
class SeriesPoints:
    """Rows as places in a history. Each is forecast from its `origin`, the last step that it may see."""

    series: np.ndarray
    step: np.ndarray
    origin: np.ndarray

    @property
    def horizon(self) -> np.ndarray:
        return np.maximum(self.step - self.origin, 1)

    def take(self, rows: np.ndarray) -> "SeriesPoints":
        return SeriesPoints(self.series[rows], self.step[rows], self.origin[rows])

    def seasons_back(self, season: int) -> np.ndarray:
        """The latest step at the same point of the season that each row may see."""
        return self.step - season * -(-self.horizon // season)


@dataclass(frozen=True, eq=False)
class History:
    """One target's values by series and step.

    values : `(n_series + 1, n_steps)`, NaN where there is no row. The last series is empty, and stands for new ones.
    start : the step of the first column
    first, last : each series' first and last step with a value
    members : for each of `groups`, each series' group
    cycles : the seasons shorter than a year, in steps
    year : the steps in a year, if there is that much history
    is_additive : whether effects add up rather than multiply: the target is a logarithm, or often negative
    weights : how much each value counts in a mean; equally by default
    """

    panel: Panel
    series: Grouping
    groups: tuple[Grouping, ...]
    members: tuple[np.ndarray, ...]
    values: np.ndarray
    start: int
    first: np.ndarray
    last: np.ndarray
    cycles: tuple[int, ...]
    year: int | None
    is_additive: bool
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, panel: Panel, table: Table, y: np.ndarray) -> tuple["History", SeriesPoints]:
        """The history of these rows, and their places in it. Rows that share a place are averaged."""
        series, steps = Grouping.of(table, panel.series), _steps(panel, table)
        groups = tuple(Grouping.of(table, [name]) for name in panel.groups if name in table.names)
        codes, start, end = series(table), int(np.nanmin(steps)), int(np.nanmax(steps))
        some_row = np.zeros(len(series) - 1, dtype=np.intp)
        some_row[codes] = np.arange(len(table))
        members = tuple(np.append(group(table.take(some_row)), len(group) - 1) for group in groups)
        # Rows without a time go before the first step, where nothing reads them.
        at = np.nan_to_num(steps, nan=start - 1).astype(np.intp)
        points = SeriesPoints(codes, at, at - 1)
        values = _mean_by_point(points, (len(series), end - start + 1), start, y, np.ones(len(y)))[0]
        known = ~np.isnan(values)
        first = np.where(known.any(axis=1), start + known.argmax(axis=1), end + 1)
        last, year = end - known[:, ::-1].argmax(axis=1), panel.timeline.year
        is_additive = panel.is_logged or bool((y < 0).mean() > _MAX_NEGATIVE)
        traits = _cycles(panel, values), year if year and values.shape[1] >= year else None, is_additive
        return cls(panel, series, groups, members, values, start, first, last, *traits), points

    def of_values(self, points: SeriesPoints, totals: np.ndarray, weights: np.ndarray) -> "History":
        """The same series, with `totals / weights` in these points."""
        values, sums = _mean_by_point(points, self.values.shape, self.start, totals, weights)
        return replace(self, values=values, weights=sums)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def end(self) -> int:
        """The last step."""
        return self.start + self.values.shape[1] - 1

    def tail(self, n_steps: int) -> "History":
        """Only each series' last step and the `n_steps` before it, to store. The rest is cut off or left empty."""
        cut = max(0, self.last.min() - n_steps - self.start)
        is_kept = np.arange(self.start + cut, self.end + 1) >= self.last[:, None] - n_steps
        return replace(self, values=np.where(is_kept, self.values[:, cut:], np.nan), start=self.start + cut)

    def locate(self, table: Table) -> SeriesPoints:
        """New rows, each forecast from the end of its series. A row without a time is taken to come next."""
        series, steps = self.series(table), np.nan_to_num(_steps(self.panel, table), nan=self.end + 1)
        return SeriesPoints(series, steps.astype(np.intp), self.last[series])

    def at_like_horizons(self, points: SeriesPoints, seed: int) -> SeriesPoints:
        """Training rows, each forecast from as far back as some test row is, as far as its series' age allows."""
        reach = np.clip(points.step - self.first[points.series], 1, self.panel.horizon)
        # Rows that repeat a series and step may differ in origin, but none sees that step.
        origin = points.step - np.random.default_rng(seed).integers(1, reach + 1)
        seen = np.maximum.accumulate(np.where(np.isnan(self.values), 0, np.arange(self.values.shape[1])), axis=1)
        latest = self.start + seen[points.series, np.maximum(origin - self.start, 0)]
        return replace(points, origin=np.minimum(origin, latest))

    def at(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The values at these steps; NaN where there is none."""
        is_inside = (steps >= self.start) & (steps <= self.end)
        return np.where(is_inside, self.values[series, np.where(is_inside, steps - self.start, 0)], np.nan)

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        weights = ~np.isnan(self.values) * (1.0 if self.weights is None else self.weights)
        totals, weights = (np.pad(each, ((0, 0), (1, 0))) for each in (np.nan_to_num(self.values) * weights, weights))
        return totals.cumsum(axis=1), weights.cumsum(axis=1)

    def mean(self, series: np.ndarray, end: np.ndarray, window: int) -> np.ndarray:
        """The mean of the `window` steps up to `end`; NaN if they are all empty."""
        width = self.values.shape[1]
        high, low = (series * (width + 1) + np.clip(end - self.start + 1 - back, 0, width) for back in (0, window))
        totals, weights = (sums.take(high) - sums.take(low) for sums in self._sums)
        return divide(totals, np.where(weights > 1e-9, weights, 0))

    def seasonal_mean(self, points: SeriesPoints, season: int, n: int) -> np.ndarray:
        """The mean of the last `n` values that each row may see at its own point of the season."""
        latest = points.seasons_back(season)
        if season == 1:
            return self.mean(points.series, latest, n)
        values = np.array([self.at(points.series, latest - k * season) for k in range(n)])
        return divide(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each series' mean absolute value; zero if it has none."""
        return divide(np.nansum(np.abs(self.values), axis=1), (~np.isnan(self.values)).sum(axis=1), 0.0)

    def pooled(self, members: np.ndarray) -> "History":
        """The mean of each group of series, `members` giving each one's group. It serves `at`, `mean` and `tail`."""
        values = pd.DataFrame(self.values).groupby(members).mean().reindex(range(members.max() + 1))
        return replace(self, values=values.to_numpy(), last=np.full(len(values), self.last.min()), weights=None)

    @property
    def recent(self) -> int:
        """A window that evens out the short seasons and follows the level: four weeks, or a few longer steps."""
        return 4 * max(self.cycles) if self.cycles else 6


def _cycles(panel: Panel, values: np.ndarray) -> tuple[int, ...]:
    """The calendar's short seasons. Where time has no unit, one is sought in the series' mean."""
    if panel.timeline.spelling != "count":
        return tuple(panel.timeline.cycles)
    from coreforecast.seasonal import find_season_length

    mean = pd.DataFrame(values).mean().interpolate(limit_direction="both").to_numpy(copy=True)
    season = int(find_season_length(mean, min(_MAX_SEASON, len(mean) // 3))) if len(mean) >= 12 and np.ptp(mean) else 0
    return (season,) * (season > 1)


def _steps(panel: Panel, table: Table) -> np.ndarray:
    return panel.timeline.steps(original_columns(table, panel.timeline.columns))


def _mean_by_point(
    points: SeriesPoints, shape: tuple[int, ...], start: int, totals: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    is_timed = points.step >= start
    places = (points.series * shape[1] + points.step - start)[is_timed]
    totals, weights = (np.bincount(places, each[is_timed], shape[0] * shape[1]) for each in (totals, weights))
    return divide(totals, weights).reshape(shape), weights.reshape(shape)


@dataclass(frozen=True, eq=False)
class TypicalLevel:
    """A level for any row: its series' recent mean, or for a new series that of the groups it belongs to."""

    own: np.ndarray
    groups: tuple[Grouping, ...]
    by_group: tuple[np.ndarray, ...]
    overall: float
    is_additive: bool

    @classmethod
    def of(cls, history: History) -> "TypicalLevel":
        own = history.mean(np.arange(len(history.series)), history.last, history.recent)
        overall, means = float(np.nanmean(own)), [pd.Series(own).groupby(each).mean() for each in history.members]
        by_group = tuple(mean.reindex(range(mean.index.max() + 1)).fillna(overall).to_numpy() for mean in means)
        return cls(own, history.groups, by_group, overall, history.is_additive or overall <= 0)

    def __call__(self, table: Table, series: np.ndarray) -> np.ndarray:
        level = np.full(len(table), self.overall)
        for group, means in zip(self.groups, self.by_group, strict=True):
            mean = means[group(table)]
            level = level + mean - self.overall if self.is_additive else level * mean / self.overall
        return first_known(self.own[series], level)
