"""What every blend shares: its description, its checks, and its use on bare arrays."""

from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stacker.blends import arrays
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Members, Rule, WeightedSum, split_subfolds
from stacker.blends.fitted import CrossFit, Fitted, PerTargetRule
from stacker.core import Context, Splits, StackerError, Table, Target, Task, suggest
from stacker.core.openmp import safe_threads
from stacker.core.resources import cpu_count
from stacker.metrics import Metric, cross_score


class Validated(NamedTuple):
    """The result of `Blend.cross_validate`.

    Parameters
    ----------
    score : float
        The cross-fitted score, pooled over the folds.
    fold_scores : list of float or None
        Each fold's score; `None` where the metric is undefined.
    oof : ndarray
        The blend's out-of-fold predictions, shaped like one member's.
    fitted : Fitted
        The blend fitted on all rows.
    """

    score: float
    fold_scores: list[float | None]
    oof: np.ndarray
    fitted: Fitted


@dataclass(frozen=True)
class Blend:
    """The base class of the built-in blends: a way to combine members' predictions.

    Pass one to `Competition.blend`, or use `fit` and `cross_validate` on arrays. To write your own, see `as_blend`.
    """

    # Whether each column of a multi-target or multilabel task is blended on its own.
    by_column: ClassVar[bool] = True
    # Recorded for the recommendation and the report: "linear", "mean", "gated", or nothing special.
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
    def needs_classes(self) -> bool:
        """Whether it is refused for regression."""
        return False

    @property
    def reads_columns(self) -> bool:
        """Whether it may read the competition's columns, so that a change in them makes it stale."""
        return False

    def check(self, task: Task, n_members: int) -> None:
        """Raise `StackerError` if the blend cannot serve this task with this many members.

        Parameters
        ----------
        task : Task
            The kind of target.
        n_members : int
            The number of members.
        """
        if not n_members:
            raise StackerError(f"{self.family} has no members to blend. Train or add a candidate first.")
        if self.needs_classes and task.is_regression:
            raise StackerError(f"{self!r} combines classes, and this task is regression. Use Linear() or Mean().")

    def prepare(self, data: BlendData) -> Fitter:
        """Do the work that the folds share. Only `cross_fit` calls this.

        Parameters
        ----------
        data : BlendData
            The members' predictions and the target, cut into subfolds.

        Returns
        -------
        callable
            Fits a rule on some of the subfolds.
        """
        return lambda subfolds: self._fit_rule(data, data.rows(subfolds))

    def _fit_rule(self, data: BlendData, rows: np.ndarray) -> Rule:
        """Fit on these rows. A subclass whose folds share no work writes this instead of `prepare`."""
        raise NotImplementedError

    def fit(
        self,
        P: ArrayLike,
        y: ArrayLike,
        metric: arrays.MetricLike = None,
        meta: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Fitted:
        """Fit the blend on arrays. The task follows from their shapes, their values and the metric.

        Parameters
        ----------
        P : array or DataFrame of shape (n_rows, n_members) or (n_rows, n_members, n_outputs)
            The members' out-of-fold predictions: values, or probabilities in sorted class order.
        y : array of shape (n_rows,) or (n_rows, n_targets)
            The true values or labels.
        metric : str, Metric or callable, optional
            By default log loss for classes and RMSE for values.
        meta : array or DataFrame of shape (n_rows, n_features), optional
            The meta-features of `FWLS` and `Gated`, or the columns that `AnyBlend` passes through.
        sample_weight : array of shape (n_rows,), optional
            The rows' weights.

        Returns
        -------
        Fitted

        Examples
        --------
        >>> y = np.arange(100.0)
        >>> P = y[:, None] + np.random.default_rng(0).normal(size=(100, 2)) * [1, 20]
        >>> blends.Best().fit(P, y).weights["weight"].tolist()
        [1.0, 0.0]
        """
        given = arrays.read(P, y, metric, sample_weight)
        return self._cross_fit(given, Splits(len(given.stack), (), ()), meta).fitted

    def cross_validate(
        self,
        P: ArrayLike,
        y: ArrayLike,
        metric: arrays.MetricLike = None,
        meta: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        folds: ArrayLike | Splits = 5,
    ) -> Validated:
        """Fit the blend on arrays, and score it on rows that it was not fitted on.

        Parameters
        ----------
        P, y, metric, meta, sample_weight
            As for `fit`.
        folds : int, array of shape (n_rows,) or Splits, default 5
            A number of shuffled folds, each row's fold, or a competition's `splits`.

        Returns
        -------
        Validated

        Examples
        --------
        >>> y = np.arange(100.0)
        >>> P = y[:, None] + np.random.default_rng(0).normal(size=(100, 2)) * [1, 20]
        >>> round(blends.Linear().cross_validate(P, y, "rmse").score)
        1
        """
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

    def _within(self, name: str, low: float, high: float = np.inf) -> None:
        """Check that a parameter is within bounds. An `int` bound asks for a whole number."""
        value, whole = getattr(self, name), isinstance(low, int)
        if not isinstance(value, int | np.integer if whole else int | float | np.number) or not low <= value <= high:
            bounds = f"of {low:g} or more" if np.isinf(high) else f"from {low:g} to {high:g}"
            raise StackerError(f"{self.family}'s {name} must be a {'whole ' * whole}number {bounds}, not {value!r}.")


def cross_fit(
    blend: Blend,
    members: Members,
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
    """Predict each fold's validation rows by a blend fitted on its train rows, then fit one on all the rows.

    This is the engine's entry point. On plain arrays, use `Blend.cross_validate`.

    Parameters
    ----------
    blend : Blend
        What to fit.
    members : list of arrays of shape (n_rows, n_outputs), or one array of shape (n_rows, n_members, n_outputs)
        The out-of-fold predictions, in the target's units.
    target, metric, splits : Target, Metric, Splits
        The competition's. The folds are `splits.blend_pairs`.
    names : list of str
        The members' names.
    meta, table : Table, optional
        The rows' meta-features, and their original columns.
    context : Context, optional
        The seed, threads and deadline.
    sums : dict of arrays, optional
        A cache that a least-squares blend updates in place. Keep it (`np.savez`) and hand it back, and only new
        members' sums are computed. It carries digests, so stale sums are ignored.

    Returns
    -------
    CrossFit
    """
    blend.check(target.task, len(names))
    space, target = metric if metric.space != "raw" else None, metric.target_in_space(target)
    inputs = BlendInputs(members, meta, table, space)
    if splits.ordered and len(earliest := np.setdiff1d(splits.covered, splits.scored, assume_unique=True)):
        # These rows are not scored, but later folds and further blends are fitted on them.
        splits = replace(splits, blend_pairs=((earliest[:0], earliest), *splits.blend_pairs))
    subfolds, fits = split_subfolds(splits)
    plain = replace(metric, space="raw")
    data = BlendData(inputs, target, plain, subfolds, splits.ordered, len(fits) + 1, context, sums)
    fit = _by_column(blend, data) if blend.by_column and len(target.task.names) > 1 else blend.prepare(data)
    oof = np.full((splits.n_rows, target.task.n_outputs), np.nan)
    for chosen, (rows, valid) in zip(fits, splits.blend_pairs, strict=True):
        rule = fit(chosen) if data.weight(rows).any() else WeightedSum(target.task, np.full(len(names), 1 / len(names)))
        oof[valid] = metric.from_space(rule.predict_all(inputs, valid))
    rule = fit(range(len(subfolds)))
    return CrossFit(oof, Fitted(rule, target.task, tuple(names), space, meta.names if meta else ()))


def _by_column(blend: Blend, data: BlendData) -> Fitter:
    fitters = {name: blend.prepare(data.column(i)) for i, name in enumerate(data.task.names)}
    return lambda subfolds: PerTargetRule({name: fit(subfolds) for name, fit in fitters.items()})
