"""The ways to weigh a text's terms. Each gives `(n_terms, n_outputs)` weights, which a row's terms are summed by."""

from typing import Any

import numpy as np

from stacker.core import Target
from stacker.features.scaling import deviation
from stacker.features.terms import Terms

_TOLERANCE, _MAX_STEPS = 0.01, 25
# Kneser-Ney's discount of a count of one. It grows with this power of the count, as estimated discounts do.
_DISCOUNT, _DISCOUNT_POWER = 0.92, 0.3


def ridge(
    block: Any, outputs: np.ndarray, weight: np.ndarray, alpha: float, scales: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression's weights and intercepts. `scales` multiply the features, with a column for each output.

    Conjugate gradients need few steps on features divided by the root of their curvature, however many rows there
    are. scikit-learn's solver does not divide, and takes ten times as long on 100,000 texts beside categories.
    """
    from scipy.sparse.linalg import LinearOperator, cg
    from sklearn.utils import safe_sqr

    # Standardised here, since float32 would blur a target that lies far from zero, and cannot hold an enormous one.
    mean, spread = np.average(outputs, axis=0, weights=weight), deviation(outputs)
    weight, transposed = weight.astype(np.float32), block.T
    centre = transposed @ weight / weight.sum()
    curvature = (safe_sqr(transposed) @ weight - weight.sum() * centre**2).clip(0)

    def solve(output: np.ndarray, scale: np.ndarray) -> np.ndarray:
        diagonal = curvature * scale**2 + np.float32(alpha)
        units, penalty = scale / np.sqrt(diagonal), np.float32(alpha) / diagonal

        def times_hessian(point: np.ndarray) -> np.ndarray:
            scores = block @ (units * point)
            return units * (transposed @ (weight * (scores - weight @ scores / weight.sum()))) + penalty * point

        hessian = LinearOperator((len(units), len(units)), times_hessian, dtype=np.float32)
        return units * cg(hessian, units * (transposed @ (weight * output)), rtol=_TOLERANCE, maxiter=_MAX_STEPS)[0]

    scales = np.ones((1, len(mean)), np.float32) if scales is None else scales
    weights = np.transpose(list(map(solve, ((outputs - mean) / spread).astype(np.float32).T, scales.T))) * spread
    return weights, mean - centre @ weights


def log_count_ratios(block: Any, target: Target) -> np.ndarray:
    """The scales of NB-weighted ridge: how much likelier each term is with an output than without.

    They leave the rows as long as they were on average, so that a penalty means the same with them.
    """
    holds, inside = block.sign(), _belonging(target)
    ratios = np.subtract(*(_log_shares(holds.T @ _weighted(side, target) + 1) for side in (inside, 1 - inside)))
    usage = np.asarray(block.power(2).sum(axis=0)).ravel()
    return ratios / np.sqrt(usage @ np.square(ratios) / (usage.sum() + 1e-9) + 1e-9)


def naive_bayes(block: Any, target: Target, alpha: float) -> np.ndarray:
    """Multinomial naive Bayes, which adds `alpha` to each term's sum in each class. A term that no row holds gets 0."""
    sums = block.T @ _classes(target)
    seen, logs = sums.any(axis=1), np.zeros_like(sums)
    logs[seen] = _log_shares(sums[seen] + alpha)
    return _contrasts(logs, target)


def language_model(terms: Terms, target: Target, alpha: float) -> np.ndarray:
    """An interpolated Kneser-Ney model of each class's texts. `alpha` adds to the share of the shorter contexts.

    A text's log probability is linear in its counts of n-grams. Each adds the log of what it gains on backing off to
    its suffix, and as the context of the next symbol, the log of the share that backs off.
    """
    levels = (np.split(each, terms.ends[:-1]) for each in (terms.contexts, terms.suffixes))
    counts, contexts, suffixes = np.split(terms.counts.T @ _classes(target), terms.ends[:-1]), *levels
    pooled = counts[0].sum(axis=1, keepdims=True)
    shorter, logs = (pooled + 1e-9) / (pooled.sum() + 1e-9), list[np.ndarray]()
    for k, (seen, context) in enumerate(zip(counts, contexts, strict=True)):
        if k + 1 < len(counts):
            # Below the top order, a term counts once for each symbol that it has followed.
            continued = _sums(np.minimum(counts[k + 1], 1), suffixes[k + 1], len(seen))
            seen = np.where(continued > 0, continued, seen)
        n_contexts, discounts = len(counts[k - 1]) if k else 1, np.minimum(seen, _DISCOUNT * seen**_DISCOUNT_POWER)
        totals = _sums(seen, context, n_contexts) + alpha
        backoff = (_sums(discounts, context, n_contexts) + alpha) / totals
        backed_off = backoff[context] * (shorter[suffixes[k]] if k else shorter)
        shorter = (seen - discounts) / totals[context] + backed_off
        logs.append(np.log(shorter / backed_off))
        logs[k - 1] += np.log(backoff) * (1 if k else pooled > 0)
    return _contrasts(np.vstack(logs), target)


def _sums(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    return np.stack([np.bincount(groups, column, n_groups) for column in values.T], axis=1, dtype=np.float32)


def _log_shares(sums: np.ndarray) -> np.ndarray:
    return np.log(sums / sums.sum(axis=0, dtype=np.float64), dtype=np.float32)


def _belonging(target: Target) -> np.ndarray:
    """1 where a row has an output's class, or a value above its median; else 0."""
    if not target.task.is_regression:
        return target.matrix
    median = np.median(target.values, axis=0)
    return 1.0 * np.where(median < target.values.max(axis=0), target.values > median, target.values == median)


def _weighted(belonging: np.ndarray, target: Target) -> np.ndarray:
    return (belonging * target.relative_weight[:, None]).astype(np.float32)


def _classes(target: Target) -> np.ndarray:
    """Each row's weight in each class. Unless the task is multiclass, an output makes two: with it, and without."""
    inside = _belonging(target)
    return _weighted(inside if target.task.kind == "multiclass" else np.hstack([inside, 1 - inside]), target)


def _contrasts(logs: np.ndarray, target: Target) -> np.ndarray:
    """Log probabilities in those classes, as evidence for each output."""
    if target.task.kind == "multiclass":
        return logs - logs.mean(axis=1, keepdims=True)
    return np.subtract(*np.hsplit(logs, 2))
