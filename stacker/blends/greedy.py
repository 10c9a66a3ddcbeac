"""Forward selection with replacement on the competition's metric (Caruana and others, 2004)."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from stacker.blends._solvers.error_products import differences, error_sums
from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, Fitter, Rule, SubfoldIds, WeightedSum, as_valid, thin
from stacker.core import Target

# The members are first ranked on at most this many predictions each.
_SAMPLE_SIZE = 2**14
_CACHED_BYTES = 2**29
# On fewer predictions, threads cost more than they save.
_THREADED = 2**17


@dataclass(frozen=True)
class Greedy(Blend):
    """Hill climbing: each step adds the member that most improves the metric, and the best step's blend is kept.

    Parameters
    ----------
    steps : int, default 25
        The number of steps. A member can be added many times.
    bags : int, default 1
        With more than one, the mean of that many selections, each from a random half of the members.
    negative : bool, default False
        Whether a step may also subtract a member.
    shortlist : int, optional
        How many moves a step tries on the metric itself; by default 6 to 12, fewer on more rows. Half are the best
        by a quadratic stand-in for the metric, half the best when last tried. Squared error needs no shortlist.

    Examples
    --------
    >>> y = np.arange(100.0)
    >>> P = y[:, None] + np.random.default_rng(0).normal(size=(100, 2)) * [1, 20]
    >>> blends.Greedy(steps=3).fit(P, y).weights["weight"].tolist()
    [1.0, 0.0]
    """

    steps: int = 25
    bags: int = 1
    negative: bool = False
    shortlist: int | None = None

    by_column: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("steps", "bags", *(["shortlist"] if self.shortlist is not None else [])):
            self._within(name, 1)

    def prepare(self, data: BlendData) -> Fitter:
        count, name = data.n_members, None if data.metric.function else data.metric.name
        is_squared = name in ("rmse", "rmsle", "r2", "brier") and len(data.task.names) == 1
        likelihood = name == "logloss" and not self.negative
        sums = error_sums(data, _likelihood_errors if name == "logloss" else differences)

        def fit(subfolds: SubfoldIds) -> Rule:
            gram, rng = sums(subfolds), np.random.default_rng(data.context.seed)
            scorer = None if is_squared else _GreedyScorer(data, data.rows(subfolds), likelihood, self.negative)
            bags = [np.sort(rng.permutation(count)[: -(-count // min(self.bags, 2))]) for _ in range(self.bags)]
            return WeightedSum(data.task, np.mean([self._select(gram, scorer, bag) for bag in bags], axis=0))

        return fit

    def _select(self, gram: np.ndarray, scorer: "_GreedyScorer | None", bag: np.ndarray) -> np.ndarray:
        """The weights from one forward selection among the members in `bag`."""
        members = np.tile(bag, 1 + self.negative)
        signs, squares = np.repeat([1, -1][: 1 + self.negative], len(bag)), gram.diagonal()[members]
        counts, best, min_loss = np.zeros(len(gram)), np.zeros(len(gram)), np.inf
        search = scorer and _GreedySearch(scorer, members, signs, self.shortlist)
        for _ in range(self.steps):
            totals, gradient = counts.sum() + signs, gram @ counts
            squared = (counts @ gradient + 2 * signs * gradient[members] + squares) / np.maximum(totals, 1) ** 2
            squared[totals < 1] = np.inf
            move, loss = search.step(squared, totals) if search else (squared.argmin(), squared.min())
            counts[members[move]] += signs[move]
            if loss < min_loss or not best.any():
                best, min_loss = counts / counts.sum(), loss - 1e-12 * abs(loss) if np.isfinite(loss) else loss
        return best


def _true_class_proba(block: np.ndarray, target: Target) -> np.ndarray:
    """From `(..., n_outputs, n_rows)` probabilities, those of the true class: all that log loss reads."""
    if target.task.kind == "multiclass":
        return block[..., target.codes, np.arange(len(target))][..., None, :]
    proba = block + (target.values.T - 1).astype(block.dtype)
    return np.abs(proba, out=proba)


def _likelihood_errors(block: np.ndarray, target: Target) -> np.ndarray:
    """Errors whose square is log loss to second order about the plain mean."""
    proba = _true_class_proba(block, target)
    proba /= proba.mean(axis=0) + 1e-12
    proba -= 2
    return proba


class _GreedyScorer:
    """The metric on one fit's rows, as a loss. A decision rule is fitted once, on the plain mean."""

    def __init__(self, data: BlendData, rows: np.ndarray, likelihood: bool, clip: bool) -> None:
        target = data.target.take(rows)
        self.size = len(rows) * (len(data.task.names) if likelihood else data.task.n_outputs)
        self.member = lru_cache(max(1, _CACHED_BYTES // (4 * self.size)))(
            lambda position: _read(data.inputs.member(position, rows).T, target, likelihood)
        )
        # A user's metric may not be safe in threads.
        self.threads = data.context.threads if self.size >= _THREADED and not data.metric.function else 1
        decision = None
        if data.metric.form == "labels":
            mean = WeightedSum(data.task, np.full(data.n_members, 1 / data.n_members))
            decision = data.metric.fit_decision(target, mean.predict_all(data.inputs, rows))

        def metric_loss(truth: Target, blended: np.ndarray) -> float:
            return data.loss(truth, as_valid(truth.task, blended) if clip else blended, decision)

        loss = _log_loss if likelihood else metric_loss
        self.loss = partial(loss, target)
        sampled = thin(rows, max(2000, _SAMPLE_SIZE * len(rows) // self.size))
        sample = data.target.take(sampled)
        members = _read(data.inputs.block(sampled), sample, likelihood)
        self.member_losses = np.array([loss(sample, member) for member in members])

    def losses(self, blended: Callable[[int], np.ndarray], moves: list[int]) -> np.ndarray:
        if self.threads == 1:
            return np.array([self.loss(blended(move)) for move in moves])
        with ThreadPoolExecutor(self.threads) as pool:
            return np.array(list(pool.map(lambda move: self.loss(blended(move)), moves)))


def _read(block: np.ndarray, target: Target, likelihood: bool) -> np.ndarray:
    """`(..., n_rows, n_outputs)` from `(..., n_outputs, n_rows)`."""
    block = _true_class_proba(block, target) if likelihood else block
    return np.ascontiguousarray(block.swapaxes(-1, -2), None if target.task.is_regression else np.float32)


def _log_loss(target: Target, proba: np.ndarray) -> float:
    logs = np.log(np.maximum(proba, 1e-15))
    return -float((logs if target.weight is None else logs * target.weight[:, None]).sum(dtype=np.float64)) / len(logs)


class _GreedySearch:
    """One selection's running sum, and what each move cost when it was last tried."""

    def __init__(self, scorer: _GreedyScorer, members: np.ndarray, signs: np.ndarray, width: int | None) -> None:
        self._scorer, self._members, self._signs = scorer, members.tolist(), signs
        self._width = width or int(np.clip(2**17 // scorer.size, 6, 12))
        member_losses = np.nan_to_num(scorer.member_losses[members], posinf=0)
        self._costs = member_losses - member_losses.min()
        self._sum: np.ndarray | float = 0.0
        self._loss: float | None = None

    def _after(self, move: int) -> np.ndarray:
        return (np.add if self._signs[move] > 0 else np.subtract)(self._sum, self._scorer.member(self._members[move]))

    def step(self, squared: np.ndarray, totals: np.ndarray) -> tuple[int, float]:
        """Make the best move on the shortlist. Ties go to the lower `squared`, the stand-in's loss."""
        order = np.argsort(squared, kind="stable")[: np.count_nonzero(totals > 0)]
        first, rest = order[: (self._width + 1) // 2], order[(self._width + 1) // 2 :]
        moves = [*first, *rest[np.sort(np.argsort(self._costs[rest], kind="stable")[: self._width // 2])]]
        losses = self._scorer.losses(lambda move: self._after(move) * float(1 / totals[move]), moves)
        if self._loss is not None and np.isfinite(self._loss):
            self._costs[moves] = (losses - self._loss) * totals[moves]
        move = moves[losses.argmin()]
        self._sum, self._loss = self._after(move), losses.min()
        return move, losses.min()
