"""What the wrappers share. A wrapper changes a fold's rows, and the learner inside it fits the feature steps."""

import inspect
from collections.abc import Callable, Sequence
from copy import copy
from numbers import Integral, Real
from operator import attrgetter
from statistics import fmean
from typing import Any, Self

from stacker.core import Context, FitResult, FoldData, Model, Predictor, StackerError
from stacker.core.protocols import LazyFolds
from stacker.core.user_types import ModelLike
from stacker.models.estimator import as_model
from stacker.models.learner import total_importance
from stacker.models.preprocessing import Prepared


def _of_model(name: str) -> Any:
    """A declaration that is the wrapped model's."""
    return property(attrgetter(f"model.{name}"), doc="As the wrapped model's.")


def _of_inner_models(name: str, join: Callable[[Any], Any] = lambda found: sum(map(tuple, found), ())) -> Any:
    """A declaration that joins those of the wrapped model and any teacher; by default into one tuple."""
    return property(lambda self: join(map(attrgetter(name), filter(None, (self.model, self.teacher)))))


class Wrapper(Model):
    """A technique around a model. Its family and parameters are the model's, so it is tuned like the model.

    A subclass keeps each of its arguments in an attribute of the same name, and defines `fit`.
    """

    is_wrapper = True
    teacher: Any = None
    family, given, search_space = _of_model("family"), _of_model("given"), _of_model("search_space")
    takes_frame, takes_sparse = _of_model("takes_frame"), _of_model("takes_sparse")
    libraries, gpu_users = _of_inner_models("libraries"), _of_inner_models("gpu_users")
    is_iterative, reads_columns = _of_inner_models("is_iterative", any), _of_inner_models("reads_columns", any)
    inherited_reads, is_built_in = _of_inner_models("inherited_reads"), _of_inner_models("is_built_in", all)
    uses_original = _of_inner_models("uses_original", any)

    def __init__(self, model: ModelLike) -> None:
        self.model: Any = as_model(model)

    @property
    def options(self) -> dict[str, Any]:
        """Its own arguments, to show and log."""
        return {name: getattr(self, name) for name in list(inspect.signature(type(self)).parameters)[1:]}

    @property
    def layers(self) -> list[Any]:
        """Itself, the wrappers inside it, and last the learner."""
        return [self, *self.model.layers]

    @property
    def params(self) -> dict[str, Any]:  # type: ignore[override]
        """The model's parameters, and the wrapper's own under names such as "Seeds.n"."""
        return self.model.params | {f"{type(self).__name__}.{name}": value for name, value in self.options.items()}

    def with_learner(self, learner: Any) -> Self:
        """The same wrappers around another learner."""
        changed = copy(self)
        changed.model = self.model.with_learner(learner) if self.model.is_wrapper else learner
        return changed

    def with_params(self, **params: object) -> Self:
        """Copy the wrapper with other parameters for the learner inside it.

        Parameters
        ----------
        **params
            The learner's parameters to change.

        Returns
        -------
        model
            The copy. This model stays as it is.
        """
        return self.with_learner(self.layers[-1].with_params(**params))

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"{type(self).__name__}({self.model!r}{options})"

    def _data(self, context: Context) -> Any:
        if context.data is None:
            raise StackerError(f"{type(self).__name__} needs a competition's folds. Pass it to Competition.train.")
        return context.data

    def _count(self, name: str, value: Any) -> int:
        if not isinstance(value, Integral) or int(value) < 1:
            raise StackerError(f"{type(self).__name__}'s {name} must be a whole number of 1 or more, not {value!r}.")
        return int(value)

    def _positive(self, name: str, value: Any, limit: float = 1e9) -> float:
        if not isinstance(value, Real) or not 0 < float(value) <= limit:
            raise StackerError(f"{type(self).__name__}'s {name} must be above 0 and at most {limit:g}, not {value!r}.")
        return float(value)


def fit_model(
    model: Any,
    folds: Sequence[FoldData],
    context: Context,
    change: Callable[[int, FoldData], FoldData] = lambda _, fold: fold,
) -> FitResult:
    """Fit a wrapper or a learner on folds whose steps are still to be fitted, each after `change(index, fold)`."""
    changed = LazyFolds(len(folds), lambda index: change(index, folds[index]))
    return model.fit(changed, context) if model.is_wrapper else Prepared(model, changed, context).fit


def mean_details(details: Sequence[dict[str, float]]) -> dict[str, float]:
    """Each figure's mean over the fits that report it."""
    names = dict.fromkeys(name for some in details for name in some)
    return {name: fmean(some[name] for some in details if name in some) for name in names}


def together(fits: Sequence[FitResult], combine: Callable[[list[Predictor]], Predictor]) -> FitResult:
    """Several fits of the same folds as one, with their mean number of rounds and the first one's curve."""
    predictors = [combine(list(each)) for each in zip(*(fit.predictors for fit in fits), strict=True)]
    rounds = fits[0].rounds and round(fmean(fit.rounds or 0 for fit in fits))
    details, cut_short = mean_details([fit.details for fit in fits]), any(fit.cut_short for fit in fits)
    return FitResult(predictors, rounds, fits[0].curve, cut_short, total_importance(fits), details)
