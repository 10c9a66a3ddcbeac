"""Fitting the ratio of the target to a forecast of its level, so that trees follow a level they have never seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, StackerError, Table, Target
from stacker.core.user_types import ModelLike
from stacker.features.step import with_columns
from stacker.forecasting.closures import Closures
from stacker.forecasting.drivers import Covariate, find_covariates
from stacker.forecasting.lag_columns import LagColumns, horizon_columns
from stacker.forecasting.launches import after_launches
from stacker.forecasting.panel import Panel, panel_of
from stacker.forecasting.series_history import History, SeriesPoints, first_known
from stacker.forecasting.shocks import outside_shocks
from stacker.models.forecasters import Forecaster, ForecastPredictor, SeasonalMean, ZeroWhenClosed
from stacker.models.wrappers.log_scale import rescaled
from stacker.models.wrappers.wrapper import Wrapper, fit_model

# A level is at least this share of its series' usual size, so that ratios stay moderate.
_FLOOR = 0.1
_MAX_VALID_ROWS = 30_000


class Ratio(Wrapper):
    """Forecast each series' level, and let a model predict the target's ratio to it.

    The model also gets the columns of `features.Lags`, as ratios to the level too. Under RMSLE, and for a target that
    is often negative, differences take the place of ratios. Rows are weighted so that the loss is the metric's.

    Parameters
    ----------
    model : model or estimator
        The model to fit, usually a booster. Its feature steps see the ratios as their target.
    level : SeasonalNaive, LastYear or Multiplicative, optional
        What forecasts the level; by default the series' recent mean.
    n : int, optional
        The most rows that the model is fitted on in a fold, drawn in favour of the latest. The history keeps all rows.
    """

    reads_columns = True

    def __init__(self, model: ModelLike, level: Forecaster | None = None, n: int | None = None) -> None:
        super().__init__(model)
        if not isinstance(level, Forecaster | None):
            raise StackerError(f"Ratio's level must be a SeasonalNaive, LastYear or Multiplicative, not {level!r}.")
        self.level, self.n = level, n if n is None else self._count("n", n)

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        if context.target_transform:  # It is meant for the target, and not for the ratios.
            return rescaled(self, context).fit(folds, context)
        metric, fitted = self._data(context).metric, {}
        # An error in the ratio counts in proportion to the level, except under a relative metric.
        power = 0 if metric.relative else 1

        def as_ratios(index: int, fold: FoldData) -> FoldData:
            panel, closures = panel_of(fold.train, "Ratio"), Closures.find(fold.train, fold.target.values)
            usual = outside_shocks(panel, *after_launches(panel, *closures.open_rows(fold.train, fold.target)))
            scaler, table, target = self._fit_scaler(panel, *usual, context, power)
            fitted[index], fold = (scaler, closures), replace(fold, train=table, target=target)
            if fold.valid is None or fold.valid_target is None:
                return fold
            rows = _thinned(len(fold.valid))
            valid, valid_target = closures.open_rows(fold.valid.take(rows), fold.valid_target.take(rows))
            valid, scales = scaler(valid)
            valid_target = scales.forward(valid_target, power * (1 if metric.absolute else 2))
            return replace(fold, valid=valid, valid_target=valid_target)

        fit = fit_model(self.model, folds, context, as_ratios)
        pairs = ((RatioPredictor(fitted[i][0], each), fitted[i][1]) for i, each in enumerate(fit.predictors))
        return replace(fit, predictors=[ZeroWhenClosed(*pair) for pair in pairs])

    def _fit_scaler(
        self, panel: Panel, table: Table, target: Target, context: Context, power: int
    ) -> tuple["_Scaler", Table, Target]:
        """The fitted scaler, and the rows to train on with their ratios."""
        levels, lags, predictors = [], [], []
        for y in target.values.T:
            history, points = History.of(panel, table, y)
            points = history.at_like_horizons(points, context.seed)
            rows, recent = self._draw(history, points, context.seed), SeasonalMean(history, 1, history.recent)
            forecast = self.level._forecast(history, table, y, points, context) if self.level else recent
            drawn = table.take(rows), points.take(rows)
            levels.append(np.nan_to_num(first_known(forecast.at(*drawn), recent.at(*drawn))))
            lags.append(LagColumns.of(history, None, None))
            predictors.append(ForecastPredictor.of(history, forecast))
        covariates = [each for each in find_covariates(history, table, points.series) if each.means is not None]
        scaler = _Scaler(predictors, lags, [_floors(each.history) for each in lags], covariates)
        table, scales = scaler.at(*drawn, np.column_stack(levels))
        return replace(scaler, lags=[each.kept() for each in lags]), table, scales.forward(target.take(rows), power)

    def _draw(self, history: History, points: SeriesPoints, seed: int) -> np.ndarray:
        """The rows to train on: those with some history, if there are any. The latest are five times as likely."""
        rows = np.flatnonzero(points.origin >= history.first[points.series])
        rows = rows if len(rows) else np.arange(len(points.step))
        if self.n is None or len(rows) <= self.n:
            return rows
        odds = 5.0 ** ((points.step[rows] - history.end) / history.values.shape[1])
        waits = np.random.default_rng([seed, 1]).exponential(size=len(rows)) / odds
        return np.sort(rows[np.argpartition(waits, self.n)[: self.n]])


def _thinned(n_rows: int) -> np.ndarray:
    """Enough validation rows to draw a curve."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:_MAX_VALID_ROWS])


