"""Boosting from a teacher's margins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, StackerError, Table, Target, Task, Transform
from stacker.core.user_types import ModelLike
from stacker.models.learner import Learner, PerTargetPredictor, columns_of
from stacker.models.wrappers.teachers import TeacherLike, TeacherWrapper
from stacker.models.wrappers.wrapper import fit_model, together


class FromMargins(TeacherWrapper):
    """Start a booster from a teacher's margins, so that it learns what the teacher missed.

    Parameters
    ----------
    model : LightGBM, XGBoost or CatBoost
        The booster, alone or in other wrappers.
    teacher : Candidate, model or estimator
        A trained model's candidate, or a model to train with the same feature steps. Its margins on the training
        rows are in-sample, so choose one that does not memorise them, such as `Linear`.

    Examples
    --------
    >>> comp.train(models.FromMargins(models.LightGBM(n_estimators=5), models.Linear())).score > 0.95
    True
    """

    def __init__(self, model: ModelLike, teacher: TeacherLike) -> None:
        super().__init__(model, teacher)
        if not self.layers[-1].takes_margins:
            raise StackerError(f"{self.family} cannot start from margins. Use LightGBM, XGBoost or CatBoost.")

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        taught = self._teach(folds, context)

        def start(index: int, fold: FoldData) -> FoldData:
            return replace(fold, steps=(_AddMargins(taught.predictors[index], fold.target.task), *fold.steps))

        model, learner = self.model, self.layers[-1]
        if learner.takes_margins and len(folds[0].target.task.names) > 1:
            model = self.with_learner(_PerTargetModel(learner)).model
        fit = fit_model(model, folds, context, start)
        return replace(fit, cut_short=fit.cut_short or taught.cut_short)


class _PerTargetModel(Learner):
    """A booster for each target column, since none of the libraries starts several columns from margins."""

    takes_any_params = is_iterative = splits_float32 = True

    def __init__(self, booster: Learner) -> None:
        self.booster, self.given, self.takes_sparse = booster, booster.given, booster.takes_sparse

    @property
    def family(self) -> str:  # type: ignore[override]
        return self.booster.family

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        booster, by_column = self.booster.with_params(**self.given), zip(*map(columns_of, folds), strict=True)
        return together([booster.fit(each, context) for each in by_column], PerTargetPredictor)


@dataclass(frozen=True)
class _AddMargins:
    """Adds the teacher's margins. It is the first feature step, so that rows from inner wrappers get them too."""

    teacher: Predictor
    task: Task

    def __call__(self, table: Table) -> Table:
        if table.margin is not None:  # An inner wrapper's teacher has already built on this one.
            return table
        return replace(table, margin=self.task.link(self.teacher.predict(table).astype(np.float64)))

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        return self(table), self
