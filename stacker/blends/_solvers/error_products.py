"""Sums of products of the members' errors, from which any weighted sum's squared error follows."""

from collections.abc import Callable
from functools import cache

import numpy as np

from stacker.blends.blend_data import BlendData, BlendInputs, SubfoldIds
from stacker.core import Target

# From a block and its target, `(n_members, n_outputs, n_rows)` errors.
Errors = Callable[[np.ndarray, Target], np.ndarray]


def differences(block: np.ndarray, target: Target) -> np.ndarray:
    return block - target.matrix.T.astype(block.dtype)


def exact_differences(block: np.ndarray, target: Target) -> np.ndarray:
    return differences(block.astype(np.float64), target)


def error_products(inputs: BlendInputs, target: Target, rows: np.ndarray, errors: Errors) -> np.ndarray:
    """The weighted `(n_members, n_members)` sums over these rows and all outputs."""
    sums = np.zeros((inputs.shape[1], inputs.shape[1]))
    for chunk in inputs.chunks(rows):
        found = errors(inputs.block(chunk), truth := target.take(chunk))
        if truth.weight is not None:
            found *= np.sqrt(truth.weight).astype(found.dtype)
        flat = found.reshape(len(sums), -1)
        sums += flat @ flat.T
    return sums


def error_sums(data: BlendData, errors: Errors) -> Callable[[SubfoldIds], np.ndarray]:
    """A function that gives `error_products` over any subfolds, and reads each subfold once."""
    of_subfold = cache(lambda subfold: error_products(data.inputs, data.target, data.subfolds[subfold], errors))
    return lambda subfolds: np.sum([of_subfold(subfold) for subfold in subfolds], axis=0)
