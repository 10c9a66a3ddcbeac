"""The mean of several fits of one model: with other seeds, or on bootstrap samples."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stacker.core import Context, FitResult, FoldData, Model, StackerError, Table, Target, Task, as_public
from stacker.core.user_types import ModelLike
from stacker.models.averaged import Bag, MeanPredictor, as_table
from stacker.models.preprocessing import started
from stacker.models.wrappers.wrapper import Wrapper, fit_model, mean_details, together


class _Averaged(Wrapper):
    """The mean of `n` fits of one model."""

    def __init__(self, model: ModelLike, n: int) -> None:
        super().__init__(model)
        self.n = self._count("n", n)

    def _member(self, number: int) -> Model:
        """The model of one fit. A seed among its own parameters would override the fit's, so it moves on too."""
        return self.with_learner(self.layers[-1].with_shifted_seeds(number)).model if number else self.model

    def _average(
        self, folds: Sequence[FoldData], context: Context, change: Callable[[int, int, FoldData], FoldData]
    ) -> FitResult:
        """Fit and average the members. If the clock leaves no room for another fit, the mean is of those done."""
        fits: list[FitResult] = []
        context, began = started(self.layers[-1], context), time.time()
        while len(fits) < self.n and (not fits or context.seconds_left > 1.5 * (time.time() - began) / len(fits)):
            number = len(fits)
            granted = replace(context, seed=context.seed + number, n_predicted=context.n_predicted * (number + 1))
            if self.seed_models and context.rounds and number < len(context.seed_rounds):
                granted = replace(granted, rounds=context.seed_rounds[number], seed_rounds=())
            fits.append(fit_model(self._member(number), folds, granted, partial(change, number)))
        fit = together(fits, MeanPredictor)
        # Each seed is refitted for its own rounds, as it is when trained alone.
        seed_rounds = tuple(each.rounds for each in fits if each.rounds) if self.seed_models else ()
        return replace(fit, cut_short=fit.cut_short or len(fits) < self.n, seed_rounds=seed_rounds)


class Seeds(_Averaged):
    """Average a model over `n` seeds, counted up from the competition's.

    As the outermost wrapper its seeds are trained side by side and stored one by one, so a larger `n` trains only
    the new ones.

    Parameters
    ----------
    model : model or estimator
        The model to fit.
    n : int
        The number of seeds.

    Examples
    --------
    >>> comp.train(models.Seeds(models.ExtraTrees(n_estimators=5), 2)).record.params["Seeds.n"]
    2
    """

    @property
    def seed_models(self) -> list[Model]:  # type: ignore[override]
        """The model of each seed."""
        return list(map(self._member, range(self.n)))

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        return self._average(folds, context, lambda number, index, fold: fold)


class Bagged(_Averaged):
    """Average a model over bootstrap samples. Rows that have groups are drawn a whole group at a time.

    Parameters
    ----------
    model : model or estimator
        The model to fit.
    n : int, default 10
        The number of samples.
    size : int or float, default 1.0
        The rows in a sample, as a count or as a share of the training rows.

    Examples
    --------
    >>> comp.train(models.Bagged(models.KNN(), 3)).record.params["out_of_bag_score"] > 0.9
    True
    """

    def __init__(self, model: ModelLike, n: int = 10, size: float = 1.0) -> None:
        super().__init__(model, n)
        self.size = self._count("size", size) if isinstance(size, Integral) else self._positive("size", size)

    def _counts(self, table: Table, seed: int, number: int) -> np.ndarray:
        """How often each row is in one sample."""
        units = np.arange(len(table)) if table.groups is None else np.unique(table.groups, return_inverse=True)[1]
        share, n_units = self.size / len(table) if isinstance(self.size, int) else self.size, units.max() + 1
        drawn = np.random.default_rng([seed, number]).integers(n_units, size=max(1, round(share * n_units)))
        return np.bincount(drawn, minlength=n_units)[units]

    def _fit_samples(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        def sample(number: int, index: int, fold: FoldData) -> FoldData:
            rows = np.repeat(np.arange(len(fold.train)), self._counts(fold.train, context.seed, number))
            # A row's copies form a group, so that no inner split has one on each side.
            if fold.train.groups is None and fold.train.times is None:
                fold = replace(fold, train=replace(fold.train, groups=np.arange(len(fold.train))))
            return fold.take(rows)

        return self._average(folds, context, sample)

    def _out_of_bag(self, average: Any, fold: FoldData, seed: int) -> np.ndarray:
        total, times = np.zeros((len(fold.train), fold.target.task.n_outputs)), np.zeros((len(fold.train), 1))
        for number, predictor in enumerate(average.predictors):
            if len(rows := np.flatnonzero(self._counts(fold.train, seed, number) == 0)):
                total[rows] += predictor.predict(fold.train.take(rows))
                times[rows] += 1
        return total / np.where(times > 0, times, np.nan)

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        fit, data, scores = self._fit_samples(folds, context), context.data, []
        # With time folds, an out-of-bag score would look ahead.
        if data is None or data.train.times is not None or fit.cut_short:
            return fit
        for average, fold in zip(fit.predictors, folds, strict=True):
            scores.append(_score(data.metric, fold.target, self._out_of_bag(average, fold, context.seed)))
        return replace(fit, details=fit.details | mean_details(scores))

    def fit_arrays(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, seed: int = 0) -> Bag:
        """Fit on arrays, outside a competition.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns)
            The features.
        y : array of shape (n_rows,)
            The target. A scikit-learn estimator's type gives the task; otherwise floats mean regression.
        sample_weight : array of shape (n_rows,), optional
            The rows' weights.
        seed : int, default 0
            Seeds the samples and the model.

        Returns
        -------
        Bag
            It has `predict(X)`, `predict_each(X)`, `out_of_bag` and `counts`.
        """
        table, y = as_table(X), np.asarray(y)
        weight = None if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        if y.shape != (len(table),) or (weight is not None and weight.shape != y.shape):
            raise StackerError(f"X has {len(table)} rows. Give one y, and one weight if any, for each.")
        if _is_regression(self.layers[-1], y):
            target = Target(Task("regression"), y[:, None].astype(np.float64), weight)
        else:
            classes, codes = np.unique(y, return_inverse=True)
            task = Task("binary" if len(classes) == 2 else "multiclass", tuple(classes.tolist()))
            target = Target(task, codes[:, None].astype(np.float64), weight)
        fold = FoldData(table, target)
        average: Any = self._fit_samples([fold], Context(seed)).predictors[0]
        counts = np.array([self._counts(table, seed, number) for number in range(self.n)])
        return Bag(average, target.task.classes, counts, as_public(self._out_of_bag(average, fold, seed)))


def _score(metric: Any, target: Target, predictions: np.ndarray) -> dict[str, float]:
    """The out-of-bag score, from values in the metric's space. There is none where the metric is undefined."""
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
