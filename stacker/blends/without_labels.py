"""The two blends that need no target column, and so work on arrays only."""

from typing import Any

import numpy as np

from stacker.blends import arrays
from stacker.blends.fitted import Fitted
from stacker.blends.linear import LinearRule
from stacker.core import StackerError, Task


def from_scores(P: Any, scores: Any, constant: float, constant_score: float, penalty: float = 1e-4) -> Fitted:
    """Ridge weights from a leaderboard alone, as in the Netflix Prize's "quiz" blends.

    P : (n_rows, n_members) test predictions, whose leaderboard RMSEs are `scores`
    constant, constant_score : a constant that was submitted, best the training mean, and its RMSE
    penalty : as a share of the members' mean square about the constant. Raise it when the scores are rounded or
        come from only some of the rows.
    """
    stack, scores = arrays.read_stack(P), arrays.numbers(scores, "scores")
    if stack.shape[2] != 1 or scores.shape != (count := stack.shape[1],) or min(*scores, constant_score, penalty) < 0:
        raise StackerError(
            "Give P as (n_rows, n_members) and one RMSE for each member; no RMSE or penalty is negative."
        )
    centred = stack[..., 0].astype(np.float64) - constant
    gram = centred.T @ centred / len(centred)
    with_target = (gram.diagonal() + constant_score**2 - np.square(scores)) / 2
    weights = np.linalg.lstsq(gram + penalty * gram.diagonal().mean() * np.eye(count), with_target)[0]
    task, intercept = Task("regression"), np.array([[constant * (1 - weights.sum())]])
    return Fitted(LinearRule(task, weights[:, None], intercept, np.zeros(count)), task, arrays.names_of(P, count))


def stack_densities(densities: Any, *, log: bool = False, sample_weight: Any = None) -> np.ndarray:
    """The mixture weights `(n_members,)` of greatest likelihood, by EM (Smyth and Wolpert, 1999).

    densities : (n_rows, n_members) held-out densities, or their logarithms if `log`
    """
    values = np.asarray(densities, dtype=np.float64)
    if values.ndim != 2 or not values.size or not (values < np.inf).all() or (not log and values.min() < 0):
        raise StackerError("Give finite densities as (n_rows, n_members), with log=True if they are logarithms.")
    weight, tops = arrays.read_weight(sample_weight, len(values)), values.max(axis=1, keepdims=True)
    # A row that every member rules out says nothing about the weights.
    shares = (tops[:, 0] > (-np.inf if log else 0)) * (1.0 if weight is None else weight)
    if not (kept := shares > 0).any():
        raise StackerError("Every density is zero. Give their logarithms, with log=True.")
    ratios, shares = (
        np.exp(values[kept] - tops[kept]) if log else values[kept] / tops[kept],
        shares[kept] / shares.sum(),
    )
    weights = np.full(values.shape[1], 1 / values.shape[1])
    for _ in range(20_000):
        gradient = shares / (ratios @ weights) @ ratios
        weights *= gradient
        if gradient.max() < 1 + 1e-7:  # This bounds what the mean log likelihood has left to gain.
            break
    return weights
