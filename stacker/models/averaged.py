"""Fitted models whose prediction is the mean of several. Recipes import `Bag` from here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stacker.core import Predictor, StackerError, Table, as_public


@dataclass(frozen=True)
class MeanPredictor:
    """The mean of several predictors."""

    predictors: list[Predictor]

    def predict(self, table: Table) -> np.ndarray:
        total = sum(predictor.predict(table).astype(np.float64) for predictor in self.predictors)
        return np.divide(total, len(self.predictors))


@dataclass(frozen=True, eq=False)
class Bag:
    """A `Bagged` model fitted on arrays. It predicts values, or probabilities (of `classes[1]`, or of each class).

    counts : `(n, n_rows)`, how often each training row is in each sample
    out_of_bag : each training row's mean prediction by the fits that did not draw it; NaN if all did
    """

    average: MeanPredictor
    classes: tuple[Any, ...]
    counts: np.ndarray
    out_of_bag: np.ndarray

    def predict(self, X: ArrayLike) -> np.ndarray:
        return as_public(self.average.predict(as_table(X)))

    def predict_each(self, X: ArrayLike) -> np.ndarray:
        """Each fit's predictions: `(n_rows, n)` or `(n_rows, n, n_classes)`, as blends take them."""
        table = as_table(X)
        return as_public(np.stack([predictor.predict(table) for predictor in self.average.predictors], axis=1))


def as_table(X: ArrayLike) -> Table:
    if (values := np.asarray(X, dtype=np.float64)).ndim != 2:
        raise StackerError(f"X must be (n_rows, n_columns), not {values.shape}.")
    return Table.of_numbers(values)
