"""Scores of labels, from confusion matrices `(..., true class, predicted class)`, so many rules are scored at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stacker.core import Target, Task

Formula = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class OfLabels:
    """A formula as a measure of a target and its predicted labels."""

    formula: Formula

    def on(self, task: Task) -> "OfLabels":
        """Macro F1 of a multilabel task is the mean over its labels, not over each label's two sides."""
        return OfLabels(f1) if task.kind == "multilabel" and self.formula is macro_f1 else self

    def __call__(self, target: Target, labels: np.ndarray) -> float:
        if target.task.is_regression:
            levels, codes = np.unique(np.r_[target.values[:, 0], labels[:, 0]], return_inverse=True)
            size, (truth, said) = len(levels), codes.reshape(2, -1)
        else:
            size, truth, said = len(target.task.classes), target.codes, labels[:, 0]
        return float(self.formula(np.bincount(truth * size + said, target.weight, size**2).reshape(size, size) * 1.0))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.where(below > 0, above, 0) / np.where(below > 0, below, 1)


def _margins(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By class: the rows got right, the rows that are of it, and the rows said to be."""
    return np.einsum("...ii->...i", counts), np.einsum("...ij->...i", counts), np.einsum("...ij->...j", counts)


def accuracy(counts: np.ndarray) -> np.ndarray:
    right, true, _ = _margins(counts)
    return _ratio(right.sum(-1), true.sum(-1))


def balanced_accuracy(counts: np.ndarray) -> np.ndarray:
    right, true, _ = _margins(counts)
    return _ratio(_ratio(right, true).sum(-1), (true > 0).sum(-1))


def f1(counts: np.ndarray) -> np.ndarray:
    right, true, said = _margins(counts)
    return _ratio(2 * right, true + said)[..., 1]


def macro_f1(counts: np.ndarray) -> np.ndarray:
    right, true, said = _margins(counts)
    return _ratio(_ratio(2 * right, true + said).sum(-1), (true + said > 0).sum(-1))


def mcc(counts: np.ndarray) -> np.ndarray:
    right, true, said = _margins(counts)
    spreads = [np.maximum(side.sum(-1) ** 2 - np.square(side).sum(-1), 0) for side in (true, said)]
    return _ratio(right.sum(-1) * true.sum(-1) - (true * said).sum(-1), np.sqrt(spreads[0] * spreads[1]))


def qwk(counts: np.ndarray) -> np.ndarray:
    _, true, said = _margins(counts)
    positions = np.arange(counts.shape[-1])
    cost = np.square(positions[:, None] - positions, dtype=np.float64)
    by_chance = _ratio((true @ cost * said).sum(-1), true.sum(-1))
    return _ratio(by_chance - np.einsum("...ij,ij->...", counts, cost), by_chance)
