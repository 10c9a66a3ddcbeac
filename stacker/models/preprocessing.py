"""Between a fold's rows and a learner: cleaning, the feature steps, and an origin for a target far from zero."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stacker.core import Context, FoldData, Model, Predictor, Table, Target, Transform
from stacker.core.protocols import LazyFolds
from stacker.features import fit_steps
from stacker.features.cleaning import RankFine, clipped, target_bounds, weighted_rows
from stacker.features.pipeline import Chain
from stacker.features.selecting import Stateless
from stacker.models.estimator import Function
from stacker.models.learner import Learner
from stacker.models.wrappers.log_scale import OnLogScale, for_metric

_KEPT = 4_000_000


@dataclass(frozen=True)
class FoldModel:
    """One fold's feature steps and learner."""

    transform: Transform
    predictor: Predictor

    def predict(self, table: Table) -> np.ndarray:
        """In blocks, since feature steps can make a table many times wider."""
        blocks = np.array_split(np.arange(len(table)), 1 + len(table) // 100_000)
        return np.vstack([self.predictor.predict(self.transform(table.take(rows))) for rows in blocks])


class Prepared:
    """A learner, fitted after each part's steps. `fit.predictors` take rows as they were before those steps."""

    def __init__(self, learner: Model, parts: Sequence[FoldData], context: Context) -> None:
        self._valid: dict[int, Table] = {}
        transforms: dict[int, Transform] = {}
        origins: dict[int, np.ndarray] = {}
        model = learner if context.data is None else for_metric(learner, context.data.metric)

        def build(index: int) -> FoldData:
            ready, transforms[index] = _after_steps(parts[index], context)
            if getattr(learner, "splits_float32", False) and (rank := RankFine.fit(ready.table)).levels:
                transforms[index] = Chain((transforms[index], rank))
                ready = _ranked(ready, rank)
            if context.absolute and getattr(model, "fits_means", False):
                ready = _without_wild_targets(ready)
            if ready.valid is not None and ready.valid.values.size < _KEPT:
                self._valid[index] = ready.valid
            # A user's function may predict without looking at the target, so it gets the target as it is.
            if isinstance(model, Function | OnLogScale) or not (origin := _origin(ready.target)).any():
                return ready
            origins[index] = origin
            return _measured_from(origin, ready)

        fit = model.fit(LazyFolds(len(parts), build), replace(started(learner, context), data=None))
        self._fitted = [ShiftedPredictor(p, origins[i]) if i in origins else p for i, p in enumerate(fit.predictors)]
        self.fit = replace(fit, predictors=[FoldModel(transforms[i], p) for i, p in enumerate(self._fitted)])

    def predict_valid(self, index: int) -> np.ndarray | None:
        """Once for each part, from the features that were made for fitting, if they were small enough to keep."""
        return self._fitted[index].predict(self._valid.pop(index)) if index in self._valid else None


def started(learner: Model, context: Context) -> Context:
    """The context once the learner has started up, with as much time left as before."""
    began = time.time()
    if isinstance(learner, Learner):
        learner.start_up(context.device)
    return context if context.deadline is None else replace(context, deadline=context.deadline + time.time() - began)


def _after_steps(part: FoldData, context: Context) -> tuple[FoldData, Transform]:
    """Fitted once for all candidates with the same rows, steps and seed. Rows of weight zero are left out first."""
    memo = part.memo.under(context.seed)
    rows, target = weighted_rows(part.table, part.target)

    def fit() -> tuple[Table, Table | None, Transform]:
        table, transform = fit_steps(part.steps, rows, target, context.seed, context.absolute)
        return table, None if part.valid is None else transform(part.valid), transform

    def size(fitted: tuple[Table, Table | None, Transform]) -> int:
        """A fitted step holds up to about as much as it makes."""
        return 2 * sum(table.n_bytes for table in fitted[:2] if table is not None)

    learns = not all(isinstance(step, Stateless) for step in part.steps)
    table, valid, transform = memo.get("steps", fit, size) if learns else fit()
    return FoldData(table, target, valid, part.valid_target).remembering(memo), transform


def _ranked(part: FoldData, rank: RankFine) -> FoldData:
    ranked = replace(part, table=rank(part.table), valid=None if part.valid is None else rank(part.valid))
    return ranked.remembering(part.memo.under("ranked"))


def _without_wild_targets(part: FoldData) -> FoldData:
    """The held rows' are capped too, or one of them would flatten the curve that the round is chosen on."""
    bounds = target_bounds(part.table, part.target)
    valid_target = None if part.valid_target is None else clipped(part.valid_target, bounds)
    return replace(part, target=clipped(part.target, bounds), valid_target=valid_target)


def _origin(target: Target) -> np.ndarray:
    """Zero, unless float32 would blur a column; then just below its values, since some losses need them positive."""
    if not target.task.is_regression:
        return np.zeros(1)
    least, spread = target.values.min(axis=0), target.values.std(axis=0)
    return np.where((np.abs(target.mean) > 1e3 * spread) & (np.ptp(target.values, axis=0) > 0), least - spread, 0.0)


def _lowered(table: Table, origin: np.ndarray) -> Table:
    return table if table.margin is None else replace(table, margin=table.margin - origin)


def _measured_from(origin: np.ndarray, part: FoldData) -> FoldData:
    def side(table: Table, target: Target) -> tuple[Table, Target]:
        return _lowered(table, origin), replace(target, values=target.values - origin)

    if part.valid is None or part.valid_target is None:
        return FoldData(*side(part.table, part.target))
    return FoldData(*side(part.table, part.target), *side(part.valid, part.valid_target))


@dataclass(frozen=True)
class ShiftedPredictor:
    predictor: Predictor
    origin: np.ndarray

    def predict(self, table: Table) -> np.ndarray:
        return self.predictor.predict(_lowered(table, self.origin)) + self.origin
