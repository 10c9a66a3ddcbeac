"""The blends that are linear in the members' margins: `Linear`, `FWLS` and `Gated`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from stacker.blends import curved, meta
from stacker.blends.base import Blend
from stacker.blends.meta import Terms
from stacker.blends.problem import Cells, Fitter, Inputs, Problem, Rule, Weighted
from stacker.blends.ridge import Design, Ridge
from stacker.blends.squares import Squares
from stacker.core import StackerError, Task

_MOST_VARIABLES = 5000


@dataclass(frozen=True, eq=False)
class OnMargins(Rule):
    """The inverse link of the sum over terms of `term * (intercept + weights @ margins)`.

    weights : (n_members, n_terms)
    intercepts : (n_outputs, n_terms)
    """

    task: Task
    weights: np.ndarray
    intercepts: np.ndarray
    floors: np.ndarray
    factors: Terms = field(default_factory=Terms)
    penalties: tuple[float, ...] = ()

    @property
    def _weighed(self) -> list[int]:
        return np.flatnonzero(self.weights.any(axis=1)).tolist() or [0]

    @property
    def used(self) -> list[int] | None:
        return None if self.factors.reads_members else self._weighed

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return dict(zip(self.factors.names if self.factors.features else ["weight"], self.weights.T, strict=True))

    @property
    def details(self) -> dict[str, Any]:
        intercepts = dict(zip(self.terms, self.intercepts.T.tolist(), strict=True))
        return {"intercepts": intercepts, **dict(zip(("penalty", "term_penalty"), self.penalties, strict=False))}

    def predict(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        used = self._weighed
        margins = curved.margins(self.task, inputs.block(rows, used), self.floors[used], np.float64)
        by_term = np.tensordot(self.weights[used].T, margins, 1) + self.intercepts.T[:, :, None]
        return self.task.inverse_link((by_term * self.factors(inputs, rows)[:, None]).sum(axis=0).T)


@dataclass(frozen=True)
class Linear(Blend):
    """A weighted sum, of logits for classes, that minimises the task's loss. The default blend.

    constraint : "nonnegative" or "none", both with an intercept and a free sum, which calibrate; or "simplex"
    penalty : how hard the weights are pulled towards each other; by default chosen by cross-validation
    """

    constraint: str = "nonnegative"
    penalty: float | None = None

    def __post_init__(self) -> None:
        self._one_of("constraint", ("nonnegative", "simplex", "none"))
        if self.penalty is not None:
            self._within("penalty", 0.0)

    def prepare(self, problem: Problem) -> Fitter:
        return _fitter(self, problem, Terms(), range(len(problem.cells)))


@dataclass(frozen=True)
class FWLS(Blend):
    """Feature-weighted linear stacking: each member's weight is linear in the standardised meta-features.

    meta : columns, candidates or feature steps. By default each fit chooses its own; `[]` is the constant alone.
    constraint : as for `Linear`, on the weights at the meta-features' means
    """

    meta: Sequence[Any] | None = None
    constraint: str = "none"
    penalty: float | None = None

    gates: ClassVar[bool] = False

    def __post_init__(self) -> None:
        Linear(self.constraint, self.penalty)
        if isinstance(self.meta, str):
            object.__setattr__(self, "meta", [self.meta])

    def prepare(self, problem: Problem) -> Fitter:
        inputs, linear, everything = problem.inputs, Linear(self.constraint, self.penalty), range(len(problem.cells))

        def fitter(readers: dict[str, meta.Reader], cells: Cells) -> Fitter:
            terms = meta.fit_terms(readers, inputs, problem.rows(cells), self.gates)
            return _fitter(linear, problem, terms, cells, self.gates)

        if self.meta is not None and not len(self.meta):
            return linear.prepare(problem)
        if inputs.meta is not None:
            given = meta.given(inputs.meta)
            return (lambda cells: fitter(given, cells)(cells)) if problem.ordered else fitter(given, everything)
        if self.meta is not None:
            raise StackerError(f"{self.family} on arrays needs the meta-features' values. Pass them as meta=.")
        plain = Linear().prepare(problem)
        return lambda cells: fitter(meta.choose(problem, problem.rows(cells), plain(cells)), cells)(cells)


@dataclass(frozen=True)
class Gated(FWLS):
    """Conditional blending: each member's weight is a non-negative, piecewise linear function of the meta-features."""

    constraint: str = field(default="nonnegative", init=False, repr=False)

    gates: ClassVar[bool] = True


def _fitter(linear: Linear, problem: Problem, terms: Terms, within: Cells, gates: bool = False) -> Fitter:
    """Fits on any of the cells `within`."""
    task, count, depth = problem.task, problem.n_members, len(terms.names)
    if (size := (count + task.n_outputs) * depth) > _MOST_VARIABLES:
        raise StackerError(
            f"{count} members under {depth} terms need {size} weights, and the limit is {_MOST_VARIABLES}. "
            "Choose fewer members or meta-features."
        )
    if count > 1 and _are_identical(problem):
        return lambda cells: Weighted(task, np.full(count, 1 / count))
    floors = curved.floors(problem)
    design: Design
    if task.is_regression and not problem.metric.absolute:
        design = Squares(problem, terms, within, keep=len(within) == len(problem.cells))
    else:
        design = curved.Curved(problem, terms, within, floors)
    ridge = Ridge(task, count, depth, linear.constraint, gates, linear.penalty)

    def fit(cells: Cells) -> Rule:
        table, penalties = ridge.fit(design, cells, [len(problem.cells[cell]) for cell in cells])
        weights, shift = table[:count], np.eye(depth)[0] - table[:count].sum(axis=0)
        intercepts = table[count:] * design.scale + shift * design.centre
        return OnMargins(task, weights, intercepts, floors, terms, penalties[:depth])

    return fit


def _are_identical(problem: Problem) -> bool:
    blocks = (problem.inputs.block(rows) for cell in problem.cells for rows in problem.inputs.chunks(cell))
    return all((block == block[0]).all() for block in blocks)
