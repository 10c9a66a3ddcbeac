"""A user's function as a metric. What is not given is found by trying it on good and poor predictions."""

import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from stacker.core import StackerError, Target, Task, as_public, log
from stacker.core.task import Kind
from stacker.metrics.metric import Metric

_KINDS: tuple[Kind, ...] = ("binary", "multiclass", "multilabel", "regression")
_BETTER = {True: "higher", False: "lower"}


def _is_weighted(function: Callable[..., float]) -> bool:
    return "sample_weight" in inspect.signature(function).parameters


@dataclass(frozen=True)
class _UserMeasure:
    """Calls the user's function with flat arrays for one column, integer classes, and weights if it takes them."""

    function: Callable[..., float]

    def __call__(self, target: Target, answers: np.ndarray) -> float:
        weights = {"sample_weight": target.weight} if target.weight is not None and _is_weighted(self.function) else {}
        return float(self.function(target.y.copy(), as_public(answers), **weights))


@dataclass(frozen=True)
class _CustomMetric(Metric):
    """A metric around a user's function, which gets all target columns at once."""

    def score_answers(self, target: Target, answers: np.ndarray) -> float:
        """Scikit-learn's functions raise `ValueError` on a fold that lacks a class; that score is undefined."""
        try:
            return self.measure(target, answers)
        except ValueError:
            if target.task.is_regression or np.ptp(target.matrix, axis=0).all():
                raise
            return np.nan

    def check(self, target: Target) -> None:
        try:
            gain = _gain(self, target)
        except Exception as error:
            raise StackerError(
                f"The metric {self.name!r} failed on {self.form} for this {target.task.kind} task: {error}. "
                "It is called as fn(y_true, y_pred), with classes as 0, 1, ...; set the task, or say what it takes "
                "with metrics.custom(fn, form='labels') or form='probabilities'."
            ) from error
        if not (gain if self.greater_is_better else -gain) > 0:
            raise StackerError(
                f"The metric {self.name!r} does not score good predictions {_BETTER[self.greater_is_better]} than poor "
                "ones on this target. Give metrics.custom the right greater_is_better= and form=."
            )
        if target.weight is not None and self.function and not _is_weighted(self.function):
            log.warning("The metric %r has no sample_weight parameter, so its scores are unweighted.", self.name)


def custom(
    function: Callable[..., float],
    greater_is_better: bool | None = None,
    *,
    form: Literal["values", "probabilities", "labels"] | None = None,
    name: str | None = None,
    absolute: bool = False,
) -> Metric:
    """Make a metric from your own function. It is tried on good and poor predictions to find what is not given.

    Parameters
    ----------
    function : callable
        `function(y_true, y_pred)`, which may also take `sample_weight`. Classes arrive as their positions 0, 1, ...
    greater_is_better : bool, optional
        The direction; found by default.
    form : {"values", "probabilities", "labels"}, optional
        What `y_pred` holds and what is submitted; found by default. Labels are class positions.
    name : str, optional
        Its name on the leaderboard; by default the function's.
    absolute : bool, default False
        Whether the function rewards the median rather than the mean.

    Returns
    -------
    Metric

    Examples
    --------
    >>> metric = metrics.custom(lambda y, p: np.median(np.abs(y - p)), name="median_error", absolute=True)
    >>> metric.greater_is_better
    False
    """
    if form not in (None, "values", "probabilities", "labels"):
        raise StackerError(f"A metric's form is 'values', 'probabilities' or 'labels', not {form!r}.")
    name = name or getattr(function, "__name__", "custom").replace("<lambda>", "custom")
    metric = _CustomMetric(name, True, _KINDS, _UserMeasure(function), form or "probabilities", absolute)
    found = _directions(metric)
    if form is None and not found and (found := _directions(of_labels := replace(metric, form="labels"))):
        log.info("The metric %r takes labels, so labels are submitted.", name)
        metric = of_labels
    if greater_is_better is None:
        if len(directions := set(found.values())) != 1:
            raise StackerError(
                f"Trying the metric {name!r} on good and poor predictions did not show which way is better. "
                "Say so: metrics.custom(fn, greater_is_better=True) or False."
            )
        greater_is_better = directions.pop()
        log.info("For the metric %r, good predictions score %s, so that is better.", name, _BETTER[greater_is_better])
    metric = replace(metric, greater_is_better=greater_is_better, kinds=tuple(found) or _KINDS, function=function)
    return replace(metric, relative="regression" in found and _is_relative(metric))


def _is_relative(metric: Metric) -> bool:
    """Whether the same errors cost far more on small targets than on large ones."""
    values = np.geomspace(10, 10_000, 60)[:, None]
    target, small = Target(Task("regression"), values), values < np.median(values)
    # A function is free to serve only some ranges.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        exact, on_small, on_large = (metric.measure(target, values + 5 * rows) for rows in (0, small, ~small))
        return abs(on_small - exact) > 10 * abs(on_large - exact) > 0
    return False


def _directions(metric: Metric) -> dict[Kind, bool]:
    """For each kind of task on which the function tells good from poor, whether good scores higher."""
    rows = np.arange(60.0)[:, None]
    samples = [
        Target(Task("binary", (0, 1)), rows % 2),
        Target(Task("multiclass", (0, 1, 2)), rows % 3),
        Target(Task("multilabel", (0, 1), ("a", "b")), rows // [1, 2] % 2),
        *([Target(Task("regression"), 1.5 + rows / 7)] if metric.form != "labels" else []),
    ]
    found = {}
    for target in samples:
        with suppress(Exception):  # A function is free to serve only some tasks.
            if abs(gain := _gain(metric, target)) > 0:
                found[target.task.kind] = gain > 0
    return found


def _gain(metric: Metric, target: Target) -> float:
    """The score of nearly perfect predictions minus that of the same predictions shuffled."""
    rng = np.random.default_rng(0)
    other = target.matrix[rng.permutation(len(target))]
    good = 0.9 * target.matrix + 0.05 * other + rng.uniform(0.03, 0.05, (len(target), 1)) * target.mean
    if target.task.kind == "multiclass":
        good /= good.sum(axis=1, keepdims=True)
    with warnings.catch_warnings(action="ignore"):
        high, low = (metric.measure(target, metric.decide(target.task, p)) for p in (good, rng.permutation(good)))
    return 0.0 if np.isclose(high, low, rtol=1e-9, atol=0) else high - low
