"""The shapes of what users pass in, for type checkers."""

from collections.abc import Sequence
from typing import Any, Protocol

from stacker.core.protocols import FeatureStep, Model


class SupportsFit(Protocol):
    """A scikit-learn estimator or transformer, one of `stacker.blends`, or an object of your own like them."""

    def fit(self, X: Any, y: Any, /) -> object: ...


ModelLike = Model | SupportsFit
BlendLike = SupportsFit
StepLike = FeatureStep | SupportsFit
StepsLike = StepLike | Sequence[StepLike]
