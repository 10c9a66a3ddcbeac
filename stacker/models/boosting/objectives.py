"""A booster's objective: its link, and the units in which the library gets the target and the margins."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from stacker.core import FoldData, Predictor, StackerError, Table, Target, Task

# "one-vs-rest" is a logit for each class.
Link = Literal["identity", "log", "logit", "softmax", "one-vs-rest"]

_BINARY = Task("binary")


@dataclass(frozen=True)
class Objective:
    """What must be known of a library's loss.

    sizes : the target sizes that the library copes with; any other target is divided by its size
    in_target_units : parameters whose meaning depends on the target's scale under this loss
    needs_start : whether the library starts so far from the target that it may never arrive
    own_metric : whether it aims at neither the mean nor the median, so that only its own loss can stop it
    """

    link: Link
    sizes: tuple[float, float] = (0.0, np.inf)
    in_target_units: tuple[str, ...] = ()
    needs_start: bool = False
    own_metric: bool = False

    def serves(self, task: Task) -> bool:
        return (self.link in ("softmax", "one-vs-rest")) == (task.kind == "multiclass")


# Squared and absolute errors have no scale of their own, but the libraries' tolerances do.
SCALE_FREE = Objective("identity", (0.1, 1e6))
QUANTILE = replace(SCALE_FREE, own_metric=True)
ROBUST = Objective("identity", (0.01, 100.0))
LOG = Objective("log", (1e-3, 1e4), ("reg_lambda", "min_child_weight"))
LOGIT, SOFTMAX, ONE_VS_REST = Objective("logit"), Objective("softmax"), Objective("one-vs-rest")


def link_of(task: Task) -> Link:
    return "identity" if task.is_regression else "softmax" if task.kind == "multiclass" else "logit"


def inverse_link(link: Link, margins: np.ndarray) -> np.ndarray:
    if link in ("identity", "log"):
        return np.exp(margins) if link == "log" else margins
    return (Task("multiclass") if link == "softmax" else _BINARY).inverse_link(margins)


def from_margins(margins: np.ndarray, table: Table, task: Task, link: Link | None) -> np.ndarray:
    """Predictions from the trees' margins and any that the rows start from. `link` is the task's unless given."""
    return inverse_link(link or link_of(task), margins if table.margin is None else margins + table.margin)


@dataclass(frozen=True)
class Units:
    """Converts between a task and a library, which learns `target / scale` through `link`.

    floor : the lowest value of a teacher that a log link starts from
    start : the margin of every row, if the library's own start will not do
    loss_factor : takes the library's stopping metric back to the target's units
    """

    task: Task
    link: Link
    scale: float = 1.0
    floor: float = 0.0
    start: float | None = None
    loss_factor: float = 1.0

    @classmethod
    def of(cls, target: Target, objective: Objective, may_scale: bool) -> "Units":
        task, link, values = target.task, objective.link, target.values
        if link == "log" and (values.min() < 0 or not values.any()):
            raise StackerError(
                f"This objective needs targets of 0 or more, some positive, but the lowest is {values.min():g}. "
                "Choose another objective."
            )
        if link not in ("identity", "log"):
            return cls(task, link)
        typical = target.mean if link == "log" else np.median(values, axis=0)
        errors = np.abs(values - typical)
        size = float(typical.mean() if link == "log" else np.median(errors) or errors.mean())
        low, high = objective.sizes
        scale = size if may_scale and task.is_regression and size and not low <= size <= high else 1.0
        units = cls(task, link, scale, min(size / 100, values[values > 0].min()) if link == "log" else 0.0)
        return replace(units, start=float(units.margins(typical)[0])) if objective.needs_start else units

    @property
    def is_plain(self) -> bool:
        return self.link == link_of(self.task) and self.scale == 1 and self.start is None

    def margins(self, predictions: np.ndarray) -> np.ndarray:
        if self.link == "log":
            return np.log(np.maximum(predictions, self.floor) / self.scale)
        if self.link == "identity":
            return predictions / self.scale
        return (self.task if self.link == "softmax" else _BINARY).link(predictions)

    def table(self, table: Table) -> Table:
        """With the library's margins in place of the task's."""
        if table.margin is not None:
            return replace(table, margin=self.margins(self.task.inverse_link(table.margin)))
        return table if self.start is None else replace(table, margin=np.full((len(table), 1), self.start))

    def fold(self, fold: FoldData) -> FoldData:
        if self.is_plain:
            return fold
        scaled = fold.map(self.table, lambda target: replace(target, values=target.values / self.scale))
        return scaled.remembering(fold.memo.under(self.scale, self.start))

    def valid(self, outputs: np.ndarray) -> np.ndarray:
        """The library's outputs, as probabilities if the task is one of classes."""
        if self.link == "one-vs-rest":
            return outputs / outputs.sum(axis=1, keepdims=True)
        return outputs if self.task.is_regression else outputs.clip(0, 1)

    def predictor(self, trees: Predictor) -> Predictor:
        return trees if self.is_plain else _InTaskUnits(trees, self)


@dataclass(frozen=True)
class _InTaskUnits:
    """A library's predictor, converted to the task's units."""

    trees: Predictor
    units: Units

    @property
    def importance(self) -> dict[str, float]:
        return getattr(self.trees, "importance", {})

    def predict(self, table: Table) -> np.ndarray:
        return self.units.scale * self.units.valid(self.trees.predict(self.units.table(table)).astype(np.float64))
