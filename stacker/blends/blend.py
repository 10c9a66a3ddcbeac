"""What every blend shares: its description, its checks, and its use on bare arrays."""

from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stacker.blends import arrays
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, WeightedSum, split_subfolds
from stacker.blends.fitted import CrossFit, Fitted, PerTargetRule
from stacker.core import Context, Splits, StackerError, Table, Target, Task, suggest
from stacker.core.openmp import safe_threads
from stacker.core.resources import cpu_count
from stacker.metrics import Metric, cross_score


class Validated(NamedTuple):
    score: float
    fold_scores: list[float | None]
    oof: np.ndarray
    fitted: Fitted


@dataclass(frozen=True)
class Blend:
    """A way to combine members. A subclass writes `prepare`."""

    # Whether each column of a multi-target or multilabel task is blended on its own.
    by_column: ClassVar[bool] = True
    # What it is to the recommendation: "linear", "mean", or nothing special.
    role: ClassVar[str] = ""

    @property
    def family(self) -> str:
        return type(self).__name__

    @property
    def params(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def identity(self) -> object:
        """What its default name is made from."""
        return repr(self)

    @property
    def meta_sources(self) -> Sequence[object]:
        """The columns, candidates and feature steps that a competition must turn into its meta-features."""
        return ()

    @property
    def reads_columns(self) -> bool:
        """Whether it may read the competition's columns, so that a change in them makes it stale."""
        return False

    def check(self, task: Task, n_members: int) -> None:
        """Raise `StackerError` if the blend cannot serve this task with this many members."""
        if not n_members:
            raise StackerError(f"{self.family} has no members to blend. Train or add a candidate first.")

    def prepare(self, data: BlendData) -> Fitter:
        """Do the work that the folds share, and return the function that fits a rule on some of the subfolds."""
        raise NotImplementedError

    def fit(
        self, P: Any, y: Any, metric: arrays.MetricLike = None, meta: Any = None, sample_weight: Any = None
    ) -> Fitted:
        """Fit on held-out predictions `(n_rows, n_members)` or `(n_rows, n_members, n_outputs)`."""
        given = arrays.read(P, y, metric, sample_weight)
        return self._cross_fit(given, Splits(len(given.stack), (), ()), meta).fitted

    def cross_validate(
        self,
        P: Any,
        y: Any,
        metric: arrays.MetricLike = None,
        meta: Any = None,
        sample_weight: Any = None,
        folds: Any = 5,
    ) -> Validated:
        """As `fit`, with the cross-fitted score. `folds` is a number of shuffled folds, or each row's fold."""
        given = arrays.read(P, y, metric, sample_weight)
        splits = arrays.read_folds(folds, len(given.stack))
        oof, fitted = self._cross_fit(given, splits, meta)
        scores = cross_score(given.metric, given.target, oof, splits)
        return Validated(scores.score, scores.fold_scores, arrays.shaped_like(given.stack, oof), fitted)

    def _cross_fit(self, given: arrays.BlendArrays, splits: Splits, meta: Any) -> CrossFit:
        table, context = arrays.read_meta(meta, splits.n_rows), Context(threads=safe_threads(cpu_count()))
        _, members, names, target, metric = given
        return cross_fit(self, members, target, metric, splits, names=names, meta=table, table=table, context=context)

    def _one_of(self, name: str, choices: Sequence[str]) -> None:
        if (value := getattr(self, name)) not in choices:
            raise StackerError(f"{self.family} has no {name} {value!r}. {suggest(value, choices)}")

    def _within(self, name: str, least: float, most: float = np.inf) -> None:
        """An `int` bound asks for a whole number."""
        value, whole = getattr(self, name), isinstance(least, int)
        if not isinstance(value, int | np.integer if whole else int | float | np.number) or not least <= value <= most:
            bounds = f"of {least:g} or more" if np.isinf(most) else f"from {least:g} to {most:g}"
            raise StackerError(f"{self.family}'s {name} must be a {'whole ' * whole}number {bounds}, not {value!r}.")

    def _needs_classes(self, task: Task, what: str = "") -> None:
        if task.is_regression:
            raise StackerError(
                f"{self.family}{what} combines classes, and this task is regression. Use Linear or Mean."
            )


def cross_fit(
    blend: Blend,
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
    subfolds, fits = split_subfolds(splits)
    plain = replace(metric, space="raw")
    data = BlendData(
        inputs, metric.target_in_space(target), plain, subfolds, splits.ordered, len(fits) + 1, context, sums
    )
    fit = _by_column(blend, data) if blend.by_column and len(target.task.names) > 1 else blend.prepare(data)
    oof = np.full((splits.n_rows, target.task.n_outputs), np.nan)
    for chosen, (rows, valid) in zip(fits, splits.blend_pairs, strict=True):
        rule = fit(chosen) if data.weight(rows).any() else WeightedSum(target.task, np.full(len(names), 1 / len(names)))
        oof[valid] = metric.from_space(rule.predict_all(inputs, valid))
    return CrossFit(
        oof, Fitted(fit(range(len(subfolds))), target.task, tuple(names), space, meta.names if meta else ())
    )


def _by_column(blend: Blend, data: BlendData) -> Fitter:
    fitters = {name: blend.prepare(data.column(i)) for i, name in enumerate(data.task.names)}
    return lambda subfolds: PerTargetRule({name: fit(subfolds) for name, fit in fitters.items()})
