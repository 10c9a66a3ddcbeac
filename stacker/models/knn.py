"""k nearest neighbours."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, Predictor, Table, Target
from stacker.core.protocols import Library
from stacker.features.scaling import Scaler
from stacker.models.learner import Learner, beside_sparse


class KNN(Learner):
    """k nearest neighbours: the mean target of the nearest rows in scaled columns, nearer rows counting more.

    Parameters
    ----------
    n_neighbors : int, default 25
        The number of neighbours.

    Examples
    --------
    >>> comp.train(models.KNN(n_neighbors=10)).score > 0.95
    True
    """

    defaults: ClassVar[dict[str, Any]] = {"n_neighbors": 25}
    libraries = (Library("sklearn.neighbors", distributions=("scikit-learn",)),)
    search_space: ClassVar[dict[str, Any]] = {"n_neighbors": (3, 200, "log")}
    fits_means = True

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        from sklearn.neighbors import NearestNeighbors

        scaler = Scaler.fit(table)
        index = NearestNeighbors(n_neighbors=min(self.params["n_neighbors"], len(table)))
        target = target if target.weight is None else replace(target, weight=target.relative_weight)
        return KNNPredictor(scaler, index.fit(_points(scaler, table)), target)


def _points(scaler: Scaler, table: Table) -> Any:
    return beside_sparse(scaler.dense(table).astype(np.float64), table)


@dataclass(frozen=True)
class KNNPredictor:
    """A fitted `KNN`."""

    scaler: Scaler
    index: Any
    target: Target

    def predict(self, table: Table) -> np.ndarray:
        distance, near = self.index.kneighbors(_points(self.scaler, table))
        votes = 1 / (distance + 0.1 * distance[:, -1:] + 1e-6) ** 2
        votes *= 1 if self.target.weight is None else self.target.weight[near] + 1e-12
        votes /= votes.sum(axis=1, keepdims=True)
        mean = sum(votes[:, [k]] * self.target.matrix[near[:, k]] for k in range(near.shape[1]))
        share = 0 if self.target.task.is_regression else 0.25 / near.shape[1]
        return (1 - share) * mean + share * self.target.mean
