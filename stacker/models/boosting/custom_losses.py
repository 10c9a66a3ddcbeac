"""A user's function as the objective or the stopping metric of LightGBM or XGBoost."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from stacker.core import Target, Task
from stacker.models.boosting.objectives import Objective, Units, inverse_link, link_of


class UserFunction:
    """Calls `f(predictions, dataset)` as `train` does, or `f(y_true, y_pred)` as the scikit-learn estimators do.

    Both forms take two arguments, so the first call finds out which it is.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_native: bool | None = None
        further = list(inspect.signature(function).parameters.values())[2:]
        named = [p for p in further if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        # Those for the weights and the groups.
        self.extras = [p.name for p in named if p.default is p.empty or p.name in ("weight", "sample_weight")][:2]

    def __call__(self, predictions: np.ndarray, dataset: Any) -> Any:
        if self.is_native is not None:
            return self.function(predictions, dataset) if self.is_native else self._on_arrays(predictions, dataset)
        try:
            result, self.is_native = self.function(predictions, dataset), True
        except Exception as native_error:
            try:
                result, self.is_native = self._on_arrays(predictions, dataset), False
            except AttributeError:
                raise native_error from None
        return result

    def _on_arrays(self, predictions: np.ndarray, dataset: Any) -> Any:
        extras = dict(zip(self.extras, (_weight(dataset), None), strict=False))
        return self.function(dataset.get_label(), predictions, **extras)

    def gradients(self, margins: np.ndarray, dataset: Any) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian, weighted here if the function cannot see the weights."""
        gradient, hessian = map(np.asarray, self(margins, dataset))
        if self.is_native or self.extras or (weight := _weight(dataset)) is None:
            return gradient, hessian
        return (gradient.T * weight).T, (hessian.T * weight).T

    def objective(self, task: Task, labelled: Callable[[], Any]) -> Objective:
        """A regression loss has a log link if its gradient vanishes at the target's logarithm."""
        if not task.is_regression:
            return Objective(link_of(task))
        y = np.array((dataset := labelled()).get_label(), dtype=np.float64)
        with np.errstate(all="ignore"):
            at_y, at_log = (np.nansum(np.abs(self(at, dataset)[0])) for at in (y, np.log(np.maximum(y, 1e-30))))
        return Objective("log" if y.min() >= 0 and at_y > 1e3 * at_log else "identity", needs_start=True)


class Losses:
    """A fold's custom objective, if any, and the validation loss where the library does not compute it.

    metric : a function is the user's stopping metric; with anything else the loss is the task's own
    maximize : whether that function's greater values are better; by default it says so, or is tried
    """

    def __init__(
        self, units: Units, objective: UserFunction | None, metric: Any, absolute: bool, maximize: bool | None = None
    ) -> None:
        self.units, self.absolute, self.maximize = units, absolute and units.task.is_regression, maximize
        self.gradients = objective.gradients if objective else None
        self.metric = UserFunction(metric) if callable(metric) else None

    def loss(self, outputs: np.ndarray, dataset: Any, target: Target) -> float:
        """`outputs` are margins under a custom objective, and else predictions, as both libraries have it."""
        if not self.metric:
            outputs = outputs.reshape(len(target), -1)
            predictions = inverse_link(self.units.link, outputs) if self.gradients else self.units.valid(outputs)
            return target.loss(predictions, self.absolute)
        value, maximize = self._score(outputs, dataset)
        if maximize is None and self.maximize is None:
            perfect = (self.units.margins(target.matrix) if self.gradients else target.matrix).reshape(outputs.shape)
            good, poor = (self._score(p, dataset)[0] for p in (perfect, np.random.default_rng(0).permutation(perfect)))
            self.maximize = good > poor
        return 1 - value if maximize or self.maximize else value

    def _score(self, outputs: np.ndarray, dataset: Any) -> tuple[float, bool | None]:
        """From a value, `(name, value)`, `(name, value, greater is better)` or a list of such."""
        assert self.metric is not None
        result = self.metric(outputs, dataset)
        result = result[0] if isinstance(result, list) else result
        return (float(result[1]), (*result, None)[2]) if isinstance(result, tuple) else (float(result), None)


def _weight(dataset: Any) -> np.ndarray | None:
    weight = dataset.get_weight()
    return weight if weight is not None and len(weight) else None
