"""Blends with little or nothing to learn: `Best`, `Mean`, `Algebraic` and `MinVariance`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stacker.blends._solvers.error_products import error_sums, exact_differences
from stacker.blends.arrays import read_shares
from stacker.blends.blend import Blend
from stacker.blends.blend_data import (
    BlendData,
    BlendInputs,
    Fitter,
    Rule,
    SubfoldIds,
    WeightedSum,
    as_valid,
    by_class,
    of_classes,
    thin,
)
from stacker.blends.linear import LinearRule
from stacker.core import Task
from stacker.core.task import TINY

_MAX_KNOTS = 4096


@dataclass(frozen=True)
class Best(Blend):
    """The member with the best score on the fit rows."""

    by_column: ClassVar[bool] = False

    def prepare(self, data: BlendData) -> Fitter:
        metric = data.metric

        def fit(subfolds: SubfoldIds) -> Rule:
            target = data.target.take(rows := data.rows(subfolds))
            members = (data.inputs.member(t, rows) for t in range(data.n_members))
            scores = np.array([metric.score(target, each, metric.fit_decision(target, each)) for each in members])
            best = np.nan_to_num(scores if metric.greater_is_better else -scores, nan=-np.inf).argmax()
            return WeightedSum(data.task, np.eye(data.n_members)[best])

        return fit


@dataclass(frozen=True)
class Mean(Blend):
    """The weighted mean of the members' predictions ("raw"), their logits, or their ranks among the fit rows."""

    weights: Sequence[float] | None = None
    space: str = "raw"

    by_column: ClassVar[bool] = False
    role: ClassVar[str] = "mean"

    def __post_init__(self) -> None:
        self._one_of("space", ("raw", "logit", "rank"))

    def check(self, task: Task, n_members: int) -> None:
        super().check(task, n_members)
        if self.space != "raw":
            self._needs_classes(task, f" in {self.space} space")

    def prepare(self, data: BlendData) -> Fitter:
        task, shares = data.task, read_shares(self.weights, data.n_members)
        if self.space == "raw":
            return lambda subfolds: WeightedSum(task, shares)
        if self.space == "logit":
            intercepts, floors = np.zeros((task.n_outputs, 1)), np.full(len(shares), TINY)
            return lambda subfolds: LinearRule(task, shares[:, None], intercepts, floors)

        def fit(subfolds: SubfoldIds) -> Rule:
            rows = thin(data.rows(subfolds), 2**18)
            members = (data.inputs.member(t, rows) for t in np.flatnonzero(shares).tolist())
            return _Ranks(task, shares, [[_distribution(values) for values in member.T] for member in members])

        return fit


def _distribution(values: np.ndarray) -> np.ndarray:
    """Values and their mid-ranks from 0 to 1, `(2, n_knots)`. Values never seen still keep their order."""
    levels, counts = np.unique(values, return_counts=True)
    knots = np.array([levels, (counts.cumsum() - counts / 2) / len(values)])
    kept = np.linspace(0, len(levels) - 1, min(len(levels), _MAX_KNOTS)).round().astype(np.intp)
    return np.column_stack([[-TINY, 0], knots[:, kept], [1 + 1e-5, 1]])


@dataclass(frozen=True, eq=False)
class _Ranks(WeightedSum):
    distributions: list[list[np.ndarray]]

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        members = zip(inputs.block(rows, self.used), self.distributions, strict=True)
        ranks = [[np.interp(values, *knots) for values, knots in zip(*pair, strict=True)] for pair in members]
        return as_valid(self.task, np.einsum("t,tkn->nk", self.weights[self.used], np.array(ranks)))


@dataclass(frozen=True)
class Algebraic(Blend):
    """The "min", "max", "median", "product" or "sum" of the members' supports for each class, renormalised.

    For regression it is taken of the values, the sum as a mean; the product is refused.
    """

    rule: str = "median"

    def __post_init__(self) -> None:
        self._one_of("rule", ("min", "max", "median", "product", "sum"))

    def check(self, task: Task, n_members: int) -> None:
        super().check(task, n_members)
        if self.rule == "product":
            self._needs_classes(task, "'s product")

    def prepare(self, data: BlendData) -> Fitter:
        return lambda subfolds: _Reduced(data.task, self.rule)


@dataclass(frozen=True)
class _Reduced(Rule):
    task: Task
    rule: str

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        block = inputs.block(rows).astype(np.float64)
        if self.rule == "product":
            logs = np.log(np.maximum(by_class(block), TINY)).sum(axis=0)
            return of_classes(self.task, np.exp(logs - logs.max(axis=0)))
        reduce = getattr(np, "mean" if self.rule == "sum" else self.rule)
        return reduce(block, 0).T if self.task.is_regression else of_classes(self.task, reduce(by_class(block), 0))


@dataclass(frozen=True)
class MinVariance(Blend):
    """The weights, summing to one, with the least squared error: `C^-1 1 / (1' C^-1 1)` for the errors' products `C`.

    shrinkage : from 0 to 1, how far `C` is moved towards its diagonal
    """

    shrinkage: float = 0.0

    def __post_init__(self) -> None:
        self._within("shrinkage", 0.0, 1.0)

    def prepare(self, data: BlendData) -> Fitter:
        sums = error_sums(data, exact_differences)

        def fit(subfolds: SubfoldIds) -> Rule:
            gram = sums(subfolds)
            sizes = np.sqrt(gram.diagonal())
            if not sizes.all():
                return WeightedSum(data.task, (sizes == 0) / (sizes == 0).sum())
            # The least shrinkage settles a singular matrix and leaves any other as it is.
            shrinkage = max(self.shrinkage, 1e-10)
            shrunk = (1 - shrinkage) * gram / np.outer(sizes, sizes) + shrinkage * np.eye(len(gram))
            weights = np.linalg.solve(shrunk, 1 / sizes) / sizes
            return WeightedSum(data.task, weights / weights.sum())

        return fit
