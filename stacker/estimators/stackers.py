"""The classifier and the regressor: how each reads its target and predicts."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from stacker.core import as_public
from stacker.estimators.base_stacker import Stacker
from stacker.metrics import decisions


class StackerClassifier(ClassifierMixin, Stacker):
    __doc__ = f"A stack for one column of classes, or for several of 0 and 1.\n\n    {Stacker.__doc__}"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read_target(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        check_classification_targets(y)
        if type_of_target(y) == "multilabel-indicator":
            self._labels, self.classes_ = np.unique(y), np.arange(y.shape[1])
            return self._labels.searchsorted(y), "multilabel"
        self.classes_, codes = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        self._labels = self.classes_
        return codes, "multiclass" if len(self.classes_) > 2 else "binary"

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Predict class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_features)
            Rows with the columns that `fit` got.

        Returns
        -------
        ndarray of shape (n_rows, len(classes_))
        """
        proba = self._predict(X)
        return np.hstack([1 - proba, proba]) if self._task.kind == "binary" else proba

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the likeliest class; under a metric of labels, such as F1, the one that its thresholds pick.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_features)
            Rows with the columns that `fit` got.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_labels)
        """
        proba = self._predict(X)
        labels = self._labels[decisions.labels(self._task, proba, self._decision).astype(np.intp)]
        return labels if self._task.kind == "multilabel" else labels[:, 0]


class StackerRegressor(RegressorMixin, Stacker):
    __doc__ = f"A stack for one column of numbers, or several.\n\n    {Stacker.__doc__}"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_target(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return y.astype(np.float64), "regression"

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict values; under a metric of ordinal levels, such as QWK, the levels that its cut points pick.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_rows, n_features)
            Rows with the columns that `fit` got.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
        """
        values = self._predict(X)
        return as_public(self.stack_.metric.decide(self._task, values, self._decision))
