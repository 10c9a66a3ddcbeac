"""The pocket perceptron: a linear classifier that changes a lot with its rows and its seed."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Pocket(ClassifierMixin, BaseEstimator):
    """Corrects one random mistake at a time, and keeps the line that made the fewest. Labels are 0 and 1."""

    def __init__(self, updates: int = 200, random_state: int | None = None) -> None:
        self.updates, self.random_state = updates, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        signed = np.column_stack([np.ones(len(X)), X]) * np.where(y, 1, -1)[:, None]
        line, fewest, self.classes_ = np.zeros(signed.shape[1]), np.inf, np.array([0, 1])
        for pick in np.random.default_rng(self.random_state).random(self.updates):
            wrong = np.flatnonzero(signed @ line <= 0)
            if len(wrong) < fewest:
                self.line_, fewest = line, len(wrong)
            if not fewest:
                break
            line = line + signed[wrong[int(pick * len(wrong))]]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (self.line_[0] + X @ self.line_[1:] > 0).astype(int)
