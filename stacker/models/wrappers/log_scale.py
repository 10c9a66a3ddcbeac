"""Training on the logarithm of the target, for metrics that judge an error relative to the target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stacker.core import Context, FitResult, FoldData, Model, Predictor, Table, Target
from stacker.core.protocols import LazyFolds
from stacker.models.estimator import Estimator, Function
from stacker.models.learner import Learner

# MAPE punishes a prediction that is too high more than one that is too low, so the best one is below the median.
_FACTORS = 1 - np.linspace(0, 1, 41) ** 2
_MAX_CALIBRATION_ROWS = 5000
# How far beyond the fit rows' logarithms a prediction may lie: a factor of 20.
_MAX_EXTRAPOLATION = 3.0


def for_metric(learner: Any, metric: Any) -> Any:
    """The learner as it is trained under this metric. One whose loss the user chose gets the target as it is."""
    if not (metric.relative and _is_built_in(learner)):
        return learner
    stops = {name: learner.given[name] for name in ("metric", "eval_metric") if name in learner.given}
    if any(map(learner.given.get, ("objective", "loss_function", "log"))) or any(map(callable, stops.values())):
        return learner
    # The error of the logarithms is relative already.
    relative = {name: None for name, value in stops.items() if "mape" in str(value).lower()}
    return OnLogScale(learner.with_params(**relative) if relative else learner, metric)


def _is_built_in(learner: Any) -> bool:
    """A user's estimator or function may have a loss or a transform of its own."""
    is_ours = isinstance(learner, Learner) and type(learner).__module__.startswith("stacker.")
    return is_ours and not isinstance(learner, Estimator | Function)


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

    def part(self, part: FoldData) -> FoldData:
        def side(table: Table, target: Target) -> tuple[Table, Target]:
            return self.table(table), replace(target, values=self.forward(target.values))

        valid = () if part.valid is None or part.valid_target is None else side(part.valid, part.valid_target)
        return FoldData(*side(part.table, part.target), *valid).remembering(part.memo.under("log scale"))


@dataclass(frozen=True)
class _FromLogScale:
    predictor: Predictor
    scale: _LogScale
    factor: float = 1.0

    def predict(self, table: Table) -> np.ndarray:
        return self.factor * self.scale.inverse(self.predictor.predict(self.scale.table(table)).astype(np.float64))


@dataclass(frozen=True)
class OnLogScale:
    """A learner fitted to logarithms. Its predictions are shrunk by the factor that scores best on the fit rows."""

    learner: Model
    metric: Any

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        seen: dict[int, tuple[_LogScale, Table, Target]] = {}

        def build(index: int) -> FoldData:
            part = parts[index]
            rows = np.arange(0, len(part.table), 1 + len(part.table) // _MAX_CALIBRATION_ROWS)
            seen[index] = _LogScale.of(part.target.values), part.table.take(rows), part.target.take(rows)
            return seen[index][0].part(part)

        context = replace(context, n_predicted=context.n_predicted + _MAX_CALIBRATION_ROWS)
        fit = self.learner.fit(LazyFolds(len(parts), build), context)
        return replace(fit, predictors=[self._calibrated(p, *seen[index]) for index, p in enumerate(fit.predictors)])

    def _calibrated(self, predictor: Predictor, scale: _LogScale, table: Table, target: Target) -> Predictor:
        predictions = _FromLogScale(predictor, scale).predict(table)
        scores = np.array([self.metric.score(target, factor * predictions) for factor in _FACTORS])
        losses = np.nan_to_num(-scores if self.metric.greater_is_better else scores, nan=np.inf)
        return _FromLogScale(predictor, scale, float(_FACTORS[losses.argmin()]))
