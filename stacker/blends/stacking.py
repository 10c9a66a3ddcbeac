"""Stacking proper: any model, trained on the members' predictions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Rule, SubfoldIds
from stacker.core import FoldData, Predictor, StackerError, Table
from stacker.models import as_model
from stacker.models.wrappers.wrapper import fit_model


@dataclass(frozen=True)
class AnyBlend(Blend):
    """`model` is one of `stacker.models` or a scikit-learn estimator. Boosting rounds are chosen inside each fit.

    passthrough : the original columns that the model also gets: `True` for all, or their names
    """

    model: Any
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
        seconds = context.seconds_left / data.n_fits

        def fit(subfolds: SubfoldIds) -> Rule:
            rows = data.rows(subfolds)
            deadline = None if context.deadline is None else time.time() + seconds
            granted = replace(context, deadline=deadline, absolute=data.metric.absolute)
            done = fit_model(model, [FoldData(_features(data.inputs, rows, columns), data.target.take(rows))], granted)
            cut_short.append(done.cut_short)
            return _Stacked(done.predictors[0], columns, done.rounds, any(cut_short))

        cut_short: list[bool] = []
        return fit


def _features(inputs: BlendInputs, rows: np.ndarray, columns: tuple[str, ...] | None) -> Table:
    """The original columns, then each member's outputs; with the groups and times that inner folds respect."""
    _, count, outputs = inputs.shape
    values = inputs.block(rows).reshape(-1, len(rows)).T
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
    predictor: Predictor
    columns: tuple[str, ...] | None
    rounds: int | None
    cut_short: bool

    @property
    def details(self) -> dict[str, Any]:
        return {"rounds": self.rounds, "cut_short": self.cut_short}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        return self.predictor.predict(_features(inputs, rows, self.columns))
