"""Squared error taken apart. All of it follows from the mean products of the members' errors.

For classes the error is that of the probabilities. With several outputs it is the mean over them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stacker.blends import arrays
from stacker.blends._solvers.error_products import error_products, exact_differences
from stacker.blends.blend_data import BlendInputs


class ErrorCovariance(NamedTuple):
    """The result of `error_covariance`.

    Parameters
    ----------
    covariance, correlation : DataFrame of shape (n_members, n_members)
        Uncentred, so that weights `w` summing to one have the squared error `w @ covariance @ w`.
    effective_members : float
        How many members with independent errors would cut the error as much as the mean of these does.
    """

    covariance: pd.DataFrame
    correlation: pd.DataFrame
    effective_members: float


class Ambiguity(NamedTuple):
    """The result of `ambiguity`: `blend_error = member_error - ambiguity`.

    Parameters
    ----------
    member_error, ambiguity, blend_error : float
        The members' mean squared error, their mean squared distance from their weighted mean, and that mean's error.
    members : DataFrame
        Each member's own `weight`, `error` and `ambiguity`.
    """

    member_error: float
    ambiguity: float
    blend_error: float
    members: pd.DataFrame


class BiasVariance(NamedTuple):
    """The result of `bias_variance`: `error = bias + variance`.

    Parameters
    ----------
    error, bias, variance : float
        The members' mean squared error, that of their mean (noise included), and their spread about it.
    """

    error: float
    bias: float
    variance: float


def error_covariance(P: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> ErrorCovariance:
    """Measure how alike the members' errors are.

    Parameters
    ----------
    P : array or DataFrame of shape (n_rows, n_members) or (n_rows, n_members, n_outputs)
        The members' out-of-fold predictions: values, or probabilities in sorted class order.
    y : array of shape (n_rows,) or (n_rows, n_targets)
        The true values or labels.
    sample_weight : array of shape (n_rows,), optional
        The rows' weights.

    Returns
    -------
    ErrorCovariance

    Examples
    --------
    >>> stacker.diagnostics.error_covariance([[1.5, 1.5], [3.5, 1.5]], [0.5, 2.5]).effective_members
    2.0
    """
    given = arrays.read(P, y, None, sample_weight)
    target, names = given.target, list(given.names)
    products = error_products(BlendInputs(given.members), target, np.arange(len(target)), exact_differences)
    products /= target.task.n_outputs * (len(target) if target.weight is None else target.weight.sum())
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    correlation = products / np.outer(sizes, sizes)
    np.fill_diagonal(correlation, 1)
    effective = products.diagonal().mean() / products.mean() if products.mean() > 0 else np.inf
    covariance = pd.DataFrame(products, names, names)
    return ErrorCovariance(covariance, pd.DataFrame(correlation, names, names), float(effective))


def ambiguity(
    P: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> Ambiguity:
    """Measure what a weighted mean gains over its average member: their spread about it (Krogh and Vedelsby, 1995).

    Parameters
    ----------
    P : array or DataFrame of shape (n_rows, n_members) or (n_rows, n_members, n_outputs)
        The members' out-of-fold predictions: values, or probabilities in sorted class order.
    y : array of shape (n_rows,) or (n_rows, n_targets)
        The true values or labels.
    weights : array of shape (n_members,), optional
        The members' weights; equal by default.
    sample_weight : array of shape (n_rows,), optional
        The rows' weights.

    Returns
    -------
    Ambiguity
    """
    covariance = error_covariance(P, y, sample_weight).covariance
    products, shares = covariance.to_numpy(), arrays.read_shares(weights, len(covariance))
    errors, blend_error = products.diagonal(), float(shares @ products @ shares)
    spreads = np.maximum(errors - 2 * products @ shares + blend_error, 0)
    members = pd.DataFrame({"weight": shares, "error": errors, "ambiguity": spreads}, covariance.index)
    return Ambiguity(float(shares @ errors), float(shares @ spreads), blend_error, members)


def bias_variance(P: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> BiasVariance:
    """Split a learner's squared error into bias and variance. The members are its fits on different resamples.

    Parameters
    ----------
    P : array or DataFrame of shape (n_rows, n_members) or (n_rows, n_members, n_outputs)
        The members' out-of-fold predictions: values, or probabilities in sorted class order.
    y : array of shape (n_rows,) or (n_rows, n_targets)
        The true values or labels.
    sample_weight : array of shape (n_rows,), optional
        The rows' weights.

    Returns
    -------
    BiasVariance
    """
    found = ambiguity(P, y, None, sample_weight)
    return BiasVariance(found.member_error, found.blend_error, found.ambiguity)
