"""The mean of several fits of one model: with other seeds, or on bootstrap samples."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from stacker.core import Context, FitResult, FoldData, Model, StackerError, Table, Target, Task, as_public
from stacker.features.cloning import is_seed, with_shifted_seeds
from stacker.models.averaged import Bag, MeanPredictor, as_matrix
from stacker.models.estimator import Estimator
from stacker.models.preprocessing import started
from stacker.models.wrappers.wrapper import Wrapper, fit_model, mean_details, together


class _Averaged(Wrapper):
    def __init__(self, model: Any, n: int) -> None:
        super().__init__(model)
        self.n = self._count("n", n)

    def member(self, number: int) -> Model:
        """The model of one fit. A seed among its own parameters would override the fit's, so it moves on too."""
        if isinstance(learner := self.layers[-1], Estimator) and number:
            return self.with_learner(Estimator(with_shifted_seeds(learner.estimator, number))).model
        seeds = {name: value + number for name, value in learner.params.items() if is_seed(name, value)}
        return self.model.with_params(**seeds) if seeds and number else self.model

    def _average(
        self, parts: Sequence[FoldData], context: Context, change: Callable[[int, int, FoldData], FoldData]
    ) -> FitResult:
        """If the clock leaves no room for another fit, the mean is of those done."""
        fits: list[FitResult] = []
        context, began = started(self.layers[-1], context), time.time()
        while len(fits) < self.n and (not fits or context.seconds_left > 1.5 * (time.time() - began) / len(fits)):
            number = len(fits)
            granted = replace(context, seed=context.seed + number, n_predicted=context.n_predicted * (number + 1))
            if isinstance(self, Seeds) and context.rounds and number < len(context.seed_rounds):
                granted = replace(granted, rounds=context.seed_rounds[number], seed_rounds=())
            fits.append(fit_model(self.member(number), parts, granted, partial(change, number)))
        fit = together(fits, MeanPredictor)
        # Each seed is refitted for its own rounds, as it is when trained alone.
        seed_rounds = tuple(each.rounds for each in fits if each.rounds and isinstance(self, Seeds))
        return replace(fit, cut_short=fit.cut_short or len(fits) < self.n, seed_rounds=seed_rounds)


class Seeds(_Averaged):
    """The mean over `n` seeds, counted up from the competition's.

    As the outermost wrapper its seeds are trained side by side and stored one by one, so a larger `n` trains only
    the new ones.
    """

    @property
    def options(self) -> dict[str, Any]:
        return {"n": self.n}

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        return self._average(parts, context, lambda number, index, part: part)


class Bagged(_Averaged):
    """The mean of `n` fits on bootstrap samples. Rows that have groups are drawn a whole group at a time.

    size : the rows in a sample, as a count or as a share of the rows
    """

    def __init__(self, model: Any, n: int = 10, size: float = 1.0) -> None:
        super().__init__(model, n)
        self.size = self._count("size", size) if isinstance(size, Integral) else self._positive("size", size)

    @property
    def options(self) -> dict[str, Any]:
        return {"n": self.n, "size": self.size}

    def counts(self, table: Table, seed: int, number: int) -> np.ndarray:
        """How often each row is in one sample."""
        units = np.arange(len(table)) if table.groups is None else np.unique(table.groups, return_inverse=True)[1]
        share, n_units = self.size / len(table) if isinstance(self.size, int) else self.size, units.max() + 1
        drawn = np.random.default_rng([seed, number]).integers(n_units, size=max(1, round(share * n_units)))
        return np.bincount(drawn, minlength=n_units)[units]

    def _fit_samples(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        def sample(number: int, index: int, part: FoldData) -> FoldData:
            rows = np.repeat(np.arange(len(part.table)), self.counts(part.table, context.seed, number))
            table = part.table.take(rows)
            # A row's copies form a group, so that no inner split has one on each side.
            table = replace(table, groups=rows) if table.groups is None and table.times is None else table
            return replace(part, table=table, target=part.target.take(rows))

        return self._average(parts, context, sample)

    def _out_of_bag(self, average: Any, part: FoldData, seed: int) -> np.ndarray:
        total, times = np.zeros((len(part.table), part.target.task.n_outputs)), np.zeros((len(part.table), 1))
        for number, predictor in enumerate(average.predictors):
            if len(rows := np.flatnonzero(self.counts(part.table, seed, number) == 0)):
                total[rows] += predictor.predict(part.table.take(rows))
                times[rows] += 1
        return total / np.where(times > 0, times, np.nan)

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        """In a competition, `details` hold the out-of-bag score; but not for time folds, where it would look ahead."""
        fit, setup, scores = self._fit_samples(parts, context), context.data, []
        if setup is None or setup.train.times is not None or fit.cut_short:
            return fit
        for average, part in zip(fit.predictors, parts, strict=True):
            scores.append(_score(setup.metric, part.target, self._out_of_bag(average, part, context.seed)))
        return replace(fit, details=fit.details | mean_details(scores))

    def fit_arrays(self, X: Any, y: Any, sample_weight: Any = None, seed: int = 0) -> "Bag":
        """Fit outside a competition. A scikit-learn estimator's type gives the task; else floats mean regression."""
        table, y = Table.of_numbers(as_matrix(X)), np.asarray(y)
        weight = None if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        if y.shape != (len(table),) or (weight is not None and weight.shape != y.shape):
            raise StackerError(f"X has {len(table)} rows. Give one y, and one weight if any, for each.")
        if _is_regression(self.layers[-1], y):
            target = Target(Task("regression"), y[:, None].astype(np.float64), weight)
        else:
            classes, codes = np.unique(y, return_inverse=True)
            task = Task("binary" if len(classes) == 2 else "multiclass", tuple(classes.tolist()))
            target = Target(task, codes[:, None].astype(np.float64), weight)
        part = FoldData(table, target)
        average: Any = self._fit_samples([part], Context(seed)).predictors[0]
        counts = np.array([self.counts(table, seed, number) for number in range(self.n)])
        return Bag(average, target.task.classes, counts, as_public(self._out_of_bag(average, part, seed)))


def _score(metric: Any, target: Target, predictions: np.ndarray) -> dict[str, float]:
    """Both are in the metric's space. There is no score where the metric is undefined, as on one class."""
    if not len(rows := np.flatnonzero(~np.isnan(predictions[:, 0]))):
        return {}
    target = replace(target.take(rows), values=metric.from_space(target.values[rows]))
    predictions = metric.from_space(predictions[rows])
    score = metric.score(target, predictions, metric.fit_decision(target, predictions))
    return {"out_of_bag_score": score} if np.isfinite(score) else {}


def _is_regression(learner: Any, y: np.ndarray) -> bool:
    from sklearn.base import is_classifier, is_regressor

    estimator = getattr(learner, "estimator", None)
    if hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator) != is_regressor(estimator):
        return is_regressor(estimator)
    return y.dtype.kind == "f"
