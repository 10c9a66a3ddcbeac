"""`Panel`: which columns name a series, and how far test lies ahead. Most data in time order is no panel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stacker.core import StackerError, Table, suggest
from stacker.data import Dataset
from stacker.data.raw_table import listed
from stacker.forecasting.public_holidays import names_countries
from stacker.forecasting.timeline import Timeline

_SAMPLE_ROWS, _SAMPLE_STEPS, _MAX_GROUPS = 60_000, 12, 3
_MAX_REPEATS, _MIN_ROWS = 0.05, 5
# History is kept as a dense array of series by steps, which may have this many cells, or ten for each row.
_FREE_CELLS = 2_000_000


@dataclass(frozen=True)
class Panel:
    """Series that share a time axis, with about one row for each series and step.

    series : the columns that name a series; none if there is a single one
    groups : columns that are constant within a series and shared by several, such as its store
    covariates : the other columns that change within a series, such as a price
    horizon : how many steps test reaches beyond train
    country : a column that names each row's country
    is_logged : whether models get the logarithm of the target, so that effects add up rather than multiply
    """

    timeline: Timeline
    series: tuple[str, ...]
    groups: tuple[str, ...]
    covariates: tuple[str, ...]
    horizon: int
    n_series: int
    country: str | None = None
    is_logged: bool = False

    def can_read(self, table: Table) -> bool:
        """Whether the table still has the columns that place a row."""
        return {*self.series, *self.timeline.columns} <= {*table.names}

    def __str__(self) -> str:
        named = f" named by {listed(self.series)}" if self.series else ""
        holidays = f", with the public holidays of {self.country!r}" if self.country else ""
        return (
            f"{self.n_series:,} series{named}, in steps of {self.timeline} in {listed(self.timeline.columns)}, "
            f"up to {self.horizon:,} step{'s' * (self.horizon > 1)} ahead{holidays}"
        )


def panel_of(table: Table, user: str) -> Panel:
    """The panel of a fold's rows, which the step or model `user` needs."""
    if table.panel is None:
        raise StackerError(
            f"{user} needs a forecast: a regression under time folds, with regular times and about one row for each "
            "series and time. Name the columns with Folds(time=..., series=[...])."
        )
    if missing := [name for name in table.panel.series if name not in table.names]:
        raise StackerError(
            f"{user} needs {listed(missing)} to name the series. Drop it only after the forecasting steps."
        )
    return table.panel


def infer_panel(
    dataset: Dataset, time: str, series: Sequence[str] | bool | None = None, horizon: int = 1
) -> Panel | None:
    """The panel along the column `time`, if the data is one. `horizon` is used where there are no test rows.

    If the user has named the `series`, data that is no panel is refused. `False` asks for none.
    """
    if isinstance(series, bool):
        return None
    series = [series] if isinstance(series, str) else series
    try:
        return _panel(dataset, time, series, horizon)
    except StackerError as error:
        if series is None:
            return None
        raise StackerError(f"The series {listed(series)} cannot be forecast. {error}") from None


def _panel(dataset: Dataset, time: str, series: Sequence[str] | None, horizon: int) -> Panel:
    train, test = dataset.train, dataset.test
    columns = (time,) if time in train else tuple(time.split(", "))
    if not dataset.target.task.is_regression:
        raise StackerError("The target holds classes. Leave the series out.")
    for name in (*columns, *(series or ())):
        if name not in train:
            raise StackerError(f"There is no feature column {name!r}. {suggest(name, train.columns)}")
    if (timeline := Timeline.infer(train, columns)) is None:
        raise StackerError(f"{time!r} does not hold 8 or more times a fixed step apart. Name another time column.")
    steps = timeline.steps(train)
    latest = _latest_rows(steps)
    sample = {
        name: _codes(train[name].take(latest)) for name in train if name not in columns and _is_label(train[name])
    }
    keys = tuple(_series_columns(sample, steps[latest]) if series is None else series)
    codes = _joint_codes([_codes(pd.concat([train[name], test[name]])) for name in keys], len(train) + len(test))
    own, new = codes[: len(train)], codes[len(train) :]
    _check_shape(own, steps)
    if len(test):
        horizon = _horizon(pd.Series(steps).groupby(own).max(), pd.Series(timeline.steps(test)), new)
    groups = _group_columns({name: sample[name] for name in (*keys, *sample) if name in sample}, own[latest])
    countries = (name for name in sample if timeline.is_dated and names_countries(name, train[name].take(latest)))
    covariates = _changing_columns(train.drop(columns=list(columns)), own)
    return Panel(timeline, keys, groups, covariates, horizon, int(own.max()) + 1, next(countries, None))


