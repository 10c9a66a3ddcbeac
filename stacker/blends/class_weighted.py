"""A linear blend with weights for each class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker.blends._solvers import newton
from stacker.blends._solvers.per_class import PerClassLoss, class_weights
from stacker.blends._solvers.ridge import Ridge
from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Rule, SubfoldIds
from stacker.blends.linear import Linear, are_identical, check_size
from stacker.blends.meta_features import MetaTerms
from stacker.core import Task


@dataclass(frozen=True, eq=False)
class PerClassRule(Rule):
    """The softmax of `(n_members, n_classes)` weights times the members' log probabilities, plus the intercepts."""

    task: Task
    weights: np.ndarray
    intercepts: np.ndarray
    floors: np.ndarray
    penalties: tuple[float, float]

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return {f"class {label}": weights for label, weights in zip(self.task.classes, self.weights.T, strict=True)}

    @property
    def details(self) -> dict[str, Any]:
        return {"intercepts": self.intercepts.tolist(), "penalty": self.penalties[0], "term_penalty": self.penalties[1]}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        margins = newton.margins(self.task, inputs.block(rows), self.floors, np.float64)
        return self.task.inverse_link(np.einsum("tk,tkn->nk", self.weights, margins) + self.intercepts)


@dataclass(frozen=True)
class PerClass(Blend):
    """A linear blend in which each class has its own weights, shrunk towards the shared ones.

    For a task that is not multiclass, it is `Linear`.

    Parameters
    ----------
    constraint : {"none", "nonnegative", "simplex"}, default "none"
        As for `Linear`, on the shared weights.
    penalty : float, optional
        How strongly the weights are shrunk towards each other; by default chosen by cross-validation.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> blends.PerClass().fit(rng.dirichlet([1, 1, 1], (90, 2)), np.arange(90) % 3).weights.columns.tolist()
    ['class 0', 'class 1', 'class 2']
    """

    constraint: str = "none"
    penalty: float | None = None

    def __post_init__(self) -> None:
        Linear(self.constraint, self.penalty)

    def prepare(self, data: BlendData) -> Fitter:
        task, count = data.task, data.n_members
        if task.kind != "multiclass" or (count > 1 and are_identical(data)):
            return Linear(self.constraint, self.penalty).prepare(data)
        check_size(task, count, task.n_outputs + 1)
        floors = newton.floors(data)
        loss = PerClassLoss(data, MetaTerms(), range(len(data.subfolds)), floors)
        ridge = Ridge(loss, task, count, task.n_outputs + 1, self.constraint, False, self.penalty)

        def fit(subfolds: SubfoldIds) -> Rule:
            table, penalties = ridge.fit(subfolds, [len(data.subfolds[subfold]) for subfold in subfolds])
            return PerClassRule(task, *class_weights(table, count), floors, penalties)

        return fit
