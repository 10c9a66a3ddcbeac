"""Training on the logarithm of the target, for metrics that judge an error relative to the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, Table, Target
from stacker.core.protocols import LazyFolds
from stacker.models.learner import Learner

# MAPE punishes a prediction that is too high more than one that is too low, so the best one is below the median.
_FACTORS = 1 - np.linspace(0, 1, 41) ** 2
_MAX_CALIBRATION_ROWS = 5000
# How far beyond the training rows' logarithms a prediction may lie: a factor of 20.
_MAX_EXTRAPOLATION = 3.0


def for_metric(learner: Any, metric: Any) -> Any:
    """The learner as it is trained under this metric. One whose loss the user chose gets the target as it is."""
    if not metric.relative or learner.is_wrapper or not learner.is_built_in or learner.has_own_loss:
        return learner
    stops = {name: learner.given[name] for name in ("metric", "eval_metric") if name in learner.given}
    if any(map(learner.given.get, ("objective", "loss_function", "log"))) or any(map(callable, stops.values())):
        return learner
    # The error of the logarithms is relative already.
    relative = {name: None for name, value in stops.items() if "mape" in str(value).lower()}
    return OnLogScale(learner.with_params(**relative) if relative else learner, metric)


@dataclass(frozen=True)
class _LogScale:
    """`asinh(y / unit) - low`: a logarithm that is linear within `unit` of zero, and so takes zeros and both signs.

    zero : predictions nearer to 0 than this become 0, since any other value has the greatest error on a target of 0
    """

    unit: np.ndarray
    low: np.ndarray
    span: np.ndarray
    zero: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "_LogScale":
        sizes = [np.abs(column[column != 0]) if column.any() else np.ones(1) for column in values.T]
        smallest, small = np.array([np.quantile(size, [0, 0.1]) for size in sizes]).T
        unit = np.where((values > 0).all(axis=0) | (values < 0).all(axis=0), smallest / 100, small)
        logs = np.arcsinh(values / unit)
        return cls(unit, logs.min(axis=0), np.ptp(logs, axis=0), smallest / 2 * (values == 0).any(axis=0))

    def forward(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.unit) - self.low

    def inverse(self, logs: np.ndarray) -> np.ndarray:
        values = np.sinh(self._bounded(logs) + self.low) * self.unit
        return np.where(np.abs(values) < self.zero, 0.0, values)

    def _bounded(self, logs: np.ndarray) -> np.ndarray:
        return np.clip(logs, -_MAX_EXTRAPOLATION, self.span + _MAX_EXTRAPOLATION)

    def table(self, table: Table) -> Table:
        return table if table.margin is None else replace(table, margin=self._bounded(self.forward(table.margin)))

    def fold(self, fold: FoldData) -> FoldData:
        logged = fold.map(self.table, lambda target: replace(target, values=self.forward(target.values)))
        return logged.remembering(fold.memo.under("log scale"))


@dataclass(frozen=True)
class _FromLogScale:
    """A predictor of logarithms, turned back to the target's units."""

    predictor: Predictor
    scale: _LogScale
    factor: float = 1.0

    def predict(self, table: Table) -> np.ndarray:
        return self.factor * self.scale.inverse(self.predictor.predict(self.scale.table(table)).astype(np.float64))


class OnLogScale(Learner):
    """A learner fitted to logarithms. Predictions are shrunk by the factor that is best on the training rows."""

    needs_true_target = True

    def __init__(self, learner: Learner, metric: Any) -> None:
        self.learner, self.metric = learner, metric

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        seen: dict[int, tuple[_LogScale, Table, Target]] = {}

        def build(index: int) -> FoldData:
            fold = folds[index]
            rows = np.arange(0, len(fold.train), 1 + len(fold.train) // _MAX_CALIBRATION_ROWS)
            seen[index] = _LogScale.of(fold.target.values), fold.train.take(rows), fold.target.take(rows)
            return seen[index][0].fold(fold)

        context = replace(context, n_predicted=context.n_predicted + _MAX_CALIBRATION_ROWS)
        fit = self.learner.fit(LazyFolds(len(folds), build), context)
        return replace(fit, predictors=[self._calibrated(p, *seen[index]) for index, p in enumerate(fit.predictors)])

    def _calibrated(self, predictor: Predictor, scale: _LogScale, table: Table, target: Target) -> Predictor:
        predictions = _FromLogScale(predictor, scale).predict(table)
        scores = np.array([self.metric.score(target, factor * predictions) for factor in _FACTORS])
        losses = np.nan_to_num(-scores if self.metric.greater_is_better else scores, nan=np.inf)
        return _FromLogScale(predictor, scale, float(_FACTORS[losses.argmin()]))
