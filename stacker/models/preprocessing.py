"""Between a fold's rows and a learner: cleaning, the feature steps, and an origin for a target far from zero."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stacker.core import Context, FoldData, Predictor, StackerError, Table, Target, Transform
from stacker.core.protocols import LazyFolds
from stacker.features import fit_steps
from stacker.features.cleaning import RankFine, clipped, target_bounds, weighted_rows
from stacker.features.pipeline import Chain, any_learns
from stacker.models.learner import Learner
from stacker.models.wrappers.log_scale import rescaled

_MAX_KEPT_VALUES = 4_000_000


@dataclass(frozen=True)
class FoldModel:
    """One fold's feature steps and learner."""

    transform: Transform
    predictor: Predictor

    def predict(self, table: Table) -> np.ndarray:
        """Predict in blocks, since feature steps can make a table many times wider."""
        blocks = np.array_split(np.arange(len(table)), 1 + len(table) // 100_000)
        return np.vstack([self.predictor.predict(self.transform(table.take(rows))) for rows in blocks])


class Prepared:
    """A learner, fitted after each fold's steps. `fit.predictors` take rows as they were before those steps."""

    def __init__(self, learner: Learner, folds: Sequence[FoldData], context: Context) -> None:
        self._valid: dict[int, Table] = {}
        transforms: dict[int, Transform] = {}
        origins: dict[int, np.ndarray] = {}
        model = rescaled(learner, context)

        def build(index: int) -> FoldData:
            ready, transforms[index] = _after_steps(folds[index], context)
            if ready.train.sparse is not None and not learner.takes_sparse:
                raise StackerError(f"{learner.family} takes no sparse features. {learner.sparse_fix}")
            if learner.splits_float32 and (rank := RankFine.fit(ready.train)).levels:
                transforms[index] = Chain((transforms[index], rank))
                ready = ready.map(rank, lambda target: target).remembering(ready.memo.under("ranked"))
            if context.absolute and model.fits_means:
                # An extreme validation target would flatten the curve that the round is chosen on, so it is capped too.
                bounds = target_bounds(ready.train, ready.target)
                ready = ready.map(lambda table: table, partial(clipped, bounds=bounds))
            if ready.valid is not None and ready.valid.values.size < _MAX_KEPT_VALUES:
                self._valid[index] = ready.valid
            if model.needs_true_target or not (origin := _origin(ready.target)).any():
                return ready
            origins[index] = origin
            return ready.map(partial(_lowered, origin=origin), lambda y: replace(y, values=y.values - origin))

        fit = model.fit(LazyFolds(len(folds), build), replace(started(learner, context), data=None))
        self._fitted = [ShiftedPredictor(p, origins[i]) if i in origins else p for i, p in enumerate(fit.predictors)]
        self.fit = replace(fit, predictors=[FoldModel(transforms[i], p) for i, p in enumerate(self._fitted)])

    def predict_valid(self, index: int) -> np.ndarray | None:
        """A fold's validation predictions from the features made for fitting; `None` if those were not kept."""
        return self._fitted[index].predict(self._valid.pop(index)) if index in self._valid else None


def started(learner: Learner, context: Context) -> Context:
    """Start the learner up, and return the context with as much time left as before."""
    began = time.time()
    learner.start_up(context.device)
    return context if context.deadline is None else replace(context, deadline=context.deadline + time.time() - began)


def _after_steps(fold: FoldData, context: Context) -> tuple[FoldData, Transform]:
    """The fold after its feature steps, and the fitted steps. Candidates with equal rows, steps and seed share them."""
    memo = fold.memo.under(context.seed)
    rows, target = weighted_rows(fold.train, fold.target)

    def fit() -> tuple[Table, Table | None, Transform]:
        table, transform = fit_steps(fold.steps, rows, target, context.seed, context.absolute)
        return table, None if fold.valid is None else transform(fold.valid), transform

    def size(fitted: tuple[Table, Table | None, Transform]) -> int:
        """A fitted step holds up to about as much as it makes."""
        return 2 * sum(table.n_bytes for table in fitted[:2] if table is not None)

    table, valid, transform = memo.get("steps", fit, size) if any_learns(fold.steps) else fit()
    return FoldData(table, target, valid, fold.valid_target).remembering(memo), transform


def _origin(target: Target) -> np.ndarray:
    """What to subtract from the target: zero, unless float32 would blur it. Some losses need it to stay positive."""
    if not target.task.is_regression:
        return np.zeros(1)
    lowest, spread = target.values.min(axis=0), target.values.std(axis=0)
    return np.where((np.abs(target.mean) > 1e3 * spread) & (np.ptp(target.values, axis=0) > 0), lowest - spread, 0.0)


def _lowered(table: Table, origin: np.ndarray) -> Table:
    return table if table.margin is None else replace(table, margin=table.margin - origin)


@dataclass(frozen=True)
class ShiftedPredictor:
    """A predictor that was fitted to the target minus `origin`."""

    predictor: Predictor
    origin: np.ndarray

    def predict(self, table: Table) -> np.ndarray:
        return self.predictor.predict(_lowered(table, self.origin)) + self.origin
