"""Wrappers that learn from a teacher. Fold k uses only the teacher of fold k, which never saw its held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from stacker.core import (
    CompetitionView,
    Context,
    FitResult,
    FoldData,
    Predictor,
    StackerError,
    Table,
    Target,
    Task,
    Transform,
)
from stacker.models.early_stopping import Booster
from stacker.models.estimator import as_model
from stacker.models.learner import Learner, columns_of
from stacker.models.wrappers.extra_rows import with_rows
from stacker.models.wrappers.wrapper import Wrapper, fit_model, together


class _StoredTeacher:
    """A candidate's stored fold models, which serve as teachers without being trained again."""

    is_iterative, reads_columns = False, True

    def __init__(self, candidate: Any) -> None:
        record = candidate.record
        if record.kind != "model":
            raise StackerError(
                f"{candidate.name!r} is a {record.kind}, which has no model for each fold, so as a teacher it would "
                "leak. Give a trained model."
            )
        self.node, self.label = candidate.stack().nodes[record.key], f"{record.family}@{record.key[:6]}"
        self.identity, self.columns = candidate.opened.data.identity, record.columns
        self.reads = record.reads

    def __repr__(self) -> str:
        return self.label

    def predictors(self, folds: list[int], setup: CompetitionView) -> list[Predictor]:
        if self.identity != setup.identity:
            raise StackerError(f"The teacher {self} was trained on other rows, folds or metric. Train it here.")
        changed = [name for name, (digest, _) in self.columns.items() if setup.columns.get(name, [""])[0] != digest]
        if changed := changed or [c.name for c in self.node.schema.columns if c.name not in setup.train.names]:
            raise StackerError(f"The teacher {self} needs {changed[0]!r} as it was then. Train it on these features.")
        nodes = [self.node.of_fold(fold) for fold in folds]
        if not all(node.folds for node in nodes):
            raise StackerError(
                f"The teacher {self} kept only its refit on all rows, which would leak. Train it with refit=0, "
                "or give the model itself as the teacher."
            )
        return [_TeacherPredictor(node) for node in nodes]


@dataclass(frozen=True)
class _TeacherPredictor:
    """A stored model, for tables that have gained columns since."""

    node: Any

    def predict(self, table: Table) -> np.ndarray:
        schema = self.node.schema
        values = table.values[:, [table.position(column.name) for column in schema.columns]]
        return self.node.predict(Table(values, schema.columns, table.frame[schema.names]))


