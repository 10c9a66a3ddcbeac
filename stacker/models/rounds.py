"""Training all folds in step, with one stopping round from the mean of their held-out curves."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from stacker.core import Context, Fit, Part, Predictor, Table
from stacker.folds import inner_pairs
from stacker.models.base import Learner, SideBySide, columns_of, total_importance

MOST_ROUNDS = 20_000
_LARGE = 20_000_000
_ROUND_NAMES = ("n_estimators", "num_boost_round", "num_iterations", "num_rounds", "iterations")


class Run(Protocol):
    """One fold's learner, part way through training."""

    def advance(self, rounds: int) -> None: ...

    def loss(self) -> float:
        """On the held-out rows, now."""

    def predictor(self, rounds: int) -> Predictor:
        """The learner as it was after this many rounds."""


class InStep(Learner):
    """A learner with a stopping round."""

    in_step = True

    def fixed_rounds(self) -> int | None:
        """The rounds, if the parameters leave nothing to choose."""
        raise NotImplementedError

    def fit_rounds(self, parts: Sequence[Part], context: Context) -> Fit:
        """Train `context.rounds` rounds, or if that is `None`, choose them on the parts' held rows."""
        raise NotImplementedError

    def rounds_for_more_rows(self, rounds: int, ratio: float) -> int:
        """The rounds for a refit on `ratio` times the rows."""
        return rounds

    def fit(self, parts: Sequence[Part], context: Context) -> Fit:
        rounds = self.fixed_rounds() or context.rounds
        if rounds is None and len(parts) == 1:
            parts = [only := parts[0]]
            if only.held is None:
                rounds = self._rounds_on_inner_folds(only, context)
        return self.fit_rounds(parts, replace(context, rounds=rounds))

    def _rounds_on_inner_folds(self, part: Part, context: Context) -> int:
        table, target = part.table, part.target
        pairs = inner_pairs(table, 4, context.seed) or [(np.arange(len(table)),) * 2]
        # On many rows, one fold's curve is smooth enough.
        pairs = pairs[-1:] if len(table) > 50_000 else pairs
        inner = [Part(table.take(fit), target.take(fit), table.take(held), target.take(held)) for fit, held in pairs]
        return self.rounds_for_more_rows(self.fit_rounds(inner, context).rounds or 1, 4 / 3)


class Booster(InStep):
    """Takes its library's parameters. `n_estimators` fixes the rounds; with `early_stopping_rounds` it caps them."""

    open = True

    def start(self, part: Part, context: Context) -> Run:
        raise NotImplementedError

    @property
    def library_params(self) -> dict[str, Any]:
        return {k: v for k, v in self.params.items() if k not in (*_ROUND_NAMES, "early_stopping_rounds")}

    @property
    def most_rounds(self) -> int | None:
        return next((int(self.params[name]) for name in _ROUND_NAMES if name in self.params), None)

    @property
    def patience(self) -> int:
        rate = self.params["learning_rate"]
        return self.params.get("early_stopping_rounds") or int(np.clip(1.5 / rate, 10, 200))

    def fixed_rounds(self) -> int | None:
        return None if self.params.get("early_stopping_rounds") else self.most_rounds

    def rounds_for_more_rows(self, rounds: int, ratio: float) -> int:
        return round(rounds * ratio**0.7)

    def fit_rounds(self, parts: Sequence[Part], context: Context) -> Fit:
        lanes = min(context.threads, len(parts))
        each = replace(context, threads=context.threads // lanes)

        samples: list[Table] = []

        def start(index: int) -> tuple[list[Run], int, int]:
            part = parts[index]
            columns = columns_of(part)
            if index == 0:
                samples.append(columns[0].table.take(np.arange(min(len(part.table), 500))))
            return [self.start(column, each) for column in columns], len(part.held or ()), part.table.values.size

        with ThreadPoolExecutor(lanes) as pool:
            # Large tables are built one at a time, to save memory.
            first = start(0)
            others = (map if first[2] > _LARGE else pool.map)(start, range(1, len(parts)))
            folds, n_held, _ = zip(first, *others, strict=True)
            runs = [run for fold in folds for run in fold]
            weights = np.repeat(n_held, len(folds[0]))
            curve, cut_short = self._advance(pool, runs, weights, context, samples[0])
        rounds = curve[-1][0] if context.rounds else min(curve, key=lambda point: point[1])[0]
        finished = [[run.predictor(rounds) for run in fold] for fold in folds]
        predictors = [fold[0] if len(fold) == 1 else SideBySide(fold) for fold in finished]
        return Fit(predictors, rounds, curve if weights.any() else [], cut_short, total_importance(predictors))

    def _advance(
        self, pool: ThreadPoolExecutor, runs: list[Run], weights: np.ndarray, context: Context, sample: Table
    ) -> tuple[list[tuple[int, float]], bool]:
        """The mean curve, and whether the clock ended it."""
        most, began = context.rounds or self.most_rounds or MOST_ROUNDS, time.time()
        lanes = min(context.threads, len(runs))
        curve: list[tuple[int, float]] = []
        done, best_round, best, timed, row_seconds = 0, 0, np.inf, 8, 0.0
        while done < most:
            # Lanes wait for each other after each stride, so with nothing to decide the strides are long.
            is_settled = context.rounds and not context.deadline
            stride = min(most - done, max(1, most // 10 if is_settled else min(done // 8, self.patience // 3)))
            _take_turns(pool, lanes, runs, stride)
            loss = (
                float(np.average(list(pool.map(lambda run: run.loss(), runs)), weights=weights))
                if weights.any()
                else 0.0
            )
            done += stride
            curve.append((done, loss))
            if loss < best * (1 - 1e-4):
                best_round, best = done, loss
            if not context.rounds and done - best_round >= self.patience:
                break
            if context.deadline and done < most:
                if done > 1.5 * timed:
                    # Each round is one more tree to predict with, so time for that is measured and set aside.
                    row_seconds, timed = _seconds(runs[0].predictor(done), sample) / len(sample), done
                reserve = 1.15 * row_seconds * done / timed * context.n_predicted * len(runs) / lanes
                if context.seconds_left < reserve + (time.time() - began) * stride / done:
                    return curve, True
        return curve, False


def _seconds(predictor: Predictor, table: Table) -> float:
    began = time.time()
    predictor.predict(table)
    return time.time() - began


def _take_turns(pool: ThreadPoolExecutor, lanes: int, runs: list[Run], rounds: int) -> None:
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
