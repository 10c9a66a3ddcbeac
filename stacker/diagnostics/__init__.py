"""Why a blend works, and which members it needs. Arithmetic on arrays.

`P` is `(n_rows, n_members)` or `(n_rows, n_members, n_outputs)`, as for `Blend.fit`.
"""

from stacker.diagnostics.contribution import contributions
from stacker.diagnostics.decompositions import (
    Ambiguity,
    BiasVariance,
    ErrorCovariance,
    ambiguity,
    bias_variance,
    error_covariance,
)

__all__ = [
    "Ambiguity",
    "BiasVariance",
    "ErrorCovariance",
    "ambiguity",
    "bias_variance",
    "contributions",
    "error_covariance",
]
