"""Squared error taken apart. All of it follows from the mean products of the members' errors.

For classes the error is that of the probabilities. With several outputs it is the mean over them.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stacker.blends import arrays
from stacker.blends._solvers.error_products import error_products, exact_differences
from stacker.blends.blend_data import BlendInputs


class ErrorCovariance(NamedTuple):
    """Uncentred, so that weights `w` summing to one have the error `w @ covariance @ w`.

    effective_members : how many members with independent errors would cut the error as much as the mean of these
    """

    covariance: pd.DataFrame
    correlation: pd.DataFrame
    effective_members: float


class Ambiguity(NamedTuple):
    """`blend_error = member_error - ambiguity`. `members` has each one's own `weight`, `error` and `ambiguity`."""

    member_error: float
    ambiguity: float
    blend_error: float
    members: pd.DataFrame


class BiasVariance(NamedTuple):
    """`error = bias + variance`: the consensus's squared error, noise included, and the spread about it."""

    error: float
    bias: float
    variance: float


def error_covariance(P: Any, y: Any, sample_weight: Any = None) -> ErrorCovariance:
    given = arrays.read(P, y, None, sample_weight)
    target, names = given.target, list(given.names)
    products = error_products(BlendInputs(given.members), target, np.arange(len(target)), exact_differences)
    products /= target.task.n_outputs * (len(target) if target.weight is None else target.weight.sum())
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    correlation = products / np.outer(sizes, sizes)
    np.fill_diagonal(correlation, 1)
    effective = products.diagonal().mean() / products.mean() if products.mean() > 0 else np.inf
    return ErrorCovariance(
        pd.DataFrame(products, names, names), pd.DataFrame(correlation, names, names), float(effective)
    )


def ambiguity(P: Any, y: Any, weights: Any = None, sample_weight: Any = None) -> Ambiguity:
    """What the weighted mean gains over its average member: their spread about it (Krogh and Vedelsby, 1995)."""
    covariance = error_covariance(P, y, sample_weight).covariance
    products, shares = covariance.to_numpy(), arrays.read_shares(weights, len(covariance))
    errors, blend_error = products.diagonal(), float(shares @ products @ shares)
    spreads = np.maximum(errors - 2 * products @ shares + blend_error, 0)
    members = pd.DataFrame({"weight": shares, "error": errors, "ambiguity": spreads}, covariance.index)
    return Ambiguity(float(shares @ errors), float(shares @ spreads), blend_error, members)


def bias_variance(P: Any, y: Any, sample_weight: Any = None) -> BiasVariance:
    """Here the members are one learner, trained on different resamples and asked about the same held-out rows."""
    parts = ambiguity(P, y, None, sample_weight)
    return BiasVariance(parts.member_error, parts.blend_error, parts.ambiguity)
