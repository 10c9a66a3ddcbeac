"""Wrappers that add rows to a fold's training rows, or leave some out. The validation rows never change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import Context, FitResult, FoldData, StackerError, Table, Target, Task, suggest
from stacker.core.user_types import ModelLike
from stacker.data import Schema, read_frame
from stacker.data.raw_table import Source
from stacker.features.selecting import Stateless
from stacker.features.step import as_names
from stacker.models.wrappers.wrapper import Wrapper, fit_model


def with_rows(fold: FoldData, table: Table, values: np.ndarray, weight: float) -> FoldData:
    """The fold with further training rows, each weighing `weight` times as much as its average row.

    Rows without groups are each a group of their own, and rows without times come last.
    """
    own, target = fold.train, fold.target
    if not len(table):
        return fold
    categories = dict.fromkeys((frame := own.frame).select_dtypes("category"), "category")
    frame = pd.concat([frame, table.frame], ignore_index=True).astype(categories)
    joined = Table(np.vstack([own.values, table.values]), own.columns, frame)
    if own.sparse is not None:
        from scipy import sparse

        if table.sparse is None:
            raise StackerError("The training rows have sparse features, which the added rows lack. Make them dense.")
        joined = replace(joined, sparse=sparse.vstack([own.sparse, table.sparse], format="csr"))
    if own.groups is not None:
        groups = np.full(len(table), -1) if table.groups is None else table.groups
        groups = np.where(groups < 0, max(own.groups.max(), groups.max()) + 1 + np.arange(len(table)), groups)
        joined = replace(joined, groups=np.r_[own.groups, groups])
    if own.times is not None:
        times = np.full(len(table), own.times.max() + 1) if table.times is None else table.times
        joined = replace(joined, times=np.r_[own.times, times])
    if own.is_original is not None or table.is_original is not None:
        joined = replace(joined, is_original=np.r_[_is_original(own), _is_original(table)])
    weights = None
    if target.weight is not None or weight != 1:
        weights = np.ones(len(target)) if target.weight is None else target.weight
        weights = np.r_[weights, np.full(len(table), weight * weights.mean())]
    return replace(fold, train=joined, target=Target(target.task, np.vstack([target.values, values]), weights))


def original_rows(data: Any, user: str) -> tuple[Table, np.ndarray]:
    """The competition's original data as a table, and its target values in the space that models train in."""
    if data.original is None:
        raise StackerError(
            f"{user} needs original data, and this competition has none. Give it with original=. "
            "Rows that copy train or test do not count."
        )
    table, train = data.original_table, data.train
    values = data.metric.target_in_space(Target(data.target.task, data.original.values)).values
    # Later rows, and the groups of a holdout, would bring in what no fold may know.
    is_usable = np.ones(len(table), dtype=bool) if table.times is None else table.times <= train.times.max()
    if table.groups is not None:
        is_usable &= (table.groups < 0) | np.isin(table.groups, train.groups)
    return table.take(np.flatnonzero(is_usable)), values[is_usable]


def would_reveal(extra: Table, fold: FoldData, data: Any) -> np.ndarray:
    """A mask of the rows that belong to the fold's validation groups, or are later than its training rows."""
    reveals = np.zeros(len(extra), dtype=bool)
    if fold.valid is not None:
        if extra.groups is not None and fold.valid.groups is not None:
            reveals |= np.isin(extra.groups, fold.valid.groups)
        if extra.times is not None and data.train.times is not None:
            reveals |= extra.times > data.train.times[data.splits.pairs[fold.number][0]].max()
    return reveals


def _is_original(table: Table) -> np.ndarray:
    return np.zeros(len(table), dtype=bool) if table.is_original is None else table.is_original


@dataclass(frozen=True)
class _FlagOriginal(Stateless):
    """Adds the column that tells the original's rows from the competition's."""

    def __call__(self, table: Table) -> Table:
        return table.append(_is_original(table)[:, None], ["is_original"])


