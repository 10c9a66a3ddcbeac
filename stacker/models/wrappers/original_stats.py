"""What the original data says about a row, as further columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stacker.core import Context, FeatureStep, FitResult, FoldData, Predictor, Table, Target, Task, Transform
from stacker.core.user_types import ModelLike
from stacker.features import Codes, TargetEncode, fit_steps
from stacker.features.importance import probe
from stacker.folds.splitting import inner_pairs
from stacker.models.lightgbm import LightGBM
from stacker.models.wrappers.extra_rows import original_rows, would_reveal
from stacker.models.wrappers.wrapper import Wrapper, fit_model

# Fewer rows than this give no statistics.
_MIN_ROWS = 10
_MAX_BOOSTED_ROWS = 50_000


class OriginalStats(Wrapper):
    """Give a model what the competition's original data says about each row, as further columns.

    They are the original's mean target and count for the row's value in each column, and the prediction of a small
    booster that was fitted on the original alone. They follow the columns of the feature steps.

    Parameters
    ----------
    model : model or estimator
        The model to fit.
    most : int, default 12
        The most columns to take means of, from the most important ones.
    smoothing : float, default 3.0
        Shrinks each mean as if it had this many more rows at the overall mean.
    """

    reads_columns = uses_original = True

    def __init__(self, model: ModelLike, most: int = 12, smoothing: float = 3.0) -> None:
        super().__init__(model)
        self.most, self.smoothing = self._count("most", most), self._positive("smoothing", smoothing)

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        data = self._data(context)
        original, values = original_rows(data, "OriginalStats")
        learn = partial(self._learn, context=Context(context.seed, context.threads, absolute=context.absolute))
        # Folds share their statistics, unless groups or times give them different rows.
        learnt: dict[bytes, _LearntStats] = {}

        def add(index: int, fold: FoldData) -> FoldData:
            allowed = ~would_reveal(original, fold, data)
            if allowed.sum() < _MIN_ROWS:
                return fold
            if (key := allowed.tobytes()) not in learnt:
                rows = np.flatnonzero(allowed)
                table, target = _picked(original.take(rows), fold.steps), Target(fold.target.task, values[rows])
                learnt[key] = learn(table, target, self._strongest(table, target, data.train, context.seed))
            return replace(fold, steps=(_AddStats(fold.steps, learnt[key], learn),))

        return fit_model(self.model, folds, context, add)

    def _strongest(self, original: Table, target: Target, train: Table, seed: int) -> list[str]:
        """The most important of the columns in which many of train's values occur in the original."""
        sample = train.values[:: 1 + len(train) // 5000]
        shares = [
            np.isin(sample[:, train.position(name)], original.values[:, i]).mean()
            for i, name in enumerate(original.names)
        ]
        shared = [i for i, share in enumerate(shares) if share > 0.3 and len(np.unique(original.values[:, i])) > 2]
        shared = probe(original, target, seed).strongest(shared, self.most) if len(shared) > self.most else shared
        return [original.names[i] for i in shared]

    def _learn(self, table: Table, target: Target, encoded: list[str], context: Context) -> "_LearntStats":
        means = TargetEncode(encoded, smoothing=self.smoothing, counts=True).fit_step(table, target, context.seed)[1]
        leaf = int(np.clip(len(table) // 100, 3, 20))
        booster = LightGBM(n_estimators=60, learning_rate=0.15, num_leaves=16, min_child_samples=leaf)
        fold = FoldData(table, target, steps=(Codes(30),)).take(
            np.arange(0, len(table), 1 + len(table) // _MAX_BOOSTED_ROWS)
        )
        return _LearntStats(table.names, encoded, means, fit_model(booster, [fold], context).predictors[0], target.task)


def _picked(table: Table, steps: Sequence[FeatureStep]) -> Table:
    """The table after those of the first steps that only pick columns, so that a dropped column stays unseen."""
    for step in steps:
        if not getattr(step, "picks_columns", False):
            break
        table = step(table)  # type: ignore[operator]
    return table


@dataclass(frozen=True)
class _LearntStats:
    """The means of the columns `encoded`, and a booster on the columns `names`, fitted on rows of the original."""

    names: list[str]
    encoded: list[str]
    means: Transform
    booster: Predictor
    task: Task

    def __call__(self, table: Table) -> tuple[np.ndarray, list[str]]:
        """The new columns, and their names."""
        table, width = replace(table.select(self.names), margin=None), len(self.names)
        means, margins = self.means(table), self.task.link(self.booster.predict(table).astype(np.float64))
        names = [*means.names[width:], *(f"prediction{k or ''}" for k in range(margins.shape[1]))]
        return np.hstack([means.values[:, width:], margins]), [f"original {name}" for name in names]


@dataclass(frozen=True)
class _AddStats:
    """Feature steps, and then the statistics of the rows as they were before those steps."""

    steps: tuple[FeatureStep, ...]
    stats: _LearntStats
    learn: Callable[[Table, Target, list[str]], _LearntStats]

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        values, names = self.stats(table)
        if table.is_original is not None and len(own := np.flatnonzero(table.is_original)) >= _MIN_ROWS:
            # The original's own rows are cross-fitted, or their statistics would hold their targets.
            rows = replace(table.take(own).select(self.stats.names), margin=None, times=None)
            for others, held in inner_pairs(rows, 5, seed):
                stats = self.learn(rows.take(others), target.take(own[others]), self.stats.encoded)
                values[own[held]] = stats(rows.take(held))[0]
        table, transform = fit_steps(self.steps, table, target, seed)
        return table.append(values, names), _AddedStats(transform, self.stats)


@dataclass(frozen=True)
class _AddedStats:
    """A fitted `_AddStats`."""

    transform: Transform
    stats: _LearntStats

    def __call__(self, table: Table) -> Table:
        return self.transform(table).append(*self.stats(table))
