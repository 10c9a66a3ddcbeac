"""What to train, and the key that its result is stored under."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from stacker.core import FeatureStep, Model, StackerError
from stacker.engine.competition_data import CompetitionData
from stacker.features import as_step
from stacker.models import as_model
from stacker.store import keys
from stacker.store.origins import release, versions

# Every model depends on these, if only through the feature steps. Its own libraries are added to them.
_SHARED = ("python", "stacker", "numpy", "pandas", "scipy", "scikit-learn", "lightgbm", "coreforecast", "holidays")


@dataclass(frozen=True, eq=False)
class Spec:
    """A model with its feature steps and seed.

    refit : the share of the test prediction that comes from one more model, fitted on all rows
    """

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
        return self.model.layers

    @property
    def is_built_in(self) -> bool:
        """Whether none of the user's code makes or is handed its tables, so that other candidates may share them."""
        return self.model.is_built_in and all(getattr(step, "is_built_in", False) for step in self.features)

    def columns(self, data: CompetitionData) -> dict[str, list[str]]:
        """The digests of the original columns that it can see."""
        first: Any = next(iter(self.features), None)
        if self.model.reads_columns or not getattr(first, "picks_columns", False):
            return data.columns
        used = {column.source or column.name for column in first(data.train.take(data.splits.covered[:1])).columns}
        return {name: digests for name, digests in data.columns.items() if name in used}

    def key(self, data: CompetitionData, device: str) -> str:
        """The cache key. The rows, target, folds and metric are not in it: they pick the store."""
        own = [name for library in self.model.libraries for name in library.packages]
        libraries = {name: versions().get(name) or release(name) or "" for name in (*_SHARED, *own)}
        key = keys.model_key(self, self.columns(data), libraries, device)
        table = data.original_table if self.model.uses_original else None
        return key if table is None else keys.key_with_original(key, data.original_key, table.frame)
