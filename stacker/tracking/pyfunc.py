"""The object in an exported model's pickle."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pandas as pd
from mlflow.pyfunc import PythonModel

from stacker.engine.nodes import unpack
from stacker.engine.upgrades import made_with


class ExportedModel(PythonModel):
    """A pickled predictor and the versions that made it. It unpickles on first use, so a failure can name them."""

    def __init__(self, pickled: bytes, versions: Mapping[str, str]) -> None:
        self.pickled, self.versions = pickled, dict(versions)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportedModel, (self.pickled, self.versions)

    @cached_property
    def _predictor(self) -> Any:
        return unpack(self.pickled)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        with made_with(self.versions, "The exported model"):
            return self._predictor.predict(model_input)
