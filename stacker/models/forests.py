"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, Predictor, Table, Target, Task
from stacker.core.protocols import Library
from stacker.features.scaling import deviation
from stacker.models.learner import Learner, beside_sparse


class _Forest(Learner):
    """One of scikit-learn's regression forests. Classes are fitted one-hot, which gives the Gini criterion's splits."""

    defaults: ClassVar[dict[str, Any]] = {"n_estimators": 100, "max_features": 0.5}
    libraries = (Library("sklearn.ensemble", distributions=("scikit-learn",)),)
    search_space: ClassVar[dict[str, Any]] = {"max_features": (0.1, 1.0), "min_samples_leaf": (1, 30, "log")}
    takes_any_params = splits_float32 = fits_means = True

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        from sklearn import ensemble

        leaf = max(1, len(table) * (5 + target.task.n_outputs) // 20_000)
        params = {"min_samples_leaf": leaf, "random_state": context.seed, **self.params, "n_jobs": context.threads}
        forest = getattr(ensemble, f"{self.family}Regressor")(**params)
        below = np.nan_to_num(table.values).min(axis=0) - 1
        # scikit-learn takes a node for pure if its variance is below a fixed limit.
        unit = float(deviation(target.values).min()) if target.task.is_regression else 1.0
        unit = unit if unit < 1e-3 else 1.0
        outputs = target.matrix[:, 0] if target.task.n_outputs == 1 else target.matrix
        weight = None if target.weight is None else target.relative_weight
        forest.fit(_inputs(table, below), outputs / unit, sample_weight=weight)
        for tree in () if weight is None else forest.estimators_:
            _merge_light_nodes(tree.tree_, leaf / 2)
        importance = dict(zip(table.names, forest.feature_importances_, strict=False))
        return ForestPredictor(forest.set_params(n_jobs=1), below, target.task, target.mean, importance, unit)


class RandomForest(_Forest):
    """A random forest.

    Parameters
    ----------
    n_estimators : int, default 100
        The number of trees.
    max_features : float, default 0.5
        The share of the columns tried at each split.
    **params
        The other parameters of scikit-learn's `RandomForestRegressor`, for every task. By default
        `min_samples_leaf` grows with the rows, to keep the stored trees small.

    Examples
    --------
    >>> comp.train(models.RandomForest(n_estimators=10)).score > 0.95
    True
    """


class ExtraTrees(_Forest):
    """Extremely randomised trees.

    Parameters
    ----------
    n_estimators : int, default 100
        The number of trees.
    max_features : float, default 0.5
        The share of the columns tried at each split.
    **params
        The other parameters of scikit-learn's `ExtraTreesRegressor`, for every task. By default
        `min_samples_leaf` grows with the rows, to keep the stored trees small.

    Examples
    --------
    >>> comp.train(models.ExtraTrees(n_estimators=10)).score > 0.95
    True
    """


def _merge_light_nodes(tree: Any, min_weight: float) -> None:
    """Give a light node its parent's value. A row that is alone in its leaf would count in full, whatever it weighs."""
    sources, inner = np.arange(tree.node_count), np.flatnonzero(tree.children_left >= 0)
    for children in (tree.children_left[inner], tree.children_right[inner]):
        sources[children] = np.where(tree.weighted_n_node_samples[children] < min_weight, inner, children)
    while (sources[sources] != sources).any():
        sources = sources[sources]
    tree.value[:] = tree.value[sources]


def _inputs(table: Table, below: np.ndarray) -> Any:
    """The forest's inputs. A missing value stands below all others, so that a split can set it apart."""
    values = np.where(np.isnan(table.values), below, table.values).clip(-3e38, 3e38)
    return beside_sparse(values.astype(np.float32), table)


@dataclass(frozen=True)
class ForestPredictor:
    """A fitted forest. `below` stands in for missing values, and `unit` is the target's scale."""

    forest: Any
    below: np.ndarray
    task: Task
    prior: np.ndarray
    importance: dict[str, float]
    unit: float = 1.0

    def predict(self, table: Table) -> np.ndarray:
        output = self.unit * self.forest.predict(_inputs(table, self.below)).reshape(len(table), -1)
        # A vote of zero means "under one in so many trees", not "impossible".
        share = 0 if self.task.is_regression else 0.5 / len(self.forest.estimators_)
        return (1 - share) * output + share * self.prior
