"""A metric: its direction, the space to train and blend in, its decision rule, and cross-fitted scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from stacker.core import Splits, StackerError, Target, Task
from stacker.core.task import Kind
from stacker.metrics import decisions, measures
from stacker.metrics.confusion import OfLabels
from stacker.metrics.decisions import Decision

Form = Literal["values", "probabilities", "labels", "top_k"]
Space = Literal["raw", "log1p"]

_MAX_LEVELS = 100


@dataclass(frozen=True)
class Metric:
    """A way to score predictions. Get one with `metrics.get` or `metrics.custom`.

    Parameters
    ----------
    name : str
        Its name on the leaderboard.
    greater_is_better : bool
        Its direction.
    kinds : tuple of str
        The kinds of task that it serves.
    measure : callable
        Scores a `Target` and the output of `decide`, both in the metric's space.
    form : {"values", "probabilities", "labels", "top_k"}
        What is submitted for classes. A regression task always submits values.
    absolute : bool, default False
        Whether it rewards the median rather than the mean.
    space : {"raw", "log1p"}, default "raw"
        The scale that models and blends are fitted on.
    k : int, default 1
        The number of labels that "top_k" submits.
    relative : bool, default False
        Whether it measures errors relative to the target.
    function : callable, optional
        The user's own function, if it wraps one.
    """

    name: str
    greater_is_better: bool
    kinds: tuple[Kind, ...]
    measure: Callable[[Target, np.ndarray], float]
    form: Form
    absolute: bool = False
    space: Space = "raw"
    k: int = 1
    relative: bool = False
    function: Callable[..., float] | None = None

    @property
    def sign(self) -> int:
        """1 if a greater score is better, else -1."""
        return 1 if self.greater_is_better else -1

    def check(self, target: Target) -> None:
        """Raise `StackerError` if the metric cannot score this target.

        Parameters
        ----------
        target : Target
            The true values and their sample weights.
        """
        if (kind := target.task.kind) not in self.kinds:
            instead = {"regression": "rmse", "multiclass": "macro_f1" if self.name == "f1" else "logloss"}
            raise StackerError(
                f"The metric {self.name!r} serves {' and '.join(self.kinds)} tasks, and this task is {kind}. "
                f"Choose another metric, such as {instead.get(kind, 'auc')!r}, or set the task."
            )
        if self.space == "log1p" and (low := target.values.min()) < 0:
            raise StackerError(f"The metric {self.name!r} needs targets of 0 or more, but one is {low:g}. Use 'rmse'.")
        if self.measure is measures.mape and not target.values.all():
            raise StackerError("The metric 'mape' divides by the target, and some targets are 0. Use 'smape' or 'mae'.")
        if self.form == "labels" and kind == "regression" and len(np.unique(target.values)) > _MAX_LEVELS:
            raise StackerError(
                f"The metric {self.name!r} needs an ordinal target of at most {_MAX_LEVELS} levels. Use 'rmse'."
            )

    def to_space(self, values: np.ndarray) -> np.ndarray:
        """Convert values to the scale that models are fitted on.

        Parameters
        ----------
        values : ndarray
            In the target's units.

        Returns
        -------
        ndarray
        """
        return np.log1p(np.maximum(values, 0)) if self.space == "log1p" else values

    def from_space(self, values: np.ndarray) -> np.ndarray:
        """Convert values back to the target's units.

        Parameters
        ----------
        values : ndarray
            On the scale that models are fitted on.

        Returns
        -------
        ndarray
        """
        return np.expm1(np.clip(values, 0, 80)) if self.space == "log1p" else values

    def target_in_space(self, target: Target) -> Target:
        """Make the target that models and blends are fitted to, with normalised weights.

        Parameters
        ----------
        target : Target
            The true values and their sample weights.

        Returns
        -------
        Target
        """
        return self._values_in_space(target).normalized()

    def _values_in_space(self, target: Target) -> Target:
        return target if self.space == "raw" else replace(target, values=self.to_space(target.values))

    def fit_decision(self, target: Target, predictions: np.ndarray) -> Decision | None:
        """Fit the rule that turns predictions into labels.

        Parameters
        ----------
        target : Target
            The true values and their sample weights.
        predictions : ndarray of shape (n_rows, n_outputs)
            Values in the target's units, or probabilities.

        Returns
        -------
        dict or None
            Thresholds, class offsets or cut points; `None` if the metric has no such rule.
        """
        if not isinstance(self.measure, OfLabels) or not _has_weight(target):
            return None
        return decisions.fit(self.measure.on(target.task).formula, target, predictions)

    def decide(self, task: Task, predictions: np.ndarray, decision: Decision | None = None) -> np.ndarray:
        """Turn predictions into what is submitted.

        Parameters
        ----------
        task : Task
            The kind of target and its classes.
        predictions : ndarray of shape (n_rows, n_outputs)
            Values in the target's units, or probabilities.
        decision : dict, optional
            A rule from `fit_decision`; by default a threshold of 0.5, or the likeliest class.

        Returns
        -------
        ndarray
            Values or probabilities, `(n_rows, n_targets)` labels, or the `(n_rows, k)` likeliest labels.
        """
        if self.form == "labels":
            return decisions.labels(task, predictions, decision)
        if self.form == "top_k":
            proba = np.hstack([1 - predictions, predictions]) if task.kind == "binary" else predictions
            return np.argsort(-proba, axis=1, kind="stable")[:, : self.k]
        return np.maximum(predictions, 0) if self.space == "log1p" else predictions

    def score(self, target: Target, predictions: np.ndarray, decision: Decision | None = None) -> float:
        """Score predictions.

        Parameters
        ----------
        target : Target
            The true values and their sample weights.
        predictions : ndarray of shape (n_rows, n_outputs)
            Values in the target's units, or probabilities.
        decision : dict, optional
            A rule from `fit_decision`; by default a threshold of 0.5, or the likeliest class.

        Returns
        -------
        float
            The weighted score; NaN where it is undefined.
        """
        return self.score_answers(target, self.decide(target.task, predictions.reshape(len(target), -1), decision))

    def score_answers(self, target: Target, answers: np.ndarray) -> float:
        """Score what would be submitted.

        Parameters
        ----------
        target : Target
            The true values and their sample weights.
        answers : ndarray
            The output of `decide`.

        Returns
        -------
        float
            The mean over the target columns where the score is defined.
        """
        if not _has_weight(target):
            return np.nan
        target, answers = self._values_in_space(target), self.to_space(answers)
        if (width := len(target.task.names)) == 1:
            return float(self.measure(target, answers))
        measure = self.measure.on(target.task) if isinstance(self.measure, OfLabels) else self.measure
        return measures.mean_of_defined([measure(target.column(i), answers[:, [i]]) for i in range(width)])


def _has_weight(target: Target) -> bool:
    return len(target) > 0 and (target.weight is None or bool(target.weight.any()))


class Scores(NamedTuple):
    """What `cross_score` returns."""

    score: float
    fold_scores: list[float | None]
    decision: Decision | None


def cross_score(metric: Metric, target: Target, oof: np.ndarray, splits: Splits) -> Scores:
    """Score OOF predictions, each fold under a decision rule fitted without it.

    Parameters
    ----------
    metric : Metric
        The metric to score by.
    target : Target
        The true values and their sample weights.
    oof : ndarray of shape (n_rows, n_outputs)
        The out-of-fold predictions.
    splits : Splits
        The folds.

    Returns
    -------
    Scores
        The `score` pooled over the validation rows, the `fold_scores`, and the `decision` fitted on all OOF rows.
    """

    def rule(rows: np.ndarray) -> Decision | None:
        return metric.fit_decision(target.take(rows), oof[rows]) if metric.form == "labels" else None

    folds = [valid for _, valid in splits.blend_pairs]
    answers = [metric.decide(target.task, oof[valid], rule(train)) for train, valid in splits.blend_pairs]
    scores = [metric.score_answers(target.take(valid), each) for valid, each in zip(folds, answers, strict=True)]
    pooled = metric.score_answers(target.take(covered := np.concatenate(folds)), np.concatenate(answers))
    decision = rule(splits.covered if splits.ordered else np.sort(covered))
    return Scores(pooled, [score if np.isfinite(score) else None for score in scores], decision)