def _floors(history: History) -> np.ndarray:
    """Each series' least level. One that is new, or all zeros, goes by the typical series."""
    sizes = history.sizes
    return _FLOOR * np.where(sizes > 0, sizes, np.median(sizes[sizes > 0]) / 10 if sizes.any() else 1.0)


@dataclass(frozen=True)
class _RowScales:
    """`(target - offset) / scale` is what the model predicts. Both are `(n_rows, n_targets)`."""

    offset: np.ndarray
    scale: np.ndarray

    def forward(self, target: Target, power: int) -> Target:
        weight = target.relative_weight * self.scale.mean(axis=1) ** power
        return Target(
            target.task, (target.values - self.offset) / self.scale, weight if np.ptp(weight) else None
        ).normalized()


@dataclass(frozen=True, eq=False)
class _Scaler:
    """Gives rows their levels and their columns of history. The first three lists have an item for each target."""

    levels: list[ForecastPredictor]
    lags: list[LagColumns]
    floors: list[np.ndarray]
    covariates: list[Covariate]

    def __call__(self, table: Table) -> tuple[Table, _RowScales]:
        levels = np.hstack([level.predict(table) for level in self.levels])
        return self.at(table, self.lags[0].history.locate(table), levels)

    def at(self, table: Table, points: SeriesPoints, levels: np.ndarray) -> tuple[Table, _RowScales]:
        made, offsets, scales = {"horizon": horizon_columns(self.lags[0].history, points)["horizon"]}, [], []
        for number, (level, lags, floors) in enumerate(zip(levels.T, self.lags, self.floors, strict=True)):
            offsets.append(offset := level * lags.history.is_additive)
            scales.append(
                scale := np.ones(len(level)) if lags.history.is_additive else np.maximum(level, floors[points.series])
            )
            own = {name: (values - offset) / scale for name, values in lags.levels(points).items()}
            own |= {name: values / scale for name, values in lags.spreads(points).items()}
            own |= lags.shares(points) | {"level": level}
            made |= {name + "'" * number: values for name, values in own.items()}
        made |= {f"{each.name}.relative": each.relative(table, points.series) for each in self.covariates}
        scaled = _RowScales(np.column_stack(offsets), np.column_stack(scales))
        return with_columns(table, list(made.values()), list(made)), scaled


@dataclass(frozen=True, eq=False)
class RatioPredictor:
    """A predictor of ratios, turned back to the target's units."""

    scaler: _Scaler
    predictor: Predictor

    def predict(self, table: Table) -> np.ndarray:
        table, scales = self.scaler(table)
        return scales.offset + scales.scale * self.predictor.predict(table)
