"""Training all folds in step, with one stopping round from the mean of their held-out curves."""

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
    """One fold's learner, part way through training."""

    def advance(self, rounds: int) -> None: ...

    def loss(self) -> float:
        """On the held-out rows, now; lower is better. NaN if it is undefined there."""

    def predictor(self, rounds: int) -> Predictor:
        """The learner as it was after this many rounds. Later rounds do not change one that is not additive."""


class IterativeModel(Learner):
    """A learner with a stopping round."""

    is_iterative = True

    def fixed_rounds(self) -> int | None:
        """The rounds, if the parameters leave nothing to choose."""
        raise NotImplementedError

    def fit_rounds(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        """Train `context.rounds` rounds, or if that is `None`, choose them on the parts' held rows."""
        raise NotImplementedError

    def rounds_for_more_rows(self, rounds: int, ratio: float) -> int:
        """The rounds for a refit on `ratio` times the rows."""
        return rounds

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        rounds = self.fixed_rounds() or context.rounds
        if rounds is None and len(parts) == 1:
            parts = [only := parts[0]]
            if only.valid is None:
                rounds = self._rounds_on_inner_folds(only, context)
        return self.fit_rounds(parts, replace(context, rounds=rounds))

    def _rounds_on_inner_folds(self, part: FoldData, context: Context) -> int:
        table, target = part.table, part.target
        pairs = inner_pairs(table, 4, context.seed) or [(np.arange(len(table)),) * 2]
        # On many rows, one fold's curve is smooth enough.
        pairs = pairs[-1:] if len(table) > 50_000 else pairs
        inner = [
            FoldData(table.take(fit), target.take(fit), table.take(valid), target.take(valid)) for fit, valid in pairs
        ]
        return self.rounds_for_more_rows(self.fit_rounds(inner, context).rounds or 1, 4 / 3)


class Booster(BoosterParams, IterativeModel):
    """Takes its library's parameters. `n_estimators` fixes the rounds; with `early_stopping_rounds` it caps them."""

    def start(self, part: FoldData, context: Context) -> FoldTrainer:
        raise NotImplementedError

    @property
    def is_additive(self) -> bool:
        """Whether a round leaves earlier rounds as they are, so that a model can be cut back."""
        return True

    def fixed_rounds(self) -> int | None:
        return None if self.given_patience else self.max_rounds

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        # One that an earlier release stored may hold parameters under other names.
        booster = self.with_params()
        booster.check()
        return IterativeModel.fit(booster, parts, booster.granted(context))

    def rounds_for_more_rows(self, rounds: int, ratio: float) -> int:
        return round(rounds * ratio**0.7)

    def fit_rounds(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        lanes = min(context.threads, len(parts))
        each = replace(context, threads=context.threads // lanes)

        samples: list[Table] = []

        def start(index: int) -> tuple[list[FoldTrainer], float, int]:
            part = parts[index]
            columns = columns_of(part)
            if index == 0:
                samples.append(columns[0].table.take(np.arange(min(len(part.table), 500))))
            return [self.start(column, each) for column in columns], valid_weight(part), part.table.values.size

        with ThreadPoolExecutor(lanes) as pool:
            # Large tables are built one at a time, to save memory.
            first = start(0)
            others = (map if first[2] > _LARGE else pool.map)(start, range(1, len(parts)))
            folds, fold_weights, _ = zip(first, *others, strict=True)
            runs = [run for fold in folds for run in fold]
            weights = np.repeat(fold_weights, len(folds[0]))
            fit = self._advance(pool, runs, weights, context, samples[0])
        width = len(folds[0])
        finished = [fit.predictors[i : i + width] for i in range(0, len(runs), width)]
        predictors = [fold[0] if width == 1 else PerTargetPredictor(fold) for fold in finished]
        return replace(fit, predictors=predictors, importance=total_importance(predictors))

    def _advance(
        self, pool: ThreadPoolExecutor, runs: list[FoldTrainer], weights: np.ndarray, context: Context, sample: Table
    ) -> FitResult:
        """Train until the mean curve stalls. The fit has a predictor for each run."""
        most, began = context.rounds or self.max_rounds or MAX_ROUNDS, time.time()
        lanes = min(context.threads, len(runs))
        # A loss may carry a constant that dwarfs its changes, such as a wild target's absolute error.
        has_offset = context.absolute or bool(self.given.keys() & {"objective", "metric", "eval_metric"})
        curve = _ValidationCurve(self.params.get("early_stopping_min_delta", 0.0), has_offset)
        kept: list[Predictor] = []
        done, timed, row_seconds, cut_short = 0, 8, 0.0, False
        while done < most and not cut_short:
            # Lanes wait for each other after each stride, so with nothing to decide the strides are long.
            is_settled = context.rounds and not context.deadline
            stride = min(most - done, max(1, most // 10 if is_settled else min(done // 8, self.patience // 3)))
            _take_turns(pool, lanes, runs, stride)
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
            if context.deadline and done < most:
                if done > 1.5 * timed:
                    # Each round is one more tree to predict with, so time for that is measured and set aside.
                    row_seconds, timed = _seconds(runs[0].predictor(done), sample) / len(sample), done
                reserve = 1.15 * row_seconds * done / timed * context.n_predicted * len(runs) / lanes
                cut_short = context.seconds_left < reserve + (time.time() - began) * stride / done
        rounds = done if context.rounds else curve.best_round
        return FitResult(kept or [run.predictor(rounds) for run in runs], rounds, curve.points, cut_short)


class _ValidationCurve:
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


def valid_weight(part: FoldData) -> float:
    """The fold's share in the mean curve."""
    if part.valid_target is None:
        return 0.0
    return float(len(part.valid_target) if part.valid_target.weight is None else part.valid_target.weight.sum())


def _mean_loss(losses: np.ndarray, weights: np.ndarray) -> float:
    """Over the folds where it is defined: AUC is not, on one class."""
    defined = ~np.isnan(losses)
    return float(np.average(losses[defined], weights=weights[defined])) if defined.any() else np.nan


def _seconds(predictor: Predictor, table: Table) -> float:
    began = time.time()
    predictor.predict(table)
    return time.time() - began


def _take_turns(pool: ThreadPoolExecutor, lanes: int, runs: list[FoldTrainer], rounds: int) -> None:
    """Advance every run. Runs go back in the queue after a share of their rounds, so five keep two lanes busy."""
    share, queue = -(-rounds // lanes), deque((run, rounds) for run in runs)

    def work(lane: int) -> None:
        while True:
            try:
                run, left = queue.popleft()
            except IndexError:
                return
            run.advance(min(share, left))
            if left > share:
                queue.append((run, left - share))

    list(pool.map(work, range(lanes)))
