"""Stacking proper: any model, trained on the members' predictions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Rule, SubfoldIds
from stacker.blends.relative_error import best_on_metric
from stacker.core import FoldData, Predictor, StackerError, Table
from stacker.core.user_types import ModelLike
from stacker.models import as_model
from stacker.models.wrappers.log_scale import for_metric
from stacker.models.wrappers.wrapper import fit_model


@dataclass(frozen=True)
class AnyBlend(Blend):
    """Stacking with any model, trained on the members' predictions. Boosting rounds are chosen inside each fit.

    Parameters
    ----------
    model : model or scikit-learn estimator
        As for `Competition.train`.
    passthrough : bool or list of str, default False
        The original columns that the model also gets: `True` for all, or their names.

    Examples
    --------
    >>> _ = comp.train_all({"linear": models.Linear(), "knn": models.KNN()})
    >>> comp.blend(blends.AnyBlend(models.KNN(), passthrough=["mean area"])).score > 0.95
    True
    """

    model: ModelLike
    passthrough: bool | Sequence[str] = False

    by_column: ClassVar[bool] = False

    @property
    def reads_columns(self) -> bool:
        return bool(self.passthrough)

    def prepare(self, data: BlendData) -> Fitter:
        model, table, context = as_model(self.model), data.inputs.table, data.context
        named = [self.passthrough] if isinstance(self.passthrough, str) else self.passthrough
        columns = (None if named else ()) if isinstance(named, bool) else tuple(named)
        columns = tuple(table.names) if columns is None and table is not None else columns
        trained, unit = for_metric(model, data.metric) if data.task.is_regression else model, None
        if trained is not model:  # It is fitted to logarithms, so the members are given as logarithms too.
            unit = float(np.quantile(np.abs(data.sample[data.sample != 0]), 0.01)) if data.sample.any() else 1.0
        seconds = context.seconds_left / data.n_fits

        def fit(subfolds: SubfoldIds) -> Rule:
            rows = data.rows(subfolds)
            deadline = None if context.deadline is None else time.time() + seconds
            granted = replace(context, deadline=deadline, absolute=data.metric.absolute)
            fold = FoldData(_features(data.inputs, rows, columns, unit), data.target.take(rows))
            done = fit_model(trained, [fold], granted)
            cut_short.append(done.cut_short)
            rule = _Stacked(done.predictors[0], columns, done.rounds, any(cut_short), unit)
            return rule if unit is None else best_on_metric(data, rows, rule)

        cut_short: list[bool] = []
        return fit


def _features(inputs: BlendInputs, rows: np.ndarray, columns: tuple[str, ...] | None, unit: float | None) -> Table:
    """The original columns, then each member's outputs; with the groups and times that inner folds respect."""
    _, count, outputs = inputs.shape
    values = inputs.block(rows).reshape(-1, len(rows)).T
    values = values if unit is None else np.arcsinh(values / unit)
    names = [f"member {t}" + f" output {k}" * (outputs > 1) for t in range(count) for k in range(outputs)]
    if inputs.table is None:
        if columns != ():
            raise StackerError("AnyBlend's passthrough on arrays needs the columns' values. Pass them as meta=.")
        return Table.of_numbers(values, names)
    if columns:
        table = inputs.table.take(rows).select(columns)
        if inputs.table is inputs.meta:  # A user's arrays may come in another order than at fitting.
            table = Table.of_numbers(table.values[:, [*map(table.position, columns)]], columns)
        return table.append(values, names)
    groups, times = (None if codes is None else codes[rows] for codes in (inputs.table.groups, inputs.table.times))
    return replace(Table.of_numbers(values, names), groups=groups, times=times)


@dataclass(frozen=True, eq=False)
class _Stacked(Rule):
    """A fitted model. With a `unit`, it takes the members as `asinh(member / unit)`."""

    predictor: Predictor
    columns: tuple[str, ...] | None
    rounds: int | None
    cut_short: bool
    unit: float | None = None

    @property
    def details(self) -> dict[str, Any]:
        return {"rounds": self.rounds, "cut_short": self.cut_short}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        return self.predictor.predict(_features(inputs, rows, self.columns, self.unit))
