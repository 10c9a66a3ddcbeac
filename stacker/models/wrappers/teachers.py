"""Learning from a teacher. Fold k uses only the teacher of fold k, which never saw its validation rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from stacker.core import Context, FitResult, FoldData, Model, StackerError
from stacker.core.user_types import ModelLike
from stacker.models.estimator import as_model
from stacker.models.wrappers.wrapper import Wrapper, fit_model


class CanTeach(Protocol):
    """A candidate, as wrappers see it."""

    def as_teacher(self) -> Model:
        """Its fold models as plain data: a model whose `fit` returns them."""


TeacherLike = CanTeach | ModelLike


class TeacherWrapper(Wrapper):
    """A wrapper whose model learns from a teacher; without one, from itself."""

    def __init__(self, model: ModelLike, teacher: TeacherLike | None) -> None:
        super().__init__(model)
        if isinstance(teacher, str):
            raise StackerError(f"A teacher is a model or a candidate, not a name. Pass comp[{teacher!r}].")
        if teacher is not None:
            self.teacher = teacher.as_teacher() if hasattr(teacher, "as_teacher") else as_model(teacher)

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"teacher": "itself" if self.teacher is None else repr(self.teacher)}

    def _teach(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        """Fit a teacher for each fold, in half of the time at most."""
        if context.deadline is not None:
            context = replace(context, deadline=context.deadline - context.seconds_left / 2)
        if self.teacher is None:
            return fit_model(self.model, folds, context)
        return fit_model(self.teacher, folds, replace(context, rounds=None))
