"""The blends that are linear in the members' margins: `Linear`, `FWLS` and `Gated`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from stacker.blends import meta_features, relative_error
from stacker.blends._solvers import newton
from stacker.blends._solvers.least_squares import SquaredLoss
from stacker.blends._solvers.ridge import Loss, Ridge
from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Rule, SubfoldIds, WeightedSum
from stacker.blends.meta_features import MetaTerms
from stacker.core import CandidateRef, StackerError, Task

_MAX_VARIABLES = 5000


@dataclass(frozen=True, eq=False)
class LinearRule(Rule):
    """The inverse link of the sum over terms of `term * (intercept + weights @ margins)`.

    weights : (n_members, n_terms)
    intercepts : (n_outputs, n_terms)
    """

    task: Task
    weights: np.ndarray
    intercepts: np.ndarray
    floors: np.ndarray
    factors: MetaTerms = field(default_factory=MetaTerms)
    penalties: tuple[float, ...] = ()

    @property
    def _weighted_members(self) -> list[int]:
        return np.flatnonzero(self.weights.any(axis=1)).tolist() or [0]

    @property
    def used(self) -> list[int] | None:
        return None if self.factors.reads_members else self._weighted_members

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return dict(zip(self.factors.names if self.factors.features else ["weight"], self.weights.T, strict=True))

    @property
    def details(self) -> dict[str, Any]:
        intercepts = dict(zip(self.terms, self.intercepts.T.tolist(), strict=True))
        return {"intercepts": intercepts, **dict(zip(("penalty", "term_penalty"), self.penalties, strict=False))}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        used = self._weighted_members
        margins = newton.margins(self.task, inputs.block(rows, used), self.floors[used], np.float64)
        by_term = np.tensordot(self.weights[used].T, margins, 1) + self.intercepts.T[:, :, None]
        return self.task.inverse_link((by_term * self.factors(inputs, rows)[:, None]).sum(axis=0).T)


@dataclass(frozen=True)
class Linear(Blend):
    """A weighted sum (of logits, for classes) that minimises the task's loss. The default blend.

    Parameters
    ----------
    constraint : {"nonnegative", "none", "simplex"}, default "nonnegative"
        The first two fit an intercept and leave the weights' sum free, which calibrates. "simplex" has no intercept,
        and non-negative weights that sum to one.
    penalty : float, optional
        How strongly the weights are shrunk towards each other; by default chosen by cross-validation.

    Examples
    --------
    >>> y = np.arange(100.0)
    >>> P = y[:, None] + np.random.default_rng(0).normal(size=(100, 2)) * [1, 20]
    >>> blends.Linear("simplex").fit(P, y).weights["weight"].round(1).tolist()
    [1.0, 0.0]
    """

    constraint: str = "nonnegative"
    penalty: float | None = None

    role: ClassVar[str] = "linear"

    def __post_init__(self) -> None:
        self._one_of("constraint", ("nonnegative", "simplex", "none"))
        if self.penalty is not None:
            self._within("penalty", 0.0)

    def prepare(self, data: BlendData) -> Fitter:
        return _fitter(self, data, MetaTerms(), range(len(data.subfolds)))


@dataclass(frozen=True)
class FWLS(Blend):
    """Feature-weighted linear stacking: each member's weight is linear in the standardised meta-features.

    Parameters
    ----------
    meta : list of column names, candidates and feature steps, optional
        The meta-features. By default each fit chooses its own; `[]` gives a plain linear blend. On arrays, pass the
        values to `fit`.
    constraint : {"none", "nonnegative", "simplex"}, default "none"
        As for `Linear`, on the weights at the meta-features' means.
    penalty : float, optional
        How strongly the weights are shrunk towards each other; by default chosen by cross-validation.

    Examples
    --------
    >>> _ = comp.train_all({"linear": models.Linear(), "knn": models.KNN()})
    >>> comp.blend(blends.FWLS(meta=["mean area"])).weights.columns.tolist()
    ['constant', 'mean area']
    """

    meta: Sequence[object] | None = None
    constraint: str = "none"
    penalty: float | None = None

    gates: ClassVar[bool] = False
    reads_columns = True

    def __post_init__(self) -> None:
        Linear(self.constraint, self.penalty)
        meta = [self.meta] if isinstance(self.meta, str) else self.meta
        object.__setattr__(self, "meta", [*map(_as_ref, meta)] if isinstance(meta, Sequence) else _as_ref(meta))

    @property
    def meta_sources(self) -> Sequence[object]:
        if hasattr(self.meta, "shape"):
            raise StackerError(
                "In a competition, meta names columns, candidates or steps. Add values with with_features."
            )
        return self.meta if isinstance(self.meta, Sequence) else [self.meta] * (self.meta is not None)

    def prepare(self, data: BlendData) -> Fitter:
        inputs, linear, everything = data.inputs, Linear(self.constraint, self.penalty), range(len(data.subfolds))

        def fitter(readers: dict[str, meta_features.Reader], subfolds: SubfoldIds) -> Fitter:
            terms = meta_features.fit_terms(readers, inputs, data.rows(subfolds), self.gates)
            return _fitter(linear, data, terms, subfolds, self.gates)

        if self.meta is not None and not len(self.meta):
            return linear.prepare(data)
        if inputs.meta is not None:
            given = meta_features.given(inputs.meta)
            return (lambda subfolds: fitter(given, subfolds)(subfolds)) if data.ordered else fitter(given, everything)
        if self.meta is not None:
            raise StackerError(f"{self.family} on arrays needs the meta-features' values. Pass them as meta=.")
        plain = Linear().prepare(data)

        def fit(subfolds: SubfoldIds) -> Rule:
            return fitter(meta_features.choose(data, data.rows(subfolds), plain(subfolds)), subfolds)(subfolds)

        return fit


@dataclass(frozen=True)
class Gated(FWLS):
    """Conditional blending: each member's weight is a non-negative, piecewise linear function of the meta-features.

    Parameters
    ----------
    meta : list of column names, candidates and feature steps, optional
        The meta-features. By default each fit chooses its own; `[]` gives a plain linear blend. On arrays, pass the
        values to `fit`.
    penalty : float, optional
        How strongly the weights are shrunk towards each other; by default chosen by cross-validation.
    """

    constraint: str = field(default="nonnegative", init=False, repr=False)

    gates: ClassVar[bool] = True
    role: ClassVar[str] = "gated"


def _as_ref(source: object) -> object:
    """A candidate as its reference, so that the blend does not hold its competition. Anything else as it is."""
    return ref if isinstance(ref := getattr(source, "ref", None), CandidateRef) else source


def check_size(task: Task, count: int, depth: int) -> None:
    """Refuse a blend of `count` members under `depth` terms if it has too many weights to solve for."""
    if (size := (count + task.n_outputs) * depth) > _MAX_VARIABLES:
        raise StackerError(
            f"{count} members under {depth} terms need {size} weights, and the limit is {_MAX_VARIABLES}. "
            "Choose fewer members or meta-features."
        )


def _fitter(linear: Linear, data: BlendData, terms: MetaTerms, within: SubfoldIds, gates: bool = False) -> Fitter:
    """Make the function that fits the weights on any of the subfolds `within`."""
    task, count, depth = data.task, data.n_members, len(terms.names)
    check_size(task, count, depth)
    if count > 1 and are_identical(data):
        return lambda subfolds: WeightedSum(task, np.full(count, 1 / count))
    floors, is_relative = newton.floors(data), task.is_regression and data.metric.relative
    weighted = relative_error.reweighted(data) if is_relative else data
    loss: Loss
    if task.is_regression and not data.metric.absolute:
        loss = SquaredLoss(weighted, terms, within, keep=len(within) == len(data.subfolds))
    else:
        loss = newton.NewtonLoss(weighted, terms, within, floors)
    ridge = Ridge(loss, task, count, depth, linear.constraint, gates, linear.penalty)

    def fit(subfolds: SubfoldIds) -> Rule:
        table, penalties = ridge.fit(subfolds, [len(data.subfolds[subfold]) for subfold in subfolds])
        weights, shift = table[:count], np.eye(depth)[0] - table[:count].sum(axis=0)
        intercepts = table[count:] * loss.scale + shift * loss.centre
        rule = LinearRule(task, weights, intercepts, floors, terms, penalties[:depth])
        return relative_error.best_on_metric(data, data.rows(subfolds), rule) if is_relative else rule

    return fit


def are_identical(data: BlendData) -> bool:
    """Whether all members predict the same."""
    blocks = (data.inputs.block(rows) for subfold in data.subfolds for rows in data.inputs.chunks(subfold))
    return all((block == block[0]).all() for block in blocks)
