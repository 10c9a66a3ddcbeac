"""What is predicted. Inside the package, predictions are always `(n_rows, n_outputs)`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

Kind = Literal["binary", "multiclass", "multilabel", "regression"]

# Probabilities are clipped to this before a logarithm. It is about the finest step float32 has below one.
TINY = 1e-7


@dataclass(frozen=True)
class Task:
    """The kind of target, its class order and its link.

    `names` are the target columns: several for multilabel and multi-target regression. `classes` are the labels
    in output order; binary and multilabel tasks hold `(negative, positive)` and predict the positive's probability.
    """

    kind: Kind
    classes: tuple[Any, ...] = ()
    names: tuple[str, ...] = ("target",)

    @property
    def is_regression(self) -> bool:
        return self.kind == "regression"

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if self.kind == "multiclass" else len(self.names)

    def link(self, predictions: np.ndarray) -> np.ndarray:
        """Predictions `(..., n_outputs)` as margins: themselves, logits, or log probabilities."""
        if self.is_regression:
            return predictions
        if self.kind == "multiclass":
            return np.log(np.maximum(predictions, TINY))
        return np.log(np.maximum(predictions, TINY) / np.maximum(1 - predictions, TINY))

    def inverse_link(self, margins: np.ndarray) -> np.ndarray:
        """Margins `(..., n_outputs)` as predictions."""
        if self.is_regression:
            return margins
        if self.kind == "multiclass":
            odds = np.exp(margins - margins.max(axis=-1, keepdims=True))
            return odds / odds.sum(axis=-1, keepdims=True)
        return 1 / (1 + np.exp(-np.maximum(margins, -80)))


@dataclass(frozen=True, eq=False)
class Target:
    """What is to be predicted for some rows.

    values : float64 `(n_rows, len(task.names))`: numbers, or positions in `task.classes`
    weight : `(n_rows,)` sample weights, if any
    """

    task: Task
    values: np.ndarray
    weight: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's class as an integer, `(n_rows,)`; for binary and multiclass tasks."""
        return self.values[:, 0].astype(np.intp)

    @property
    def y(self) -> np.ndarray:
        """The target as scikit-learn takes it: 1-D for one column, and integers for classes."""
        values = self.values if self.task.is_regression else self.values.astype(np.intp)
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def relative_weight(self) -> np.ndarray:
        """Each row's weight over the mean weight, `(n_rows,)`; ones if there are no weights."""
        return np.ones(len(self)) if self.weight is None else self.weight / self.weight.mean()

    @cached_property
    def matrix(self) -> np.ndarray:
        """The perfect predictions, `(n_rows, n_outputs)`: one-hot for multiclass, else `values`."""
        if self.task.kind == "multiclass":
            return np.eye(self.task.n_outputs, dtype=np.float32)[self.codes]
        return self.values

    @cached_property
    def mean(self) -> np.ndarray:
        """The best constant prediction, `(n_outputs,)`."""
        return np.average(self.matrix, axis=0, weights=self.weight).astype(np.float64)

    def normalized(self) -> "Target":
        """The target with weights of mean 1, zeros aside. Penalties and leaf sizes are set for that scale."""
        if self.weight is None or not self.weight.any():
            return self
        return replace(self, weight=self.weight / self.weight[self.weight > 0].mean())

    def take(self, rows: np.ndarray) -> "Target":
        return Target(self.task, self.values[rows], None if self.weight is None else self.weight[rows])

    def column(self, index: int) -> "Target":
        """One column of a multilabel or multi-target task, as a task of its own."""
        kind: Kind = "binary" if self.task.kind == "multilabel" else self.task.kind
        task = replace(self.task, kind=kind, names=(self.task.names[index],))
        return Target(task, self.values[:, [index]], self.weight)

    def row_losses(self, predictions: np.ndarray) -> np.ndarray:
        """The task's own loss of each row, `(n_rows,)`: squared error, or log loss for classes."""
        if self.task.is_regression:
            return np.square(predictions - self.values).mean(axis=1)
        if self.task.kind == "multiclass":
            proba = predictions[np.arange(len(self)), self.codes, None]
        else:
            proba = np.where(self.values > 0, predictions, 1 - predictions)
        return -np.log(np.maximum(proba, TINY), dtype=np.float64).mean(axis=1)

    def loss(self, predictions: np.ndarray, absolute: bool = False) -> float:
        """The weighted mean of `row_losses`, or of the absolute errors."""
        losses = np.abs(predictions - self.values).mean(axis=1) if absolute else self.row_losses(predictions)
        return float(np.average(losses, weights=self.weight))


def as_public(predictions: np.ndarray) -> np.ndarray:
    """A copy of predictions as users get them: without the last axis if there is one output."""
    return np.array(predictions[..., 0] if predictions.shape[-1] == 1 else predictions)