class ExtraRows(Wrapper):
    """Also fit on the competition's original data, or on the rows of a frame or file with the features and the target.

    They are never scored. A fold drops those that have no target, that duplicate its validation rows, that belong to
    its validation groups, or that are later than its training rows.

    Parameters
    ----------
    model : model or estimator
        The model to fit.
    rows : DataFrame or path, optional
        The extra rows. By default the competition's original data, which a further column `is_original` marks.
    weight : float, default 1.0
        The weight of an extra row, relative to an average training row.
    on : str or list of str, optional
        The columns that make a row a duplicate. By default, every feature that the extra rows fill.
    unrelated : bool, default False
        Promise that `rows` share no group with the training rows and are not later than any.
    most : int, optional
        The most extra rows to add to a fold, drawn at random.
    """

    reads_columns = True
    most: int | None = None

    def __init__(
        self,
        model: ModelLike,
        rows: Source | None = None,
        weight: float = 1.0,
        on: str | Sequence[str] | None = None,
        unrelated: bool = False,
        most: int | None = None,
    ) -> None:
        super().__init__(model)
        if rows is None and unrelated:
            raise StackerError("unrelated=True is a promise about rows that you pass. Pass them, or leave it out.")
        self.rows = None if rows is None else rows.copy() if isinstance(rows, pd.DataFrame) else read_frame(rows)
        self.weight, self.unrelated = self._positive("weight", weight), unrelated
        self.on = None if on is None else as_names(on)
        self.most = None if most is None else self._count("most", most)

    @property
    def uses_original(self) -> bool:  # type: ignore[override]
        return self.rows is None or self.model.uses_original

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"rows": "original" if self.rows is None else len(self.rows)}

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        data, is_original = self._data(context), self.rows is None
        extra, values = original_rows(data, "ExtraRows without rows") if is_original else self._given_rows(data)
        # The original has no copies of any of the competition's rows.
        on = self.on or (None if self.rows is None else _filled(extra, self.rows))
        digests, n_rows = _digests(extra, on) if on else None, len(data.original if self.rows is None else self.rows)
        dropped: dict[int, int] = {}

        def add(index: int, fold: FoldData) -> FoldData:
            drop = would_reveal(extra, fold, data)
            if on and digests is not None and fold.valid is not None:
                drop |= np.isin(digests, _digests(fold.valid, on))
            rows = np.flatnonzero(~drop)
            dropped[index] = n_rows - len(rows)
            rows = np.sort(np.random.default_rng(context.seed).permutation(rows)[: self.most])
            fold = replace(fold, steps=(*fold.steps, _FlagOriginal())) if is_original else fold
            return with_rows(fold, extra.take(rows), values[rows], self.weight)

        fit = fit_model(self.model, folds, context, add)
        return replace(fit, details=fit.details | {"extra_rows_dropped": float(np.mean(list(dropped.values())))})

    def _given_rows(self, data: Any) -> tuple[Table, np.ndarray]:
        """Those of `rows` that have a target, as `original_rows` gives the original's."""
        assert self.rows is not None
        labelled = self.rows.dropna(subset=[name for name in data.target.task.names if name in self.rows])
        if not len(labelled):
            raise StackerError("None of the extra rows has a target. Give rows with one, or use PseudoLabels.")
        values = data.metric.target_in_space(_read_target(labelled, data)).values
        extra = _encode(labelled, data.schema)
        if not self.unrelated:
            extra = replace(extra, groups=groups_of(data.train, extra), times=times_of(data.train, extra))
        elif data.train.times is not None:
            extra = replace(extra, times=np.zeros(len(extra), dtype=np.intp))
        return extra, values


def _filled(extra: Table, rows: pd.DataFrame) -> list[str]:
    """The columns that the extra rows fill. Derived ones are left out, as they may depend on other rows."""
    filled = [name for name, any_ in extra.frame.notna().any().items() if any_ and name in extra.names]
    given = {str(name).strip().casefold() for name in rows}
    return [name for name in filled if name.strip().casefold() in given] or filled


def _encode(rows: pd.DataFrame, schema: Any) -> Table:
    """The rows as a table. Of the columns that `with_features` derives, only those that they lack are derived."""
    if not hasattr(schema, "inputs"):
        return schema.encode(rows)
    plain, raw = Schema(schema.features), schema.inputs.schema.names
    if set(schema.names) <= set(rows) and not set(raw) <= {*rows, *schema.inputs.optional}:
        return plain.encode(rows)
    supplied = [name for name in schema.names if name in rows and (name not in raw or name in schema.only_filled)]
    return plain.encode(schema.encode(rows).frame.assign(**rows[supplied].reset_index(drop=True)))


def _read_target(rows: pd.DataFrame, data: Any) -> Target:
    task = data.target.task
    for name in task.names:
        if name not in rows:
            raise StackerError(f"The extra rows have no target column {name!r}. {suggest(name, rows.columns)}")
    target = Target(task, np.column_stack([_target_column(rows[name], task) for name in task.names]))
    data.metric.check(Target(task, np.vstack([data.target.values, target.values])))
    return target


