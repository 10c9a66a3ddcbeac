"""What the adapters share: parameters, fitting fold by fold, and the shapes of inputs and outputs."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, StackerError, Table, Target, Task, suggest


class Learner:
    """A learner's name and parameters. One that has `defaults` and is not `open` takes no other parameters."""

    defaults: ClassVar[dict[str, Any]] = {}
    open: ClassVar[bool] = False
    # Other names for a parameter, which must replace its default rather than stand beside it.
    aliases: ClassVar[dict[str, str]] = {}
    # Whether it splits on float32 values, and so needs ranks where those would merge neighbours.
    splits_float32 = False
    # Whether it rests on means of the target, and so needs wild targets capped under an absolute error.
    fits_means = False

    def __init__(self, **params: Any) -> None:
        params = {self.aliases.get(name, name): value for name, value in params.items()}
        for name in params:
            if not self.open and name not in self.defaults:
                raise StackerError(f"{self.family} has no parameter {name!r}. {suggest(name, self.defaults)}")
        self.given = dict(sorted(params.items()))

    @property
    def family(self) -> str:
        return type(self).__name__

    @property
    def params(self) -> dict[str, Any]:
        return {**self.defaults, **self.given}

    def start_up(self, device: str) -> None:
        """Load its libraries and start the device. The time this takes is added to the fit's deadline."""

    def with_params(self, **params: Any) -> Self:
        changed = copy(self)
        Learner.__init__(changed, **{**self.given, **params})
        return changed

    def __repr__(self) -> str:
        return f"{self.family}({', '.join(f'{name}={value!r}' for name, value in self.given.items())})"


class IndependentFoldsModel(Learner):
    """A learner whose folds are independent."""

    is_iterative = False

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        raise NotImplementedError

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        predictors = []
        for part in parts:
            if context.seconds_left < 0:
                raise TimeoutError("the time ran out before all folds were fitted")
            predictors.append(self.fit_one(part.table, part.target, context))
        return FitResult(predictors, importance=total_importance(predictors))


def total_importance(predictors: Sequence[Any]) -> dict[str, float]:
    """The leading columns' shares of the importance that predictors, fits or records report."""
    total: dict[str, float] = {}
    for predictor in predictors:
        for name, value in getattr(predictor, "importance", {}).items():
            total[name] = total.get(name, 0.0) + float(value)
    whole = sum(total.values())
    return {name: total[name] / whole for name in sorted(total, key=lambda name: -total[name])[:100] if total[name]}


@dataclass(frozen=True)
class ConstantPredictor:
    values: np.ndarray

    def predict(self, table: Table) -> np.ndarray:
        return np.tile(self.values, (len(table), 1))


@dataclass(frozen=True)
class PerTargetPredictor:
    """One predictor for each target column."""

    predictors: list[Predictor]

    @property
    def importance(self) -> dict[str, float]:
        return total_importance(self.predictors)

    def predict(self, table: Table) -> np.ndarray:
        return np.hstack([predictor.predict(table) for predictor in self.predictors])


def by_column(fit: Callable[[Target], Predictor], target: Target) -> Predictor:
    """Fit a single-target learner to each target column. A column with one value needs no learner."""
    columns = [target.column(k) for k in range(len(target.task.names))]
    fitted = [fit(column) if np.ptp(column.values) else ConstantPredictor(column.mean) for column in columns]
    return fitted[0] if len(fitted) == 1 else PerTargetPredictor(fitted)


def columns_of(part: FoldData) -> list[FoldData]:
    """The part once for each target column."""
    if len(part.target.task.names) == 1:
        return [part]

    def narrow(table: Table, k: int) -> Table:
        return table if table.margin is None else replace(table, margin=table.margin[:, [k]])

    return [
        FoldData(
            narrow(part.table, k),
            part.target.column(k),
            None if part.valid is None else narrow(part.valid, k),
            None if part.valid_target is None else part.valid_target.column(k),
        )
        for k in range(len(part.target.task.names))
    ]


def with_fewer_valid_rows(part: FoldData, most: int) -> FoldData:
    """The part with at most this many held rows, evenly spread, which is enough to draw its curve."""
    if part.valid is None or part.valid_target is None or len(part.valid) <= most:
        return part
    rows = np.linspace(0, len(part.valid) - 1, most).astype(np.intp)
    return replace(part, valid=part.valid.take(rows), valid_target=part.valid_target.take(rows))


def all_classes(task: Task, seen: np.ndarray, proba: np.ndarray) -> np.ndarray:
    """Probabilities of the classes that a fold saw, as the task's outputs."""
    full = np.zeros((len(proba), len(task.classes)))
    full[:, np.asarray(seen, dtype=np.intp)] = proba
    return full if task.kind == "multiclass" else full[:, 1:]


def beside_sparse(values: np.ndarray, table: Table) -> Any:
    """`values` alone, or a CSR matrix with the table's sparse block after them."""
    if table.sparse is None:
        return values
    from scipy import sparse

    return sparse.hstack([sparse.csr_matrix(values), table.sparse], format="csr")


def refuse_sparse(family: str, table: Table) -> None:
    if table.sparse is not None:
        raise StackerError(f"{family} takes no sparse features. Make them dense, as with Tfidf(components=32).")
