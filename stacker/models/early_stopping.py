"""Early stopping: training all folds together, to the best round of their mean validation curve."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Protocol

import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, StackerError, Table
from stacker.folds import inner_pairs
from stacker.models.boosting.parameters import BoosterParams
from stacker.models.learner import Learner, PerTargetPredictor, columns_of, total_importance

MAX_ROUNDS = 20_000
_LARGE = 20_000_000


class FoldTrainer(Protocol):
    """One fold's learner, partway through training."""

    def advance(self, rounds: int) -> None: ...

    def loss(self) -> float:
        """The present validation loss; lower is better. NaN if it is undefined there."""

    def predictor(self, rounds: int) -> Predictor:
        """The learner as it was after this many rounds. Later rounds do not change one that is not additive."""


class IterativeModel(Learner):
    """A learner with a stopping round."""

    is_iterative = predicts_in_parallel = True

    def fixed_rounds(self) -> int | None:
        """The rounds, if the parameters leave nothing to choose."""
        raise NotImplementedError

    def fit_rounds(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        """Train `context.rounds` rounds, or if that is `None`, choose them on the folds' validation rows.

        Parameters
        ----------
        folds : sequence of FoldData
            Each fold's training and validation rows.
        context : Context
            The seed, threads, device and deadline.

        Returns
        -------
        FitResult
        """
        raise NotImplementedError

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        rounds = self.fixed_rounds() or context.rounds
        if rounds is None and len(folds) == 1:
            folds = [only := folds[0]]
            if only.valid is None:
                rounds = self._rounds_on_inner_folds(only, context)
        return self.fit_rounds(folds, replace(context, rounds=rounds))

    def _rounds_on_inner_folds(self, fold: FoldData, context: Context) -> int:
        table, target = fold.train, fold.target
        pairs = inner_pairs(table, 4, context.seed) or [(np.arange(len(table)),) * 2]
        # On many rows, one fold's curve is smooth enough.
        pairs = pairs[-1:] if len(table) > 50_000 else pairs
        inner = [FoldData(table.take(a), target.take(a), table.take(b), target.take(b)) for a, b in pairs]
        return self.rounds_for_more_rows(self.fit_rounds(inner, context).rounds or 1, 4 / 3)


class Booster(BoosterParams, IterativeModel):
    """A gradient-boosting library. `n_estimators` fixes the rounds; with `early_stopping_rounds` it caps them."""

    def start(self, fold: FoldData, context: Context) -> FoldTrainer:
        """Set up one fold's booster, before its first round.

        Parameters
        ----------
        fold : FoldData
            The fold's rows, with one target column.
        context : Context
            The seed, threads, device and deadline.

        Returns
        -------
        FoldTrainer
        """
        raise NotImplementedError

    @property
    def is_additive(self) -> bool:
        """Whether a round leaves earlier rounds as they are, so that a model can be cut back."""
        return True

    def fixed_rounds(self) -> int | None:
        return None if self.given_patience else self.max_rounds

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        # One that an earlier release stored may hold parameters under other names.
        booster = self.with_params()
        booster.check()
        return IterativeModel.fit(booster, folds, booster.granted(context))

    def rounds_for_more_rows(self, rounds: int, ratio: float) -> int:
        return round(rounds * ratio**0.7)

    def fit_rounds(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        n_workers = min(context.threads, len(folds))
        each = replace(context, threads=context.threads // n_workers)
        samples: list[Table] = []

        def start(index: int) -> tuple[list[FoldTrainer], float, int]:
            columns = columns_of(fold := folds[index])
            if index == 0:
                samples.append(columns[0].train.take(np.arange(min(len(fold.train), 500))))
            return [self.start(column, each) for column in columns], valid_weight(fold), fold.train.values.size

        with ThreadPoolExecutor(n_workers) as pool:
            # Large tables are built one at a time, to save memory.
            first = start(0)
            others = (map if first[2] > _LARGE else pool.map)(start, range(1, len(folds)))
            by_fold, fold_weights, _ = zip(first, *others, strict=True)
            runs, width = [run for own in by_fold for run in own], len(by_fold[0])
            fit = self._advance(pool, runs, np.repeat(fold_weights, width), context, samples[0])
        finished = [fit.predictors[i : i + width] for i in range(0, len(runs), width)]
        predictors = [own[0] if width == 1 else PerTargetPredictor(own) for own in finished]
        return replace(fit, predictors=predictors, importance=total_importance(predictors))

    def _advance(
        self, pool: ThreadPoolExecutor, runs: list[FoldTrainer], weights: np.ndarray, context: Context, sample: Table
    ) -> FitResult:
        """Train until the mean curve stalls. The fit has a predictor for each run."""
        max_rounds, began = context.rounds or self.max_rounds or MAX_ROUNDS, time.time()
        n_workers = min(context.threads, len(runs))
        # A loss may carry a constant that dwarfs its changes, such as an extreme target's absolute error.
        has_offset = context.absolute or bool(self.given.keys() & {"objective", "metric", "eval_metric"})
        curve = ValidationCurve(self.params.get("early_stopping_min_delta", 0.0), has_offset)
        kept: list[Predictor] = []
        done, timed, row_seconds, cut_short = 0, 8, 0.0, False
        while done < max_rounds and not cut_short:
            # Workers wait for each other after each stride, so with nothing to decide the strides are long.
            is_settled = context.rounds and not context.deadline
            longest = max_rounds // 10 if is_settled else min(done // 8, self.patience // 3)
            stride = min(max_rounds - done, max(1, longest))
            _take_turns(pool, n_workers, runs, stride)
            done += stride
            losses = pool.map(lambda run, weight: run.loss() if weight else np.nan, runs, weights)
            curve.add(done, _mean_loss(np.array(list(losses)), weights))
            if not context.rounds:
                if not curve.points:
                    raise StackerError(
                        f"{self.family}'s stopping metric is undefined in every fold. Choose another, or fix the "
                        "rounds with n_estimators alone."
                    )
                if curve.best_round == done and not self.is_additive:
                    kept = [run.predictor(done) for run in runs]
                if done - curve.gained_at >= self.patience:
                    break
            if context.deadline and done < max_rounds:
                if done > 1.5 * timed:
                    # Each round is one more tree to predict with, so time for that is measured and set aside.
                    row_seconds, timed = _seconds(runs[0].predictor(done), sample) / len(sample), done
                reserve = 1.15 * row_seconds * done / timed * context.n_predicted * len(runs) / n_workers
                cut_short = context.seconds_left < reserve + (time.time() - began) * stride / done
        rounds = done if context.rounds else curve.best_round
        return FitResult(kept or [run.predictor(rounds) for run in runs], rounds, curve.points, cut_short)


class ValidationCurve:
    """The folds' mean validation loss, its best round, and the last round whose gain was worth training on for."""

    def __init__(self, min_delta: float, has_offset: bool) -> None:
        self.min_delta, self.has_offset = min_delta, has_offset
        self.points: list[tuple[int, float]] = []
        self.best_round = self.gained_at = 0
        self._best = self._to_beat = np.inf

    def add(self, rounds: int, loss: float) -> None:
        if not np.isfinite(loss):
            return
        self.points.append((rounds, loss))
        if loss < self._best - self.min_delta:
            self.best_round, self._best = rounds, loss
        if loss < self._to_beat:
            size = min(abs(loss), self.points[0][1] - loss) if self.has_offset else abs(loss)
            self.gained_at, self._to_beat = rounds, loss - max(1e-4 * size, self.min_delta)


def valid_weight(fold: FoldData) -> float:
    """The fold's share in the mean curve."""
    if fold.valid_target is None:
        return 0.0
    return float(len(fold.valid_target) if fold.valid_target.weight is None else fold.valid_target.weight.sum())


def _mean_loss(losses: np.ndarray, weights: np.ndarray) -> float:
    """The mean over the folds where it is defined: AUC is not, on one class."""
    defined = ~np.isnan(losses)
    return float(np.average(losses[defined], weights=weights[defined])) if defined.any() else np.nan


def _seconds(predictor: Predictor, table: Table) -> float:
    began = time.time()
    predictor.predict(table)
    return time.time() - began


def _take_turns(pool: ThreadPoolExecutor, n_workers: int, runs: list[FoldTrainer], rounds: int) -> None:
    """Advance every run. Runs go back in the queue after a share of their rounds, so five keep two workers busy."""
    share, queue = -(-rounds // n_workers), deque((run, rounds) for run in runs)

    def work(worker: int) -> None:
        while True:
            try:
                run, left = queue.popleft()
            except IndexError:
                return
            run.advance(min(share, left))
            if left > share:
                queue.append((run, left - share))

    list(pool.map(work, range(n_workers)))