def _target_column(column: pd.Series, task: Task) -> np.ndarray:
    if task.is_regression:
        values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    else:
        codes = {spelling: code for code, label in enumerate(task.classes) for spelling in (label, str(label))}
        values = np.array(
            [codes.get(value, codes.get(str(value).strip(), np.nan)) for value in column], dtype=np.float64
        )
    if len(odd := np.flatnonzero(~np.isfinite(values))):
        wanted = "a number" if task.is_regression else f"one of train's classes {list(task.classes[:12])}"
        raise StackerError(
            f"The target {column.name!r} of {len(odd)} extra rows is not {wanted}, as in {column.iloc[odd[0]]!r}. "
            "Recode or drop those rows."
        )
    return values


def _digests(table: Table, names: Sequence[str]) -> np.ndarray:
    """A hash of each row. Numbers are compared to seven digits, which files agree on; whole ones exactly."""
    columns = {}
    for name in names:
        if table.columns[position := table.position(name)].kind == "text":
            columns[name] = table.select([name]).frame[name].astype("string").fillna("").to_numpy(object)
        else:
            values = table.values[:, position]
            rounded = values.clip(-3e38, 3e38).astype(np.float32)
            columns[name] = np.nan_to_num(np.where(values == values.round(), values, rounded), nan=np.inf) + 0
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy()


def _lost(role: str, related: str) -> StackerError:
    return StackerError(
        f"The folds go by {role}, and no feature column tells the extra rows' {role}s, so they could leak. "
        f"Drop any that {related}, and pass unrelated=True."
    )


def groups_of(train: Table, extra: Table) -> np.ndarray | None:
    """The extra rows' groups, from the feature column that the groups were made of; -1 for new ones."""
    if train.groups is None:
        return None
    for column, own, other in zip(train.columns, train.values.T, extra.values.T, strict=True):
        if column.source or extra.select([column.name]).frame[column.name].isna().all():
            continue
        known = ~np.isnan(own)
        pairs = pd.DataFrame({"value": own[known], "group": train.groups[known]}).drop_duplicates()
        alone = np.bincount(train.groups)[train.groups[~known]] == 1
        if len(pairs) and pairs["value"].is_unique and pairs["group"].is_unique and alone.all():
            return np.append(pairs["group"], -1)[pd.Index(pairs["value"]).get_indexer(other)]
    raise _lost("group", "share a group with a training row")


def times_of(train: Table, extra: Table) -> np.ndarray | None:
    """The extra rows' times, from the feature column that the times were made of: each the next of train's."""
    if train.times is None:
        return None
    for column, own, other in zip(train.columns, train.values.T, extra.values.T, strict=True):
        if not column.is_coded and not np.isnan(other).all():
            values, ranks = np.unique(own, return_inverse=True)
            if np.array_equal(ranks, train.times):
                return np.searchsorted(values, other)
    raise _lost("time", "are later than the first training row")


class WithoutOutliers(Wrapper):
    """Leave some of a fold's training rows out. All validation rows are still scored.

    Parameters
    ----------
    model : model or estimator
        The model to fit.
    rule : float or callable, default 3.0
        How many interquartile ranges beyond the quartiles of the training targets make an outlier. Or a function
        `rule(frame, y)` that gives `True` for the rows to leave out; `y` holds numbers, or positions in the classes.
    """

    def __init__(self, model: ModelLike, rule: float | Callable[[pd.DataFrame, np.ndarray], object] = 3.0) -> None:
        super().__init__(model)
        self.rule = rule if callable(rule) else self._positive("rule", rule)

    @property
    def options(self) -> dict[str, Any]:
        return {"rule": getattr(self.rule, "__name__", type(self.rule).__name__) if callable(self.rule) else self.rule}

    @property
    def reads_columns(self) -> bool:  # type: ignore[override]
        return callable(self.rule) or self.model.reads_columns

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        def leave_out(index: int, fold: FoldData) -> FoldData:
            outliers = self._outliers(fold, context.data)
            if outliers.dtype != bool or outliers.shape != (len(fold.train),) or outliers.all():
                raise StackerError("WithoutOutliers' rule must give True or False for each row, and False for some.")
            return fold.take(np.flatnonzero(~outliers))

        return fit_model(self.model, folds, context, leave_out)

    def _outliers(self, fold: FoldData, data: Any) -> np.ndarray:
        target = fold.target
        if callable(self.rule):
            y = target.y.copy()
            return np.asarray(self.rule(fold.train.frame, y if data is None else data.metric.from_space(y)))
        if not target.task.is_regression:
            raise StackerError("Classes have no outlying values. Give WithoutOutliers a function rule(frame, y).")
        low, high = np.quantile(target.values, [0.25, 0.75], axis=0)
        # Where half the rows share one value, such as zero, the others are no outliers.
        reach = np.where(high > low, self.rule * (high - low), np.inf)
        return ((target.values < low - reach) | (target.values > high + reach)).any(axis=1)
