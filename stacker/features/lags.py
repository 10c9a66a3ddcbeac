"""Steps that read a series' history. A row sees only what a test row at its horizon would."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from stacker.core import StackerError, Table, Target, Transform
from stacker.features.step import Step, with_columns
from stacker.forecasting.lag_columns import LagColumns, horizon_columns
from stacker.forecasting.panel import panel_of
from stacker.forecasting.series_history import History, SeriesPoints


@dataclass(frozen=True)
class Lags(Step):
    """Add a series' last values, rolling statistics, and its values a week and a year before, for a forecast.

    Other rows are forecast from the end of the fold's history. Each training row is forecast from an earlier origin,
    drawn within test's horizon, and sees nothing after it. The column `horizon` says how far back that is.

    Parameters
    ----------
    lags : list of int, optional
        Which of the last known values to add, 1 being the latest; by default two.
    windows : list of int, optional
        The steps in each rolling mean; by default four lengths, from a week to a year for daily data.
    """

    lags: Sequence[int] | None = None
    windows: Sequence[int] | None = None

    def __post_init__(self) -> None:
        for name, given in (("lags", self.lags), ("windows", self.windows)):
            is_listed = isinstance(given, Collection) and all(isinstance(n, Integral) and int(n) >= 1 for n in given)
            if given is not None and not is_listed:
                raise StackerError(f"Lags' {name} must be a list of whole numbers of 1 or more, not {given!r}.")

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        panel, makers = panel_of(table, "Lags"), {}
        for name, y in zip(target.task.names, target.values.T, strict=True):
            history, points = History.of(panel, table, y)
            makers[name] = LagColumns.of(history, self.lags, self.windows)
        fitted = _FittedLags({name: maker.kept() for name, maker in makers.items()})
        return _FittedLags(makers).at(table, history.at_like_horizons(points, seed)), fitted


@dataclass(frozen=True, eq=False)
class _FittedLags:
    """The makers of each target's columns. Their histories have values in the same places."""

    makers: dict[str, LagColumns]

    @property
    def _history(self) -> History:
        return next(iter(self.makers.values())).history

    def at(self, table: Table, points: SeriesPoints) -> Table:
        made = horizon_columns(self._history, points)
        for target, maker in self.makers.items():
            own = maker.levels(points) | maker.spreads(points) | maker.shares(points)
            made |= {f"{target}.{name}": values for name, values in own.items()}
        return with_columns(table, list(made.values()), list(made))

    def __call__(self, table: Table) -> Table:
        return self.at(table, self._history.locate(table))


@dataclass(frozen=True)
class Horizon(Step):
    """Add how many steps a row lies ahead, and how many its series' history has. They suit `FWLS` as meta-features.

    Both are logarithms, as `log_horizon` and `log_history`; history counts up to half a year. Training rows get
    origins as in `Lags`.
    """

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        history, points = History.of(panel_of(table, "Horizon"), table, target.values[:, 0])
        fitted = _FittedHorizon(history.tail(0), (history.year or history.values.shape[1]) // 2)
        return fitted.at(table, history.at_like_horizons(points, seed)), fitted


@dataclass(frozen=True, eq=False)
class _FittedHorizon:
    """A history counts as a share of `full` steps at most, so that old series are alike in every fold."""

    history: History
    full: int

    def at(self, table: Table, points: SeriesPoints) -> Table:
        horizon, history = horizon_columns(self.history, points).values()
        made = [np.log(horizon), np.log((1 + np.minimum(history, self.full)) / (1 + self.full))]
        return with_columns(table, made, ["log_horizon", "log_history"])

    def __call__(self, table: Table) -> Table:
        return self.at(table, self.history.locate(table))
