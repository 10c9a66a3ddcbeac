"""What to train."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from stacker.core import FeatureStep, Model, StackerError
from stacker.engine.competition_data import CompetitionData
from stacker.features import Drop, Select, Transformer, as_step
from stacker.models import as_model
from stacker.models.wrappers.wrapper import Wrapper
from stacker.store.fingerprint import fingerprint, versions

# Only the learner that needs one of these is retrained when it changes.
_OWN_LIBRARY = {"catboost": "CatBoost", "torch": "Network"}


@dataclass(frozen=True, eq=False)
class Spec:
    """`refit` is the share of the test prediction that comes from one more model, fitted on all rows."""

    model: Model
    features: tuple[FeatureStep, ...] = ()
    seed: int = 0
    refit: float = 0.0

    @classmethod
    def of(cls, model: Any, features: Any = (), seed: int = 0, refit: float = 0.0) -> "Spec":
        if not isinstance(refit, Real | np.bool_) or not 0 <= float(refit) <= 1:
            raise StackerError(f"refit must be True, False or a share between 0 and 1, not {refit!r}.")
        steps = features if isinstance(features, Sequence) and not isinstance(features, str) else [features]
        return cls(as_model(model), tuple(map(as_step, steps)), seed, float(refit))

    @property
    def layers(self) -> list[Any]:
        """The model's wrappers from the outside in, then its learner."""
        return self.model.layers if isinstance(self.model, Wrapper) else [self.model]

    @property
    def is_built_in(self) -> bool:
        """Whether none of the user's code makes or is handed its tables, so that other candidates may share them."""
        kinds = map(type, (*self.layers, *self.features))
        return all(kind.__module__.startswith("stacker.") and kind is not Transformer for kind in kinds)

    def columns(self, data: CompetitionData) -> dict[str, list[str]]:
        """The digests of the original columns that it can see."""
        if isinstance(self.model, Wrapper) and self.model.reads_columns:
            return data.columns
        if not self.features or not isinstance(first := self.features[0], Select | Drop):
            return data.columns
        used = {column.source or column.name for column in first(data.train.take(data.splits.covered[:1])).columns}
        return {name: digests for name, digests in data.columns.items() if name in used}

    def key(self, data: CompetitionData, device: str) -> str:
        """The rows, target, folds and metric are not in it: they pick the store."""
        libraries = versions()
        if not isinstance(self.model, Wrapper):
            libraries = {k: v for k, v in libraries.items() if _OWN_LIBRARY.get(k) in (None, self.model.family)}
        return fingerprint(self, self.columns(data), libraries, device)
