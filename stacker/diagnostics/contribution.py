"""What each member adds to a blend."""

from typing import Any

import numpy as np
import pandas as pd

from stacker.blends import Blend, Linear, arrays
from stacker.core import StackerError


def contributions(
    P: Any, y: Any, blend: Blend | None = None, metric: arrays.MetricLike = None, **options: Any
) -> pd.Series:
    """How much worse the cross-fitted score is without each member; negative if the blend is better off.

    The blend defaults to `Linear()`. `options` are those of `Blend.cross_validate`: `meta`, `sample_weight`, `folds`.
    """
    given, blend = arrays.read(P, y, metric), blend or Linear()
    if len(given.names) < 2:
        raise StackerError("Contributions need two members or more: without the only one there is no blend.")

    def score(stack: np.ndarray) -> float:
        return blend.cross_validate(stack, y, given.metric, **options).score

    changes = score(given.stack) - np.array([score(np.delete(given.stack, t, axis=1)) for t in range(len(given.names))])
    return pd.Series(changes if given.metric.greater_is_better else -changes, list(given.names), name="contribution")
