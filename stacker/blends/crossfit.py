"""The one loop that cross-fits every blend."""

from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from stacker.blends import arrays
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Rule, WeightedSum
from stacker.core import Context, Splits, StackerError, Table, Target, Task
from stacker.metrics import Metric

if TYPE_CHECKING:
    from stacker.blends.blend import Blend


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted blend. It holds no training rows."""

    rule: Rule
    task: Task
    names: tuple[str, ...]
    space: Metric | None = None
    meta_names: Sequence[str] = ()

    @property
    def used(self) -> list[int]:
        """The positions of the members that predicting needs."""
        return list(self.rule.used or range(len(self.names)))

    @property
    def weights(self) -> pd.DataFrame | None:
        """Members x terms, if the blend is linear."""
        return pd.DataFrame(terms, index=list(self.names)) if (terms := self.rule.terms) else None

    @property
    def details(self) -> dict[str, Any]:
        """What else was learnt, as JSON: an intercept, a penalty, a reject rate."""
        return self.rule.details

    def apply(self, members: Any, meta: Table | None = None, table: Table | None = None) -> np.ndarray:
        """`(n_rows, n_outputs)` from one such array for each member; those not in `used` may be `None`."""
        inputs = BlendInputs(members, meta, table, self.space)
        blended = self.rule.predict_all(inputs, np.arange(inputs.shape[0]))
        return self.space.from_space(blended) if self.space else blended

    def predict(self, P: Any, meta: Any = None) -> np.ndarray:
        """Blend `(n_rows, n_members)` or `(n_rows, n_members, n_outputs)` predictions; 1-D for one output."""
        if isinstance(P, pd.DataFrame) and set(P.columns) == set(self.names):
            P = P[list(self.names)]
        stack = arrays.read_stack(P)
        members, table = arrays.members_of(stack, self.task), arrays.read_meta(meta, len(stack), self.meta_names)
        if (found := BlendInputs(members).shape[1:]) != (wanted := (len(self.names), self.task.n_outputs)):
            raise StackerError(f"The blend was fitted on (members, outputs) = {wanted}, but P has {found}.")
        return arrays.shaped_like(stack, self.apply(members, table, table))


class CrossFit(NamedTuple):
    oof: np.ndarray
    fitted: Fitted


def cross_fit(
    blend: "Blend",
    members: Any,
    target: Target,
    metric: Metric,
    splits: Splits,
    *,
    names: Sequence[str],
    meta: Table | None = None,
    table: Table | None = None,
    context: Context = Context(),  # noqa: B008
    sums: MutableMapping[str, np.ndarray] | None = None,
) -> CrossFit:
    """Predict each blend pair's held rows by a blend fitted on its fit rows, then fit one on all covered rows.

    members : one `(n_rows, n_outputs)` array each, in the target's units
    sums : arrays that a least-squares blend reads and updates in place. Keep them (`np.savez`) and hand them back,
        and only new members' sums are computed. They carry digests, so stale ones are ignored.
    """
    blend.check(target.task, len(names))
    space = metric if metric.space != "raw" else None
    inputs = BlendInputs(members, meta, table, space)
    if splits.ordered and len(earliest := np.setdiff1d(splits.covered, splits.scored, assume_unique=True)):
        # These rows are not scored, but later folds and further blends are fitted on them.
        splits = replace(splits, blend_pairs=((earliest[:0], earliest), *splits.blend_pairs))
    cells, fits = _cells(splits)
    plain = replace(metric, space="raw")
    data = BlendData(inputs, metric.target_in_space(target), plain, cells, splits.ordered, len(fits) + 1, context, sums)
    fit = _by_column(blend, data) if blend.by_column and len(target.task.names) > 1 else blend.prepare(data)
    oof = np.full((splits.n_rows, target.task.n_outputs), np.nan)
    for chosen, (rows, valid) in zip(fits, splits.blend_pairs, strict=True):
        rule = fit(chosen) if data.weight(rows).any() else WeightedSum(target.task, np.full(len(names), 1 / len(names)))
        oof[valid] = metric.from_space(rule.predict_all(inputs, valid))
    return CrossFit(oof, Fitted(fit(range(len(cells))), target.task, tuple(names), space, meta.names if meta else ()))


def _cells(splits: Splits) -> tuple[list[np.ndarray], list[list[int]]]:
    """The covered rows in cells, by fold, and the cells that make up each blend pair's fit rows.

    A fit gets three cells or more where it has the rows, so that it can cross-validate inside itself.
    """
    labels = np.full(splits.n_rows, 0 if splits.blend_pairs else 1)
    for fold, (_, valid) in enumerate(splits.blend_pairs):
        labels[valid] = fold + 1
    covered = labels > 0

    def refine(rows: np.ndarray, parts: np.ndarray | int) -> np.ndarray:
        finer = labels * 4
        finer[rows] += parts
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


@dataclass(frozen=True, eq=False)
class _PerTargetRule(Rule):
    """A rule for each target column."""

    rules: dict[str, Rule]

    @property
    def used(self) -> list[int] | None:
        each = [rule.used for rule in self.rules.values()]
        return None if None in each else sorted({position for used in each for position in used or ()})

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return {
            name if term == "weight" else f"{name}: {term}": weights
            for name, rule in self.rules.items()
            for term, weights in rule.terms.items()
        }

    @property
    def details(self) -> dict[str, Any]:
        return {name: rule.details for name, rule in self.rules.items() if rule.details}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        return np.hstack([rule.predict(inputs.column(i), rows) for i, rule in enumerate(self.rules.values())])


def _by_column(blend: "Blend", data: BlendData) -> Fitter:
    fitters = {name: blend.prepare(data.column(i)) for i, name in enumerate(data.task.names)}
    return lambda cells: _PerTargetRule({name: fit(cells) for name, fit in fitters.items()})
