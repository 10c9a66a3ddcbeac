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
    """How predictions are judged. Get one with `metrics.get` or `metrics.custom`.

    measure : the score of a target and the answers that `decide` gave, both in the metric's space
    form : what is submitted for classes; a regression task always submits values
    absolute : whether it rewards the median rather than the mean
    k : how many labels a "top_k" answer holds
    relative : whether it judges an error by its size beside the target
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

    @property
    def function(self) -> Callable[..., float] | None:
        """The user's own function, if that is what this wraps."""
        return None

    def check(self, target: Target) -> None:
        """Raise `StackerError` if the metric cannot serve this target."""
        if (kind := target.task.kind) not in self.kinds:
            instead = {"regression": "rmse", "multiclass": "macro_f1" if self.name == "f1" else "logloss"}
            raise StackerError(
                f"The metric {self.name!r} serves {' and '.join(self.kinds)} tasks, and this task is {kind}. "
                f"Choose another metric, such as {instead.get(kind, 'auc')!r}, or set the task."
            )
        if self.space == "log1p" and (least := target.values.min()) < 0:
            raise StackerError(
                f"The metric {self.name!r} needs targets of 0 or more, but one is {least:g}. Use 'rmse'."
            )
        if self.measure is measures.mape and not target.values.all():
            raise StackerError("The metric 'mape' divides by the target, and some targets are 0. Use 'smape' or 'mae'.")
        if self.form == "labels" and kind == "regression" and len(np.unique(target.values)) > _MAX_LEVELS:
            raise StackerError(
                f"The metric {self.name!r} needs an ordinal target of at most {_MAX_LEVELS} levels. Use 'rmse'."
            )

    def to_space(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(values, 0)) if self.space == "log1p" else values

    def from_space(self, values: np.ndarray) -> np.ndarray:
        return np.expm1(np.clip(values, 0, 80)) if self.space == "log1p" else values

    def target_in_space(self, target: Target) -> Target:
        """The target that models and blends are fitted to, with normalised weights."""
        return self._values_in_space(target).normalized()

    def _values_in_space(self, target: Target) -> Target:
        return target if self.space == "raw" else replace(target, values=self.to_space(target.values))

    def fit_decision(self, target: Target, predictions: np.ndarray) -> Decision | None:
        """Thresholds, class offsets or cut points as JSON; `None` if the metric has no such rule."""
        if not isinstance(self.measure, OfLabels) or not _has_weight(target):
            return None
        return decisions.fit(self.measure.on(target.task).formula, target, predictions)

    def decide(self, task: Task, predictions: np.ndarray, decision: Decision | None = None) -> np.ndarray:
        """What is submitted: values or probabilities, `(n_rows, n_targets)` labels, or the `(n_rows, k)` best."""
        if self.form == "labels":
            return decisions.labels(task, predictions, decision)
        if self.form == "top_k":
            proba = np.hstack([1 - predictions, predictions]) if task.kind == "binary" else predictions
            return np.argsort(-proba, axis=1, kind="stable")[:, : self.k]
        return np.maximum(predictions, 0) if self.space == "log1p" else predictions

    def score(self, target: Target, predictions: np.ndarray, decision: Decision | None = None) -> float:
        """The weighted score of `(n_rows, n_outputs)` predictions in the target's units; NaN where undefined."""
        return self.score_answers(target, self.decide(target.task, predictions.reshape(len(target), -1), decision))

    def score_answers(self, target: Target, answers: np.ndarray) -> float:
        """The score of what `decide` gave: the mean over the target columns where it is defined."""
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
    score: float
    fold_scores: list[float | None]
    decision: Decision | None


def cross_score(metric: Metric, target: Target, oof: np.ndarray, splits: Splits) -> Scores:
    """Score OOF predictions, each fold under a decision rule fitted on that fold's fit rows.

    The score is pooled over the blend pairs' held rows. The decision returned is fitted on all OOF rows.
    """

    def rule(rows: np.ndarray) -> Decision | None:
        return metric.fit_decision(target.take(rows), oof[rows]) if metric.form == "labels" else None

    folds = [valid for _, valid in splits.blend_pairs]
    answers = [metric.decide(target.task, oof[valid], rule(fit)) for fit, valid in splits.blend_pairs]
    scores = [metric.score_answers(target.take(valid), said) for valid, said in zip(folds, answers, strict=True)]
    pooled = metric.score_answers(target.take(covered := np.concatenate(folds)), np.concatenate(answers))
    decision = rule(splits.covered if splits.ordered else np.sort(covered))
    return Scores(pooled, [score if np.isfinite(score) else None for score in scores], decision)
