"""What a blend is fitted on, and what fitting gives back."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from stacker.core import Context, Splits, Table, Target, Task
from stacker.metrics import Metric
from stacker.metrics.decisions import Decision

# Positions in `BlendData.subfolds`.
SubfoldIds = Sequence[int]
Members = np.ndarray | Sequence[np.ndarray | None]


@dataclass(frozen=True, eq=False)
class BlendInputs:
    """The members' predictions, read a block of rows at a time, with the rows' meta-features and columns.

    members : one `(n_rows, n_outputs)` array each, or one C-ordered `(n_rows, n_members, n_outputs)` array
    space : the metric whose space the predictions are read in, if that is not their own
    outputs : the outputs that are read
    """

    members: Any
    meta: Table | None = None
    table: Table | None = None
    space: Metric | None = None
    outputs: slice = field(default_factory=lambda: slice(None))

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """Rows, members, outputs."""
        if self._stacked:
            return self.members[..., self.outputs].shape
        n_rows, n_outputs = next(each for each in self.members if each is not None)[:, self.outputs].shape
        return n_rows, len(self.members), n_outputs

    @property
    def _stacked(self) -> bool:
        return isinstance(self.members, np.ndarray)

    def column(self, index: int) -> "BlendInputs":
        return replace(self, outputs=slice(index, index + 1))

    def member(self, position: int, rows: np.ndarray) -> np.ndarray:
        """`(n_rows, n_outputs)`, for sorted rows."""
        return self._in_space(_take(self.members[:, position] if self._stacked else self.members[position], rows))

    def block(self, rows: np.ndarray, used: Sequence[int] | None = None) -> np.ndarray:
        """`(n_members, n_outputs, n_rows)` for sorted rows, in any memory order. It may be a view: do not write."""
        used = range(self.shape[1]) if used is None else used
        if not self._stacked:
            return self._in_space(np.array([_take(self.members[t], rows) for t in used])).transpose(0, 2, 1)
        taken = _take(self.members, rows)
        return self._in_space(taken if len(used) == self.shape[1] else taken[:, used]).transpose(1, 2, 0)

    def _in_space(self, values: np.ndarray) -> np.ndarray:
        values = values[..., self.outputs]
        return self.space.to_space(values.astype(np.float64)) if self.space else values

    def chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows in chunks whose blocks stay in the processor's cache."""
        size = max(2**12 // self.shape[2], 2**18 // (self.shape[1] * self.shape[2]), 256)
        return (rows[start : start + size] for start in range(0, len(rows), size))


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if rows[-1] - rows[0] == len(rows) - 1:
        return array[rows[0] : rows[-1] + 1]
    return array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]


def thin(rows: np.ndarray, max_rows: int) -> np.ndarray:
    """At most this many of the rows, in order, drawn at random but always the same."""
    if len(rows) <= max_rows:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), max_rows, replace=False, shuffle=False))]


