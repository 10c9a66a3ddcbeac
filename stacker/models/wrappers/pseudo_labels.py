"""Pseudo-labelling: also training on test rows that a teacher labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stacker.core import Context, FitResult, FoldData, StackerError, Task
from stacker.core.user_types import ModelLike
from stacker.models.wrappers.extra_rows import with_rows
from stacker.models.wrappers.teachers import TeacherLike, TeacherWrapper
from stacker.models.wrappers.wrapper import fit_model


class PseudoLabels(TeacherWrapper):
    """Also fit on the test rows, labelled by each fold's own teacher.

    Parameters
    ----------
    model : model or estimator
        The model to fit.
    teacher : Candidate, model or estimator, optional
        A trained model's candidate, or a model to train with the same feature steps. By default, `model` itself.
    confidence : float, default 0.9
        For classes, the lowest probability of a label that is used. A regression uses every test row.
    weight : float, default 1.0
        The weight of a test row, relative to an average training row.

    Examples
    --------
    >>> teacher = comp.train(models.Linear())
    >>> comp.train(models.PseudoLabels(models.KNN(), teacher)).record.params["pseudo_labels"] > 100
    True
    """

    def __init__(
        self, model: ModelLike, teacher: TeacherLike | None = None, confidence: float = 0.9, weight: float = 1.0
    ) -> None:
        super().__init__(model, teacher)
        self.confidence, self.weight = self._positive("confidence", confidence, 1), self._positive("weight", weight)

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        data = self._data(context)
        if not len(test := data.test):
            raise StackerError(
                "PseudoLabels labels the test rows, and there are none. Give the competition a test set."
            )
        taught = self._teach(folds, context)
        labels = [self._labels(teacher.predict(test), data.target.task) for teacher in taught.predictors]

        def add(index: int, fold: FoldData) -> FoldData:
            rows, values = labels[index]
            return with_rows(fold, test.take(rows), values, self.weight)

        fit = fit_model(self.model, folds, context, add)
        details = fit.details | {"pseudo_labels": float(np.mean([len(rows) for rows, _ in labels]))}
        return replace(fit, cut_short=fit.cut_short or taught.cut_short, details=details)

    def _labels(self, predictions: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the teacher is sure of, and their target values."""
        if task.is_regression:
            return np.arange(len(predictions)), predictions
        if task.kind == "multiclass":
            values, proba = predictions.argmax(axis=1)[:, None], predictions.max(axis=1)
        else:
            values, proba = predictions > 0.5, np.maximum(predictions, 1 - predictions).min(axis=1)
        rows = np.flatnonzero(proba >= self.confidence)
        return rows, values[rows].astype(np.float64)
