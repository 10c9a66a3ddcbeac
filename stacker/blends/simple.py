"""Blends with little or nothing to learn: `Best`, `Mean` and `MinVariance`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stacker.blends._solvers.error_products import error_sums, exact_differences
from stacker.blends.arrays import read_shares
from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Rule, SubfoldIds, WeightedSum, as_valid, thin
from stacker.blends.linear import LinearRule
from stacker.core.task import TINY

_MAX_KNOTS = 4096


@dataclass(frozen=True)
class Best(Blend):
    """The member with the best score on the train rows."""

    by_column: ClassVar[bool] = False

    def _fit_rule(self, data: BlendData, rows: np.ndarray) -> Rule:
        return WeightedSum(data.task, np.eye(data.n_members)[data.best_member(rows)])


@dataclass(frozen=True)
class Mean(Blend):
    """The weighted mean of the members. Nothing is fitted to the target.

    Parameters
    ----------
    weights : list of float, optional
        One for each member, scaled to sum to one; equal by default.
    space : {"raw", "logit", "rank"}, default "raw"
        What is averaged: the predictions or, for classes, their logits or their ranks among the train rows.

    Examples
    --------
    >>> blends.Mean([3, 1]).fit([[0.0, 4.0], [2.0, 6.0]], [1.0, 3.0]).predict([[4.0, 8.0]])
    array([5.])
    """

    weights: Sequence[float] | None = None
    space: str = "raw"

    by_column: ClassVar[bool] = False
    role: ClassVar[str] = "mean"

    def __post_init__(self) -> None:
        self._one_of("space", ("raw", "logit", "rank"))

    @property
    def needs_classes(self) -> bool:
        return self.space != "raw"

    def prepare(self, data: BlendData) -> Fitter:
        task, shares = data.task, read_shares(self.weights, data.n_members)
        if self.space == "raw":
            return lambda subfolds: WeightedSum(task, shares)
        if self.space == "logit":
            intercepts, floors = np.zeros((task.n_outputs, 1)), np.full(len(shares), TINY)
            return lambda subfolds: LinearRule(task, shares[:, None], intercepts, floors)
        return super().prepare(data)

    def _fit_rule(self, data: BlendData, rows: np.ndarray) -> Rule:
        rows, task, shares = thin(rows, 2**18), data.task, read_shares(self.weights, data.n_members)
        members = (data.inputs.member(t, rows) for t in np.flatnonzero(shares).tolist())
        return _Ranks(task, shares, [[_distribution(values) for values in member.T] for member in members])


def _distribution(values: np.ndarray) -> np.ndarray:
    """Values and their mid-ranks from 0 to 1, `(2, n_knots)`. Values never seen still keep their order."""
    levels, counts = np.unique(values, return_counts=True)
    knots = np.array([levels, (counts.cumsum() - counts / 2) / len(values)])
    kept = np.linspace(0, len(levels) - 1, min(len(levels), _MAX_KNOTS)).round().astype(np.intp)
    return np.column_stack([[-TINY, 0], knots[:, kept], [1 + 1e-5, 1]])


@dataclass(frozen=True, eq=False)
class _Ranks(WeightedSum):
    """A weighted sum of ranks, read off each member's training distribution."""

    distributions: list[list[np.ndarray]]

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        members = zip(inputs.block(rows, self.used), self.distributions, strict=True)
        ranks = [[np.interp(values, *knots) for values, knots in zip(*pair, strict=True)] for pair in members]
        return as_valid(self.task, np.einsum("t,tkn->nk", self.weights[self.used], np.array(ranks)))


@dataclass(frozen=True)
class MinVariance(Blend):
    """The weights, summing to one, with the least squared error: `C^-1 1 / (1' C^-1 1)` for the error covariance `C`.

    Parameters
    ----------
    shrinkage : float, default 0
        From 0 to 1, how far `C` is moved towards its diagonal.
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
            # A tiny shrinkage settles a singular matrix and leaves any other as it is.
            shrinkage = max(self.shrinkage, 1e-10)
            shrunk = (1 - shrinkage) * gram / np.outer(sizes, sizes) + shrinkage * np.eye(len(gram))
            weights = np.linalg.solve(shrunk, 1 / sizes) / sizes
            return WeightedSum(data.task, weights / weights.sum())

        return fit