@dataclass(frozen=True, eq=False)
class BlendData:
    """Members and target, both in the metric's space.

    subfolds : disjoint sorted rows. Every fit is on a union of subfolds, so sums over a subfold serve all the folds.
    ordered : whether a fit must know nothing at all of other rows, their members and meta-features included
    n_fits : how many fits will be asked for
    sums : arrays kept from an earlier call, to read and to update
    """

    inputs: BlendInputs
    target: Target
    metric: Metric
    subfolds: list[np.ndarray]
    ordered: bool
    n_fits: int
    context: Context
    sums: MutableMapping[str, np.ndarray] | None

    @property
    def task(self) -> Task:
        return self.target.task

    @property
    def n_members(self) -> int:
        return self.inputs.shape[1]

    @cached_property
    def sample(self) -> np.ndarray:
        """A block of some rows, for target-free choices that all the fits share."""
        rows = self.rows([0] if self.ordered else range(len(self.subfolds)))
        return self.inputs.block(thin(rows, next(self.inputs.chunks(rows)).size))

    def rows(self, subfolds: SubfoldIds) -> np.ndarray:
        return np.sort(np.concatenate([self.subfolds[subfold] for subfold in subfolds]))

    def weight(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.target.weight is None else self.target.weight[rows]

    def loss(self, target: Target, predictions: np.ndarray, decision: Decision | None = None) -> float:
        """The metric with its sign set so that lower is better; infinite where it is undefined."""
        score = self.metric.score(target, predictions, decision)
        return np.inf if np.isnan(score) else -self.metric.sign * score

    def best_member(self, rows: np.ndarray) -> int:
        """The position of the member with the best score on these rows."""
        target, members = self.target.take(rows), (self.inputs.member(t, rows) for t in range(self.n_members))
        return int(np.argmin([self.loss(target, each, self.metric.fit_decision(target, each)) for each in members]))

    def column(self, index: int) -> "BlendData":
        return replace(self, inputs=self.inputs.column(index), target=self.target.column(index))


class Rule:
    """A fitted way to combine members."""

    @property
    def used(self) -> Sequence[int] | None:
        """The members that `predict` reads, in order; `None` for all."""
        return None

    @property
    def terms(self) -> dict[str, np.ndarray]:
        """For a linear rule, the members' weights under each term."""
        return {}

    @property
    def details(self) -> dict[str, Any]:
        """What else was learnt, as JSON."""
        return {}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        """`(n_rows, n_outputs)` in the metric's space."""
        raise NotImplementedError

    def predict_all(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        """The same for any number of rows."""
        return np.concatenate([np.empty((0, inputs.shape[2])), *(self.predict(inputs, c) for c in inputs.chunks(rows))])


Fitter = Callable[[SubfoldIds], Rule]


@dataclass(frozen=True, eq=False)
class WeightedSum(Rule):
    """A weighted sum of the predictions themselves."""

    task: Task
    weights: np.ndarray

    @property
    def used(self) -> list[int]:
        return np.flatnonzero(self.weights).tolist()

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return {"weight": self.weights}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        blended = np.einsum("t,tkn->nk", self.weights[self.used], inputs.block(rows, self.used))
        return blended if self.weights.min() >= 0 else as_valid(self.task, blended)


def as_valid(task: Task, supports: np.ndarray) -> np.ndarray:
    """Turn `(n_rows, n_outputs)` class supports into probabilities. Regression values stay as they are."""
    if task.is_regression:
        return supports
    if task.kind != "multiclass":
        return supports.clip(0, 1)
    supports = np.maximum(supports, 1e-30)
    return supports / supports.sum(axis=1, keepdims=True)


def by_class(block: np.ndarray) -> np.ndarray:
    """A block of one target's probabilities with a support for every class, the negative one included."""
    return np.concatenate([1 - block, block], axis=1) if block.shape[1] == 1 else block


def of_classes(task: Task, supports: np.ndarray) -> np.ndarray:
    """Every class's `(n_classes, n_rows)` supports as `(n_rows, n_outputs)` probabilities."""
    supports = np.maximum(supports.T, 1e-30, dtype=np.float64)
    return (supports / supports.sum(axis=1, keepdims=True))[:, -task.n_outputs :]


def split_subfolds(splits: Splits) -> tuple[list[np.ndarray], list[list[int]]]:
    """The covered rows in subfolds, by fold, and the subfolds that make up each blend pair's train rows.

    A fit gets three subfolds or more where it has the rows, so that it can cross-validate inside itself.
    """
    labels = np.full(splits.n_rows, 0 if splits.blend_pairs else 1)
    for fold, (_, valid) in enumerate(splits.blend_pairs):
        labels[valid] = fold + 1
    covered = labels > 0

    def refine(rows: np.ndarray, offsets: np.ndarray | int) -> np.ndarray:
        finer = labels * 4
        finer[rows] += offsets
        return np.cumsum(np.bincount(finer) > 0)[finer]

    def inside(rows: np.ndarray) -> list[int]:
        return np.flatnonzero(np.bincount(labels[rows])).tolist()

    fits = [rows for rows, _ in splits.blend_pairs]
    for rows in fits:
        if len(rows) < np.bincount(labels)[inside(rows)].sum():
            labels = refine(rows, 1)
    for rows in [*fits, np.flatnonzero(covered)]:
        if len(rows) and len(inside(rows)) < 3:
            labels = refine(rows, np.arange(len(rows)) * 16 // len(rows) % 4)
    present = inside(np.flatnonzero(covered))
    return [np.flatnonzero(labels == label) for label in present], [[*map(present.index, inside(f))] for f in fits]
