"""Targets and sparse matrices, from the forms that users hold them in to those that the engine takes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, get_tags

from stacker.core import StackerError
from stacker.data.raw_table import SparseRows, as_pandas

_MAX_DENSE_COLUMNS, _MAX_DENSE_VALUES = 1000, 25_000_000


def plain_target(y: object) -> Any:
    """The target in NumPy's dtypes: scikit-learn would turn nullable and categorical labels into floats or objects."""
    y = as_pandas(y)
    y = pd.Series(y) if isinstance(y, pd.api.extensions.ExtensionArray) else y
    if not isinstance(y, pd.Series | pd.DataFrame):
        return y
    if n_missing := int(pd.DataFrame(y).isna().any(axis=1).sum()):
        raise StackerError(f"y is NaN or missing in {n_missing:,} rows. Leave those rows out of X and y.")
    is_plain = all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in pd.DataFrame(y).dtypes)
    return y if is_plain else y.astype(object).infer_objects()


def stays_sparse(shape: tuple[int, ...], members: list[Any]) -> bool:
    """Whether a sparse matrix is too large to make dense, or one of scikit-learn's members takes it as it is."""
    if shape[1] > _MAX_DENSE_COLUMNS or shape[0] * shape[1] > _MAX_DENSE_VALUES:
        return True
    return any(isinstance(member, BaseEstimator) and get_tags(member).input_tags.sparse for member in members)


def sparse_rows(X: Any, estimator: BaseEstimator) -> SparseRows:
    """X in a canonical CSR form. Every table has a dense column, so it gets one of zeros."""
    given = csr_matrix(check_array(X, accept_sparse="csr", dtype=np.float64, copy=True, estimator=estimator))
    # Built anew, its indices are 32-bit wherever they fit, as scikit-learn's trees need them.
    matrix = csr_matrix((given.data, given.indices, given.indptr), shape=given.shape)
    matrix.sum_duplicates()
    return SparseRows(pd.DataFrame({"zero": np.zeros(matrix.shape[0])}), matrix)