class _TeacherWrapper(Wrapper):
    def __init__(self, model: Any, teacher: Any) -> None:
        super().__init__(model)
        if isinstance(teacher, str):
            raise StackerError(f"A teacher is a model or a candidate, not a name. Pass comp[{teacher!r}].")
        self.teacher: Any = None
        if teacher is not None:
            self.teacher = _StoredTeacher(teacher) if hasattr(teacher, "record") else as_model(teacher)

    @property
    def is_iterative(self) -> bool:
        return self.model.is_iterative or (self.teacher is not None and self.teacher.is_iterative)

    @property
    def reads_columns(self) -> bool:
        return getattr(self.teacher, "reads_columns", False) or super().reads_columns

    def _teach(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        """A teacher for each part, in half of the time at most."""
        if isinstance(self.teacher, _StoredTeacher):
            return FitResult(self.teacher.predictors([part.fold for part in parts], self._setting(context)))
        if context.deadline is not None:
            context = replace(context, deadline=context.deadline - context.seconds_left / 2)
        if self.teacher is None:
            return fit_model(self.model, parts, context)
        return fit_model(self.teacher, parts, replace(context, rounds=None))


class PseudoLabels(_TeacherWrapper):
    """Also fit on the test rows, labelled by the fold's teacher.

    teacher : a trained candidate; or a model, trained with the same feature steps; by default `model` itself
    confidence : for classes, the least probability of a label that is used. A regression uses every row.
    weight : of a test row, beside an average training row
    """

    def __init__(self, model: Any, teacher: Any = None, confidence: float = 0.9, weight: float = 1.0) -> None:
        super().__init__(model, teacher)
        self.confidence, self.weight = self._positive("confidence", confidence, 1), self._positive("weight", weight)

    @property
    def options(self) -> dict[str, Any]:
        teacher = "itself" if self.teacher is None else repr(self.teacher)
        return {"teacher": teacher, "confidence": self.confidence, "weight": self.weight}

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        setup = self._setting(context)
        if not len(test := setup.test):
            raise StackerError(
                "PseudoLabels labels the test rows, and there are none. Give the competition a test set."
            )
        taught = self._teach(parts, context)
        labels = [self._labels(teacher.predict(test), setup.target.task) for teacher in taught.predictors]

        def add(index: int, part: FoldData) -> FoldData:
            rows, values = labels[index]
            return with_rows(part, test.take(rows), values, self.weight)

        fit = fit_model(self.model, parts, context, add)
        details = fit.details | {"pseudo_labels": float(np.mean([len(rows) for rows, _ in labels]))}
        return replace(fit, cut_short=fit.cut_short or taught.cut_short, details=details)

    def _labels(self, predictions: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the teacher is sure of, and their target values."""
        if task.is_regression:
            return np.arange(len(predictions)), predictions
        if task.kind == "multiclass":
            values, chance = predictions.argmax(axis=1)[:, None], predictions.max(axis=1)
        else:
            values, chance = predictions > 0.5, np.maximum(predictions, 1 - predictions).min(axis=1)
        rows = np.flatnonzero(chance >= self.confidence)
        return rows, values[rows].astype(np.float64)


class FromMargins(_TeacherWrapper):
    """Start a booster from the teacher's margins, so that it learns what the teacher missed.

    teacher : a trained candidate; or a model, trained with the same feature steps. Its margins on the fit rows are
        in-sample, so choose one that does not memorise them, such as `Linear`.
    """

    def __init__(self, model: Any, teacher: Any) -> None:
        super().__init__(model, teacher)
        if not isinstance(self.layers[-1], Booster):
            raise StackerError(f"{self.family} cannot start from margins. Use LightGBM, XGBoost or CatBoost.")

    @property
    def options(self) -> dict[str, Any]:
        return {"teacher": repr(self.teacher)}

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        taught = self._teach(parts, context)

        def start(index: int, part: FoldData) -> FoldData:
            return replace(part, steps=(_AddMargins(taught.predictors[index], part.target.task), *part.steps))

        model = self.model
        if len(parts[0].target.task.names) > 1 and not isinstance(self.layers[-1], _PerTargetModel):
            model = self.with_learner(_PerTargetModel(self.layers[-1])).model
        fit = fit_model(model, parts, context, start)
        return replace(fit, cut_short=fit.cut_short or taught.cut_short)


class _PerTargetModel(Learner):
    """A booster for each target column, since none of the libraries starts several columns from margins."""

    open = is_iterative = splits_float32 = True

    def __init__(self, booster: Booster) -> None:
        self.booster, self.given = booster, booster.given

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        by_column = zip(*map(columns_of, parts), strict=True)
        return together(
            [self.booster.with_params(**self.given).fit(each, context) for each in by_column], _PerTargetMargins
        )


@dataclass(frozen=True)
class _PerTargetMargins:
    predictors: list[Predictor]

    def predict(self, table: Table) -> np.ndarray:
        margin = table.margin
        tables = (table if margin is None else replace(table, margin=margin[:, [k]]) for k in count())
        return np.hstack([predictor.predict(own) for predictor, own in zip(self.predictors, tables, strict=False)])


@dataclass(frozen=True)
class _AddMargins:
    """A first feature step, so that rows which inner wrappers add get their margins too."""

    teacher: Predictor
    task: Task

    def __call__(self, table: Table) -> Table:
        if table.margin is not None:  # An inner wrapper's teacher has already built on this one.
            return table
        return replace(table, margin=self.task.link(self.teacher.predict(table).astype(np.float64)))

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        return self(table), self
