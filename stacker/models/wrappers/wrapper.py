"""What the wrappers share. A wrapper changes a fold's rows, and the learner inside it fits the feature steps."""

from collections.abc import Callable, Sequence
from copy import copy
from numbers import Integral, Real
from statistics import fmean
from typing import Any, Self

from stacker.core import CompetitionView, Context, FitResult, FoldData, Model, Predictor, StackerError
from stacker.core.protocols import LazyFolds
from stacker.models.estimator import as_model
from stacker.models.learner import total_importance
from stacker.models.preprocessing import Prepared


class Wrapper:
    """A technique around a model. Its family and parameters are the model's, so it is tuned like the model."""

    def __init__(self, model: Any) -> None:
        self.model: Any = as_model(model)

    @property
    def options(self) -> dict[str, Any]:
        """Its own arguments, to show and log."""
        raise NotImplementedError

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        raise NotImplementedError

    @property
    def layers(self) -> list[Any]:
        """Itself, the wrappers inside it, and last the learner."""
        return [self, *(self.model.layers if isinstance(self.model, Wrapper) else [self.model])]

    @property
    def reads_columns(self) -> bool:
        """Whether it looks at columns that the feature steps may leave out."""
        return isinstance(self.model, Wrapper) and self.model.reads_columns

    @property
    def family(self) -> str:
        return self.model.family

    @property
    def params(self) -> dict[str, Any]:
        return self.model.params | {f"{type(self).__name__}.{name}": value for name, value in self.options.items()}

    @property
    def given(self) -> dict[str, Any]:
        return getattr(self.model, "given", {})

    @property
    def is_iterative(self) -> bool:
        return self.model.is_iterative

    def with_learner(self, learner: Any) -> Self:
        changed = copy(self)
        changed.model = self.model.with_learner(learner) if isinstance(self.model, Wrapper) else learner
        return changed

    def with_params(self, **params: Any) -> Self:
        return self.with_learner(self.layers[-1].with_params(**params))

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"{type(self).__name__}({self.model!r}{options})"

    def _setting(self, context: Context) -> CompetitionView:
        if context.data is None:
            raise StackerError(f"{type(self).__name__} needs a competition's folds. Pass it to Competition.train.")
        return context.data

    def _count(self, name: str, value: Any) -> int:
        if not isinstance(value, Integral) or int(value) < 1:
            raise StackerError(f"{type(self).__name__}'s {name} must be a whole number of 1 or more, not {value!r}.")
        return int(value)

    def _positive(self, name: str, value: Any, most: float = 1e9) -> float:
        if not isinstance(value, Real) or not 0 < float(value) <= most:
            raise StackerError(f"{type(self).__name__}'s {name} must be above 0 and at most {most:g}, not {value!r}.")
        return float(value)


def fit_model(
    model: Model,
    parts: Sequence[FoldData],
    context: Context,
    change: Callable[[int, FoldData], FoldData] = lambda _, part: part,
) -> FitResult:
    """Fit a wrapper or a learner on parts whose steps are still to be fitted, each after `change(index, part)`."""
    changed = LazyFolds(len(parts), lambda index: change(index, parts[index]))
    return model.fit(changed, context) if isinstance(model, Wrapper) else Prepared(model, changed, context).fit


def mean_details(details: Sequence[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for some in details for name in some)
    return {name: fmean(some[name] for some in details if name in some) for name in names}


def together(fits: Sequence[FitResult], combine: Callable[[list[Predictor]], Predictor]) -> FitResult:
    """Several fits of the same parts as one, with their mean number of rounds and the first one's curve."""
    predictors = [combine(list(each)) for each in zip(*(fit.predictors for fit in fits), strict=True)]
    rounds = fits[0].rounds and round(fmean(fit.rounds or 0 for fit in fits))
    details, cut_short = mean_details([fit.details for fit in fits]), any(fit.cut_short for fit in fits)
    return FitResult(predictors, rounds, fits[0].curve, cut_short, total_importance(fits), details)
