"""Between a fold's rows and a learner: cleaning, the feature steps, and an origin for a target far from zero."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stacker.core import Context, Model, Part, Predictor, Table, Target, Transform
from stacker.core.protocols import Parts
from stacker.features import fit_steps
from stacker.features.cleaning import RankFine, clipped, target_bounds, weighted_rows
from stacker.features.columns import Stateless
from stacker.features.pipeline import Chain
from stacker.models.base import Learner
from stacker.models.estimator import Function
from stacker.models.relative import OnLogScale, for_metric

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

    def __init__(self, learner: Model, parts: Sequence[Part], context: Context) -> None:
        self._held: dict[int, Table] = {}
        transforms: dict[int, Transform] = {}
        origins: dict[int, np.ndarray] = {}
        model = learner if context.setting is None else for_metric(learner, context.setting.metric)

        def build(index: int) -> Part:
            ready, transforms[index] = _after_steps(parts[index], context)
            if getattr(learner, "splits_float32", False) and (rank := RankFine.fit(ready.table)).levels:
                transforms[index] = Chain((transforms[index], rank))
                ready = _ranked(ready, rank)
            if context.absolute and getattr(model, "fits_means", False):
                ready = _without_wild_targets(ready)
            if ready.held is not None and ready.held.values.size < _KEPT:
                self._held[index] = ready.held
            # A user's function may predict without looking at the target, so it gets the target as it is.
            if isinstance(model, Function | OnLogScale) or not (origin := _origin(ready.target)).any():
                return ready
            origins[index] = origin
            return _measured_from(origin, ready)

        fit = model.fit(Parts(len(parts), build), replace(started(learner, context), setting=None))
        self._fitted = [_Shifted(p, origins[i]) if i in origins else p for i, p in enumerate(fit.predictors)]
        self.fit = replace(fit, predictors=[FoldModel(transforms[i], p) for i, p in enumerate(self._fitted)])

    def predict_held(self, index: int) -> np.ndarray | None:
        """Once for each part, from the features that were made for fitting, if they were small enough to keep."""
        return self._fitted[index].predict(self._held.pop(index)) if index in self._held else None


def started(learner: Model, context: Context) -> Context:
    """The context once the learner has started up, with as much time left as before."""
    began = time.time()
    if isinstance(learner, Learner):
        learner.start_up(context.device)
    return context if context.deadline is None else replace(context, deadline=context.deadline + time.time() - began)


def _after_steps(part: Part, context: Context) -> tuple[Part, Transform]:
    """Fitted once for all candidates with the same rows, steps and seed. Rows of weight zero are left out first."""
    memo = part.memo.under(context.seed)
    rows, target = weighted_rows(part.table, part.target)

    def fit() -> tuple[Table, Table | None, Transform]:
        table, transform = fit_steps(part.steps, rows, target, context.seed, context.absolute)
        return table, None if part.held is None else transform(part.held), transform

    def size(fitted: tuple[Table, Table | None, Transform]) -> int:
        """A fitted step holds up to about as much as it makes."""
        return 2 * sum(table.n_bytes for table in fitted[:2] if table is not None)

    learns = not all(isinstance(step, Stateless) for step in part.steps)
    table, held, transform = memo.get("steps", fit, size) if learns else fit()
    return Part(table, target, held, part.held_target).remembering(memo), transform


def _ranked(part: Part, rank: RankFine) -> Part:
    ranked = replace(part, table=rank(part.table), held=None if part.held is None else rank(part.held))
    return ranked.remembering(part.memo.under("ranked"))


def _without_wild_targets(part: Part) -> Part:
    """The held rows' are capped too, or one of them would flatten the curve that the round is chosen on."""
    bounds = target_bounds(part.table, part.target)
    held_target = None if part.held_target is None else clipped(part.held_target, bounds)
    return replace(part, target=clipped(part.target, bounds), held_target=held_target)


def _origin(target: Target) -> np.ndarray:
    """Zero, unless float32 would blur a column; then just below its values, since some losses need them positive."""
    if not target.task.is_regression:
        return np.zeros(1)
    least, spread = target.values.min(axis=0), target.values.std(axis=0)
    return np.where((np.abs(target.mean) > 1e3 * spread) & (np.ptp(target.values, axis=0) > 0), least - spread, 0.0)


def _lowered(table: Table, origin: np.ndarray) -> Table:
    return table if table.margin is None else replace(table, margin=table.margin - origin)


def _measured_from(origin: np.ndarray, part: Part) -> Part:
    def side(table: Table, target: Target) -> tuple[Table, Target]:
        return _lowered(table, origin), replace(target, values=target.values - origin)

    if part.held is None or part.held_target is None:
        return Part(*side(part.table, part.target))
    return Part(*side(part.table, part.target), *side(part.held, part.held_target))


@dataclass(frozen=True)
class _Shifted:
    predictor: Predictor
    origin: np.ndarray

    def predict(self, table: Table) -> np.ndarray:
        return self.predictor.predict(_lowered(table, self.origin)) + self.origin
