"""What each member adds to a blend."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stacker.blends import Linear, arrays, as_blend
from stacker.core import StackerError
from stacker.core.user_types import BlendLike


def contributions(
    P: ArrayLike,
    y: ArrayLike,
    blend: BlendLike | None = None,
    metric: arrays.MetricLike = None,
    first: int | None = None,
    **options: object,
) -> pd.Series:
    """Measure how much worse a blend's cross-fitted score is without each member.

    Parameters
    ----------
    P : array or DataFrame of shape (n_rows, n_members) or (n_rows, n_members, n_outputs)
        The members' out-of-fold predictions: values, or probabilities in sorted class order.
    y : array of shape (n_rows,) or (n_rows, n_targets)
        The true values or labels.
    blend : blend, optional
        As for `Competition.blend`; by default `Linear()`.
    metric : str, Metric or callable, optional
        By default log loss for classes and RMSE for values.
    first : int, optional
        Measure only this many members, the first ones. The others stay in every blend.
    **options
        `meta`, `sample_weight` and `folds`, as for `Blend.cross_validate`.

    Returns
    -------
    Series
        By member; negative if the blend is better without it.

    Examples
    --------
    >>> y = np.arange(100.0)
    >>> P = y[:, None] + np.random.default_rng(0).normal(size=(100, 2)) * [1, 20]
    >>> stacker.diagnostics.contributions(P, y).idxmax()
    '0'
    """
    given, spec = arrays.read(P, y, metric), Linear() if blend is None else as_blend(blend)
    if len(given.names) < 2:
        raise StackerError("Contributions need two members or more: without the only one there is no blend.")

    if first is not None and first < 1:
        raise StackerError(f"first must be 1 or more, not {first}.")

    def score(stack: np.ndarray) -> float:
        return spec.cross_validate(stack, y, given.metric, **options).score  # type: ignore[arg-type]

    names = list(given.names[:first])
    changes = score(given.stack) - np.array([score(np.delete(given.stack, t, axis=1)) for t in range(len(names))])
    return pd.Series(given.metric.sign * changes, names, name="contribution")
