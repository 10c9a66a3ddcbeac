"""Fitting a model to a function of the target."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stacker.core import Context, FitResult, FoldData, StackerError
from stacker.core.user_types import ModelLike
from stacker.models.wrappers.wrapper import Wrapper, fit_model


class TransformTarget(Wrapper):
    """Fit a regression model to `func(y)`, and turn its predictions back with `inverse`.

    The pair replaces the scale that the metric would choose, such as RMSLE's logarithm. Feature steps, and the rows
    that other wrappers add, see the target as usual.

    Parameters
    ----------
    model : model or estimator
        The model to fit.
    func, inverse : callable
        From an array of targets to an array of the same shape, and back. Each fold checks that they undo each other.

    Examples
    --------
    >>> areas = stacker.Competition(train, target="mean area", folds=3, workspace="areas", jobs=1)
    >>> model = models.TransformTarget(models.Linear(), np.log, np.exp)
    >>> bool(np.nanmin(areas.train(model).oof) > 0)
    True
    """

    def __init__(
        self, model: ModelLike, func: Callable[[np.ndarray], ArrayLike], inverse: Callable[[np.ndarray], ArrayLike]
    ) -> None:
        super().__init__(model)
        if not (callable(func) and callable(inverse)):
            raise StackerError(f"TransformTarget takes functions such as np.log and np.exp, not {func!r}, {inverse!r}.")
        if any(isinstance(layer, TransformTarget) for layer in self.model.layers):
            raise StackerError("This model's target is transformed already. Join the two functions into one.")
        self.func, self.inverse = func, inverse

    @property
    def options(self) -> dict[str, Any]:
        """The functions' names."""
        return {name: getattr(each, "__name__", type(each).__name__) for name, each in super().options.items()}

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        if not (task := folds[0].target.task).is_regression:
            raise StackerError(f"TransformTarget is for regression, and this task is {task.kind}. Use the model alone.")
        return fit_model(self.model, folds, replace(context, target_transform=(self.func, self.inverse)))
