"""Scores of labels, from confusion matrices `(..., true class, predicted class)`, so many rules are scored at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stacker.core import Target, Task

Formula = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class OfLabels:
    """A metric's measure that applies `formula` to the confusion matrix of the predicted labels."""

    formula: Formula

    def on(self, task: Task) -> "OfLabels":
        """Macro F1 of a multilabel task is the mean over its labels, not over each label's two sides."""
        return OfLabels(f1) if task.kind == "multilabel" and self.formula is macro_f1 else self

    def __call__(self, target: Target, labels: np.ndarray) -> float:
        if target.task.is_regression:
            levels, codes = np.unique(np.r_[target.values[:, 0], labels[:, 0]], return_inverse=True)
            size, (truth, predicted) = len(levels), codes.reshape(2, -1)
        else:
            size, truth, predicted = len(target.task.classes), target.codes, labels[:, 0]
        counts = np.bincount(truth * size + predicted, target.weight, size**2)
        return float(self.formula(counts.reshape(size, size) * 1.0))


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.where(denominator > 0, numerator, 0) / np.where(denominator > 0, denominator, 1)


def _margins(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class: the correct rows, its true rows and its predicted rows."""
    return np.einsum("...ii->...i", counts), np.einsum("...ij->...i", counts), np.einsum("...ij->...j", counts)


def accuracy(counts: np.ndarray) -> np.ndarray:
    correct, true, _ = _margins(counts)
    return _ratio(correct.sum(-1), true.sum(-1))


def balanced_accuracy(counts: np.ndarray) -> np.ndarray:
    correct, true, _ = _margins(counts)
    return _ratio(_ratio(correct, true).sum(-1), (true > 0).sum(-1))


def f1(counts: np.ndarray) -> np.ndarray:
    correct, true, predicted = _margins(counts)
    return _ratio(2 * correct, true + predicted)[..., 1]


def macro_f1(counts: np.ndarray) -> np.ndarray:
    correct, true, predicted = _margins(counts)
    return _ratio(_ratio(2 * correct, true + predicted).sum(-1), (true + predicted > 0).sum(-1))


def mcc(counts: np.ndarray) -> np.ndarray:
    correct, true, predicted = _margins(counts)
    spreads = [np.maximum(side.sum(-1) ** 2 - np.square(side).sum(-1), 0) for side in (true, predicted)]
    return _ratio(correct.sum(-1) * true.sum(-1) - (true * predicted).sum(-1), np.sqrt(spreads[0] * spreads[1]))


def qwk(counts: np.ndarray) -> np.ndarray:
    _, true, predicted = _margins(counts)
    positions = np.arange(counts.shape[-1])
    cost = np.square(positions[:, None] - positions, dtype=np.float64)
    expected = _ratio((true @ cost * predicted).sum(-1), true.sum(-1))
    return _ratio(expected - np.einsum("...ij,ij->...", counts, cost), expected)
