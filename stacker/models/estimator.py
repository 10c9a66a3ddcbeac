"""A user's own learner: a scikit-learn estimator, a Pipeline, or a training function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stacker.core import Context, Model, Predictor, StackerError, Table, Target, Task
from stacker.features.scaling import Scaler
from stacker.features.transformer import reads_frames, seeded_clone
from stacker.models.base import PerFold, all_classes, beside_sparse, by_column


def as_model(model: Any) -> Model:
    if isinstance(model, type):
        raise StackerError(f"{model.__name__} is a class. Pass an instance: {model.__name__}().")
    if isinstance(model, Model):
        return model
    if hasattr(model, "fit") and any(hasattr(model, name) for name in ("predict", "predict_proba")):
        return Estimator(model)
    raise StackerError(
        f"{model!r} is no model. Pass one from stacker.models or a scikit-learn estimator; "
        "wrap a training function in models.Function."
    )


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix that routes fit parameters to a Pipeline's final estimator, and that estimator."""
    prefix = ""
    while hasattr(estimator, "named_steps"):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


class Estimator(PerFold):
    """A Pipeline gets the original frame. A bare estimator gets columns imputed, encoded and scaled in the fold."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @property
    def family(self) -> str:
        return type(_last_step(self.estimator)[1]).__name__

    @property
    def params(self) -> dict[str, Any]:
        found = self.estimator.get_params() if hasattr(self.estimator, "get_params") else {}
        return {name: value for name, value in found.items() if isinstance(value, str | int | float)}

    def with_params(self, **params: Any) -> Self:
        from sklearn.base import clone

        return type(self)(clone(self.estimator).set_params(**params))

    def __repr__(self) -> str:
        return repr(self.estimator)

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        scaler = None if reads_frames(self.estimator) else Scaler.fit(table, fewest_rows=1)

        def fit(column: Target) -> Predictor:
            fitted = _Fitted(seeded_clone(self.estimator, context.seed, context.threads), scaler, column.task)
            prefix, last = _last_step(fitted.estimator)
            if column.weight is None:
                fitted.estimator.fit(fitted.inputs(table), column.y)
            elif "sample_weight" in inspect.signature(last.fit).parameters:
                fitted.estimator.fit(fitted.inputs(table), column.y, **{f"{prefix}sample_weight": column.weight})
            else:
                rows = _in_proportion(column.weight, context.seed)
                fitted.estimator.fit(fitted.inputs(table.take(rows)), column.y[rows])
            return fitted

        return by_column(fit, target)


def _in_proportion(weight: np.ndarray, seed: int) -> np.ndarray:
    """Rows repeated in proportion to their weights, for a learner that takes none. Equal weights keep each once."""
    marks = (np.arange(len(weight)) + np.random.default_rng(seed).uniform(0.01, 0.99)) * weight.mean()
    return np.searchsorted(weight.cumsum(), marks)


@dataclass(frozen=True)
class _Fitted:
    estimator: Any
    scaler: Scaler | None
    task: Task

    def inputs(self, table: Table) -> Any:
        if self.scaler is None:
            return table.frame
        return beside_sparse(self.scaler.dense(table, limit=np.inf).astype(np.float64), table)

    def predict(self, table: Table) -> np.ndarray:
        estimator, inputs = self.estimator, self.inputs(table)
        if self.task.is_regression or not hasattr(estimator, "classes_"):
            return self._values(np.asarray(estimator.predict(inputs), dtype=np.float64).reshape(len(table), -1))
        if hasattr(estimator, "predict_proba"):
            chances = estimator.predict_proba(inputs)
        elif hasattr(estimator, "decision_function"):
            margins = estimator.decision_function(inputs)
            margins = np.column_stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins
            chances = Task("multiclass").inverse_link(margins)
        else:
            chances = estimator.predict(inputs)[:, None] == estimator.classes_
        return all_classes(self.task, estimator.classes_, chances)

    def _values(self, values: np.ndarray) -> np.ndarray:
        if self.task.kind == "multiclass":
            raise StackerError(f"{type(self.estimator).__name__} predicts numbers, not classes. Use a classifier.")
        return values if self.task.is_regression else values.clip(0, 1)


class Function(PerFold):
    """Your own training code: `fit(frame, y)` returns a function from a frame to predictions.

    `y` holds numbers, or positions in the class order. Predictions are values, or probabilities (of the second
    class, or a column for each class). `fit` also gets `weight` and `seed` if it has such parameters, and `params`.
    """

    open = True

    def __init__(self, fit: Callable[..., Callable[..., Any]], **params: Any) -> None:
        super().__init__(**params)
        self.function = fit

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        takes = inspect.signature(self.function).parameters
        if target.weight is not None and "weight" not in takes:
            rows = _in_proportion(target.weight, context.seed)
            table, target = table.take(rows), target.take(rows)
        offered = {name: value for name, value in (("weight", target.weight), ("seed", context.seed)) if name in takes}
        return _Callable(self.function(table.frame, target.y.copy(), **offered | self.params), target.task)


@dataclass(frozen=True)
class _Callable:
    function: Callable[..., Any]
    task: Task

    def predict(self, table: Table) -> np.ndarray:
        output = np.asarray(self.function(table.frame), dtype=np.float64).reshape(len(table), -1)
        return output[:, 1:] if self.task.kind == "binary" and output.shape[1] == 2 else output
