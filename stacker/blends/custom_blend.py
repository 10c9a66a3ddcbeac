"""A user's own blend: any object with `fit(P, y)` and `predict(P)`, or a scikit-learn estimator."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stacker.blends.arrays import numbers
from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, BlendInputs, Rule, as_valid
from stacker.core import StackerError, Task, as_public
from stacker.core.user_types import BlendLike
from stacker.features.cloning import params_of, seeded_clone
from stacker.models.fitting import in_proportion, last_step, takes_weights


def as_blend(blend: BlendLike) -> Blend:
    """Turn any object with `fit(P, y)` and `predict(P)` into a `Blend`. A `Blend` is returned as it is.

    Parameters
    ----------
    blend : object
        A fresh copy of it is fitted for each fold. `P` is `(n_rows, n_members)`, or `(n_rows, n_members, n_outputs)`
        for several classes or targets; `y` holds values, or positions in the class order. `fit` may take
        `sample_weight`, and may return itself, `None` or a fitted object. `predict` (`predict_proba`, if there is
        one) returns values or probabilities, shaped like one member's. A scikit-learn estimator gets a 2-D `P` and
        one target column at a time.

    Returns
    -------
    Blend

    Examples
    --------
    >>> class Median:
    ...     def fit(self, P, y):
    ...         return self
    ...     def predict(self, P):
    ...         return np.median(P, axis=1)
    >>> P = np.array([[1.0, 2.0, 9.0], [4.0, 5.0, 6.0]])
    >>> blends.as_blend(Median()).fit(P, [2.5, 5.5]).predict(P)
    array([2., 5.])
    """
    if isinstance(blend, type):
        raise StackerError(f"{blend.__name__} is a class. Pass an instance: {blend.__name__}().")
    if isinstance(blend, Blend):
        return blend
    if not hasattr(blend, "fit") or hasattr(blend, "with_params"):
        raise StackerError(
            f"{blend!r} is not a blend. Pass one such as blends.Linear(), or an object with fit(P, y) and predict(P); "
            "wrap one of stacker.models in blends.AnyBlend."
        )
    return CustomBlend(blend)


@dataclass(frozen=True)
class CustomBlend(Blend):
    """Adapts a user's object to `Blend`. See `as_blend`."""

    blender: Any

    @property
    def by_column(self) -> bool:  # type: ignore[override]
        return _is_estimator(self.blender)

    @property
    def family(self) -> str:
        return type(last_step(self.blender)[1]).__name__

    @property
    def params(self) -> dict[str, object]:
        return {name: value for name, value in params_of(self.blender).items() if isinstance(value, str | int | float)}

    @property
    def identity(self) -> object:
        return self.blender

    def _fit_rule(self, data: BlendData, rows: np.ndarray) -> Rule:
        seed, is_estimator = data.context.seed, _is_estimator(self.blender)
        rows = rows[data.weight(rows) > 0]
        blender = seeded_clone(self.blender, seed, data.context.threads) if is_estimator else deepcopy(self.blender)
        P, target, weights = _member_array(data.inputs, rows, is_estimator), data.target.take(rows), {}
        if target.weight is not None and takes_weights(blender):
            weights = {f"{last_step(blender)[0]}sample_weight": target.weight}
        elif target.weight is not None:
            drawn = in_proportion(target.weight, seed)
            P, target = P[drawn], target.take(drawn)
        rule, y = _CustomRule(blender, data.task, is_estimator), target.y
        if is_estimator and data.task.kind == "multiclass":
            # Some libraries take only labels without gaps, and a fold may lack a class.
            rule = replace(rule, classes=(classes := np.unique(y)))
            y = classes.searchsorted(y)
        fitted = blender.fit(P, y, **weights)
        return replace(rule, blender=fitted) if hasattr(fitted, "predict") else rule


def _is_estimator(blender: object) -> bool:
    """Whether it is a scikit-learn classifier or regressor, and so takes only 2-D input."""
    return hasattr(blender, "get_params") and hasattr(blender, "score")


def _member_array(inputs: BlendInputs, rows: np.ndarray, flat: bool) -> np.ndarray:
    """A copy of the members' predictions, in the shape that the user's object takes."""
    P = as_public(inputs.block(rows).transpose(2, 0, 1)).astype(np.float64, order="C", copy=False)
    return P.reshape(len(rows), -1) if flat else P


@dataclass(frozen=True, eq=False)
class _CustomRule(Rule):
    """A user's fitted object. `classes` are those that a multiclass estimator saw, one for each of its outputs."""

    blender: Any
    task: Task
    flat: bool
    classes: np.ndarray | None = None

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        task, blender = self.task, self.blender
        method = "predict_proba" if not task.is_regression and hasattr(blender, "predict_proba") else "predict"
        source = f"{type(blender).__name__}.{method}"
        if not hasattr(blender, method):
            raise StackerError(f"There is no {source}. Add it, or return an object with predict(P) from fit.")
        if self.flat and method == "predict" and hasattr(blender, "classes_"):
            raise StackerError(f"{source} gives labels. Use a regressor, predict_proba, or wrap it in blends.AnyBlend.")
        output = numbers(getattr(blender, method)(_member_array(inputs, rows, self.flat)), f"The output of {source}")
        if self.classes is not None and output.shape == (len(rows), len(self.classes)):
            output = output @ np.eye(task.n_outputs)[self.classes]
        elif task.kind == "binary" and output.shape == (len(rows), 2):
            output = output[:, 1]
        wanted = (len(rows), task.n_outputs) if task.n_outputs > 1 else (len(rows),)
        if output.shape not in (wanted, (len(rows), task.n_outputs)):
            raise StackerError(f"{source} returned shape {output.shape}, but this {task.kind} task needs {wanted}.")
        # A least-squares blend of probabilities overshoots a little, and is clipped. Logits would be ruined by that.
        if not task.is_regression and np.abs(output - 0.5).max() > 1:
            raise StackerError(f"{source} must return probabilities, not {output.min():g} to {output.max():g}.")
        return as_valid(task, output.reshape(len(rows), -1))
