"""Training on another scale of the target: the user's, or the logarithm for metrics of relative errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, StackerError, Table, Target, as_public
from stacker.core.protocols import LazyFolds
from stacker.models.learner import Learner

# MAPE punishes a prediction that is too high more than one that is too low, so the best one is below the median.
_FACTORS = 1 - np.linspace(0, 1, 41) ** 2
_MAX_CALIBRATION_ROWS = 5000
# How far beyond the training rows' logarithms a prediction may lie: a factor of 20.
_MAX_EXTRAPOLATION = 3.0


Elementwise = Callable[[np.ndarray], np.ndarray]


def rescaled(learner: Any, context: Context) -> Any:
    """The learner as it is trained: on the scale of a `TransformTarget` around it, else on the one for the metric."""
    metric = context.data and context.data.metric
    if context.target_transform:
        return _OnUsersScale(learner, *context.target_transform, metric)
    return learner if metric is None else for_metric(learner, metric)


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


class _TargetScale:
    """A way to transform a target's values, and to turn predictions back."""

    def forward(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def inverse(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def margins(self, values: np.ndarray) -> np.ndarray:
        """As `forward`, for a teacher's predictions, which may lie far outside the target's range."""
        raise NotImplementedError

    def table(self, table: Table) -> Table:
        return table if table.margin is None else replace(table, margin=self.margins(table.margin))

    def fold(self, fold: FoldData) -> FoldData:
        return fold.map(self.table, lambda target: replace(target, values=self.forward(target.values)))


@dataclass(frozen=True)
class _LogScale(_TargetScale):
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

    def inverse(self, values: np.ndarray) -> np.ndarray:
        values = np.sinh(self._bounded(values) + self.low) * self.unit
        return np.where(np.abs(values) < self.zero, 0.0, values)

    def _bounded(self, logs: np.ndarray) -> np.ndarray:
        return np.clip(logs, -_MAX_EXTRAPOLATION, self.span + _MAX_EXTRAPOLATION)

    def margins(self, values: np.ndarray) -> np.ndarray:
        return self._bounded(self.forward(values))


@dataclass(frozen=True)
class _UsersScale(_TargetScale):
    """The user's pair of functions. They work in the target's units, and folds hold values in the metric's space.

    bounds : the least and the greatest training target, `(2, n_outputs)`
    """

    function: Elementwise
    undo: Elementwise
    metric: Any
    bounds: np.ndarray

    def forward(self, values: np.ndarray) -> np.ndarray:
        targets = self.metric.from_space(values) if self.metric else values
        if not (is_finite := np.isfinite(made := _apply(self.function, targets))).all():
            raise StackerError(
                f"TransformTarget's func gives {made[~is_finite][0]} for the target {targets[~is_finite][0]:g}. "
                "Choose a function that takes every target, such as np.log1p or np.arcsinh."
            )
        return made

    def inverse(self, values: np.ndarray) -> np.ndarray:
        undone = _apply(self.undo, values)
        if not np.isfinite(undone).all():  # A model may predict beyond the values that can be turned back.
            nearest = np.clip(values, *np.sort(self.forward(self.bounds), axis=0))
            undone = np.where(np.isfinite(undone), undone, _apply(self.undo, nearest))
        return self.metric.to_space(undone) if self.metric else undone

    def margins(self, values: np.ndarray) -> np.ndarray:
        return self.forward(np.clip(values, *self.bounds))

    def check(self, values: np.ndarray) -> None:
        """Refuse functions that do not give these targets back, each from its own transformed value."""
        half, made = len(values) // 2 + 1, self.forward(values)
        values, back = np.vstack([values, values[:half]]), np.vstack([self.inverse(made), self.inverse(made[:half])])
        if not (is_back := np.isclose(back, values, rtol=1e-5, atol=1e-6 * values.std())).all():
            pair = np.array([values[~is_back][0], back[~is_back][0]])
            target, result = self.metric.from_space(pair) if self.metric else pair
            raise StackerError(
                f"TransformTarget's inverse does not undo its func: {target:g} comes back as {result:g}. "
                "Give a pair such as np.log1p and np.expm1."
            )


def _apply(function: Elementwise, values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(function(as_public(values)), dtype=np.float64).reshape(values.shape)


@dataclass(frozen=True)
class _FromLogScale:
    """A predictor of transformed values, turned back to the target's units."""

    predictor: Predictor
    scale: _TargetScale
    factor: float = 1.0

    def predict(self, table: Table) -> np.ndarray:
        return self.factor * self.scale.inverse(self.predictor.predict(self.scale.table(table)).astype(np.float64))


class _OnUsersScale(Learner):
    """A learner fitted to the target as the user's function transforms it."""

    needs_true_target = True

    def __init__(self, learner: Learner, function: Elementwise, undo: Elementwise, metric: Any) -> None:
        self.learner, self.function, self.undo, self.metric = learner, function, undo, metric

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        scales: dict[int, _UsersScale] = {}

        def build(index: int) -> FoldData:
            values = (fold := folds[index]).target.values
            scales[index] = _UsersScale(self.function, self.undo, self.metric, np.quantile(values, [0, 1], axis=0))
            scales[index].check(values)
            return scales[index].fold(fold)

        fit = self.learner.fit(LazyFolds(len(folds), build), replace(context, target_transform=None))
        return replace(fit, predictors=[_FromLogScale(p, scales[index]) for index, p in enumerate(fit.predictors)])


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
            return seen[index][0].fold(fold).remembering(fold.memo.under("log scale"))

        context = replace(context, n_predicted=context.n_predicted + _MAX_CALIBRATION_ROWS)
        fit = self.learner.fit(LazyFolds(len(folds), build), context)
        return replace(fit, predictors=[self._calibrated(p, *seen[index]) for index, p in enumerate(fit.predictors)])

    def _calibrated(self, predictor: Predictor, scale: _LogScale, table: Table, target: Target) -> Predictor:
        predictions = _FromLogScale(predictor, scale).predict(table)
        scores = np.array([self.metric.score(target, factor * predictions) for factor in _FACTORS])
        losses = np.nan_to_num(-self.metric.sign * scores, nan=np.inf)
        return _FromLogScale(predictor, scale, float(_FACTORS[losses.argmin()]))
