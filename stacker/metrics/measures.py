"""Scores of values, probabilities and rankings.

Each takes a one-column `Target` and its `(n_rows, n_outputs)` predictions, honours weights, and is NaN if undefined.
"""

from collections.abc import Callable

import numpy as np

from stacker.core import Target

# Kaggle's bound on a probability before the logarithm.
_MIN_PROBA = 1e-15


def _mean(target: Target, by_row: np.ndarray) -> float:
    return float(np.average(by_row.ravel(), weights=target.weight))


def rmse(target: Target, values: np.ndarray) -> float:
    return _mean(target, np.square(values - target.values)) ** 0.5


def mae(target: Target, values: np.ndarray) -> float:
    return _mean(target, np.abs(values - target.values))


def mape(target: Target, values: np.ndarray) -> float:
    return _mean(target, np.abs(values / target.values - 1))


def smape(target: Target, values: np.ndarray) -> float:
    size = np.abs(values) + np.abs(target.values)
    return _mean(target, 2 * np.abs(values - target.values) / np.where(size > 0, size, 1))


def r2(target: Target, values: np.ndarray) -> float:
    spread = rmse(target, target.mean)
    return 1 - (rmse(target, values) / spread) ** 2 if np.ptp(target.values) and spread else np.nan


def logloss(target: Target, proba: np.ndarray) -> float:
    if target.task.kind == "multiclass":
        of_truth = proba[np.arange(len(target)), target.codes]
    else:
        of_truth = np.abs(proba + (target.values - 1))
    return -_mean(target, np.log(np.maximum(of_truth, _MIN_PROBA), dtype=np.float64))


def brier(target: Target, proba: np.ndarray) -> float:
    return _mean(target, np.square(proba - target.matrix).sum(axis=1, dtype=np.float64))


def mean_average_precision(target: Target, ranked: np.ndarray) -> float:
    return _mean(target, (ranked == target.codes[:, None]) @ (1 / np.arange(1, ranked.shape[1] + 1)))


def auc(target: Target, proba: np.ndarray) -> float:
    return _one_vs_rest(_auc, target, proba)


def gini(target: Target, proba: np.ndarray) -> float:
    return 2 * auc(target, proba) - 1


def average_precision(target: Target, proba: np.ndarray) -> float:
    return _one_vs_rest(_precision, target, proba)


def mean_of_defined(scores: list[float]) -> float:
    defined = [score for score in scores if not np.isnan(score)]
    return float(sum(defined) / len(defined)) if defined else np.nan


def _one_vs_rest(measure: Callable[..., float], target: Target, proba: np.ndarray) -> float:
    columns = zip(target.matrix.T, proba.T, strict=True)
    return mean_of_defined([measure(truth > 0, scores, target.weight) for truth, scores in columns])


def _by_score(positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the positives and of the negatives at each distinct score, highest first."""
    order = np.argsort(scores)[::-1]
    scores, positive = scores[order], positive[order]
    weight = np.ones(len(order)) if weight is None else weight[order]
    starts = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1]])
    return np.add.reduceat(weight * positive, starts), np.add.reduceat(weight * ~positive, starts)


def _precision(positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> float:
    hits, misses = _by_score(positive, scores, weight)
    found = hits > 0
    precisions = hits.cumsum()[found] / (hits + misses).cumsum()[found]
    return hits[found] @ precisions / hits.sum() if found.any() else np.nan


def _auc(positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> float:
    if weight is None and scores.dtype.kind == "f" and scores.min() >= 0:
        return _packed_auc(positive, scores)
    hits, misses = _by_score(positive, scores, weight)
    pairs = hits.sum() * misses.sum()
    return misses @ (hits.cumsum() - hits / 2) / pairs if pairs else np.nan


def _packed_auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """Unweighted AUC by one plain sort of score-and-label keys, since non-negative floats sort as their bits do."""
    keys = scores.view(f"u{scores.itemsize}") << 1
    keys |= positive
    keys.sort()
    ranks = np.flatnonzero((keys & 1).astype(bool))
    hits, misses = len(ranks), len(keys) - len(ranks)
    # Within a tie the negatives sort first, so each tied pair was counted whole and is worth half.
    edges = np.flatnonzero(keys[1:] ^ keys[:-1] == 1) + 1
    tied = (edges - keys.searchsorted(keys[edges - 1])) @ (keys.searchsorted(keys[edges], "right") - edges)
    return (ranks.sum() - hits * (hits - 1) / 2 - tied / 2) / (hits * misses) if hits and misses else np.nan
