"""The two blends that need no target column, and so work on arrays only."""

import numpy as np
from numpy.typing import ArrayLike

from stacker.blends import arrays
from stacker.blends.fitted import Fitted
from stacker.blends.linear import LinearRule
from stacker.core import StackerError, Task


def from_scores(
    P: ArrayLike, scores: ArrayLike, constant: float, constant_score: float, penalty: float = 1e-4
) -> Fitted:
    """Find ridge weights from leaderboard scores alone, as in the Netflix Prize's "quiz" blends.

    Parameters
    ----------
    P : array or DataFrame of shape (n_rows, n_members)
        The members' test predictions.
    scores : array of shape (n_members,)
        Their leaderboard RMSEs.
    constant, constant_score : float
        A constant that was submitted, best the training mean, and its RMSE.
    penalty : float, default 1e-4
        The ridge penalty, as a share of the members' mean square about the constant. Raise it when the scores are
        rounded or come from only some of the rows.

    Returns
    -------
    Fitted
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


def stack_densities(densities: ArrayLike, *, log: bool = False, sample_weight: ArrayLike | None = None) -> np.ndarray:
    """Find the mixture weights of greatest likelihood, by EM (Smyth and Wolpert, 1999).

    Parameters
    ----------
    densities : array of shape (n_rows, n_members)
        Each member's out-of-fold density at each row.
    log : bool, default False
        Whether those are logarithms.
    sample_weight : array of shape (n_rows,), optional
        The rows' weights.

    Returns
    -------
    ndarray of shape (n_members,)
    """
    values = np.asarray(densities, dtype=np.float64)
    if values.ndim != 2 or not values.size or not (values < np.inf).all() or (not log and values.min() < 0):
        raise StackerError("Give finite densities as (n_rows, n_members), with log=True if they are logarithms.")
    weight, tops = arrays.read_weight(sample_weight, len(values)), values.max(axis=1, keepdims=True)
    # A row that every member rules out says nothing about the weights.
    shares = (tops[:, 0] > (-np.inf if log else 0)) * (1.0 if weight is None else weight)
    if not (kept := shares > 0).any():
        raise StackerError("Every density is zero. Give their logarithms, with log=True.")
    ratios = np.exp(values[kept] - tops[kept]) if log else values[kept] / tops[kept]
    shares = shares[kept] / shares.sum()
    weights = np.full(values.shape[1], 1 / values.shape[1])
    for _ in range(20_000):
        gradient = shares / (ratios @ weights) @ ratios
        weights *= gradient
        if gradient.max() < 1 + 1e-7:  # This bounds what the mean log likelihood has left to gain.
            break
    return weights