def _codes(values: pd.Series | np.ndarray) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _joint_codes(columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    joint = np.zeros(n_rows, dtype=np.int64)
    for codes in columns:
        joint = _codes(joint * (codes.max() + 1) + codes)
    return joint


def _n_distinct(*columns: np.ndarray) -> int:
    return int(_joint_codes(columns, len(columns[0])).max()) + 1


def _is_label(column: pd.Series) -> bool:
    """Whether a column could name a series, as measurements and dates do not."""
    if column.dtype.kind == "f":
        return not np.any(column.iloc[:: 1 + len(column) // _SAMPLE_ROWS].to_numpy(float, na_value=0) % 1)
    return column.dtype.kind != "M"


def _latest_rows(steps: np.ndarray) -> np.ndarray:
    """The rows of the latest steps: enough to tell a key from a column that changes with time."""
    first = np.nanquantile(steps, max(0.0, 1 - _SAMPLE_ROWS / len(steps)))
    return np.flatnonzero(steps >= min(first, np.nanmax(steps) - _SAMPLE_STEPS))


def _series_columns(sample: dict[str, np.ndarray], steps: np.ndarray) -> list[str]:
    """The columns that tell apart the rows of each time, while making the fewest series."""
    times = pd.factorize(steps, sort=True, use_na_sentinel=False)[0]

    def n_points(names: Sequence[str]) -> int:
        return _n_distinct(times, *(sample[name] for name in names))

    def merit(names: Sequence[str]) -> float:
        return n_points(names) ** 2 / _n_distinct(np.zeros_like(times), *(sample[name] for name in names))

    chosen: list[str] = []
    while n_points(chosen) < len(times):
        # A few copies of rows are no reason for one more column.
        options = [[*chosen, name] for name in sample if name not in chosen]
        if (best := max(options, key=merit, default=None)) is None or merit(best) <= 1.01 * merit(chosen):
            break
        chosen = best
    if n_repeats := len(times) - n_points(chosen):
        # Series that began late or ended early are too short to count above. They leave no repeats, and have few gaps.
        options = [[*chosen, name] for name in sample if len(times) - n_points([*chosen, name]) <= 0.1 * n_repeats]
        unbroken = [names for names in options if _are_unbroken([sample[name] for name in names], times)]
        chosen = max(unbroken, key=merit, default=chosen)
    for name in chosen:
        if n_points(others := [other for other in chosen if other != name]) == n_points(chosen):
            chosen = others
    return [name for name in sample if name in chosen]


def _are_unbroken(columns: Sequence[np.ndarray], times: np.ndarray) -> bool:
    """Whether the series that these columns name are several rows long, and fill most times between their ends."""
    spans = pd.Series(times).groupby(_joint_codes(columns, len(times))).agg(["min", "max", "size"])
    filled = spans["size"] / (spans["max"] - spans["min"] + 1)
    return bool(((filled >= 0.8) & (spans["size"] > 1)).mean() >= 0.9 and spans["size"].mean() >= _MIN_ROWS)


def _check_shape(series: np.ndarray, steps: np.ndarray) -> None:
    n_series, n_steps = series.max() + 1, np.nanmax(steps) + 1
    n_filled = len(pd.unique(series * n_steps + steps))
    if n_filled < (1 - _MAX_REPEATS) * len(steps):
        raise StackerError(f"{len(steps) - n_filled:,} rows repeat a series and time. Name all of the series' columns.")
    if n_filled < _MIN_ROWS * n_series or n_series * n_steps > max(10 * n_filled, min(_FREE_CELLS, 50 * n_filled)):
        raise StackerError(f"Its {n_series:,} series have too few rows for {n_steps:,.0f} steps. Name fewer columns.")


def _horizon(ends: pd.Series, steps: pd.Series, series: np.ndarray) -> int:
    """How far test reaches beyond the end of its series, for the typical series."""
    ahead = (steps - ends.reindex(series).to_numpy()).dropna()
    if len(ahead) < 0.3 * len(steps) or (ahead > 0).mean() < 0.5:
        raise StackerError("Test does not continue train's series. Name other columns, or leave the series out.")
    return max(1, int(ahead.groupby(series[ahead.index]).max().quantile(0.5, interpolation="higher")))


def _group_columns(sample: dict[str, np.ndarray], series: np.ndarray) -> tuple[str, ...]:
    """The first few columns that put the series in groups, each in another way."""
    n_series, found = _n_distinct(series := _codes(series)), list[str]()
    for name, codes in sample.items():
        size = _n_distinct(codes)
        is_new = not any(_n_distinct(codes, sample[other]) <= 1.2 * size for other in found)
        if 1 < size <= n_series / 2 and _n_distinct(series, codes) == n_series and is_new:
            found.append(name)
    return tuple(found[:_MAX_GROUPS])


def _changing_columns(train: pd.DataFrame, series: np.ndarray) -> tuple[str, ...]:
    rows = np.unique(np.random.default_rng(0).integers(len(train), size=min(10 * len(train), _SAMPLE_ROWS)))
    n_series = _n_distinct(codes := _codes(series[rows]))
    return tuple(name for name in train if _n_distinct(codes, _codes(train[name].take(rows))) > n_series)
