"""The object in an exported model's pickle."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
from mlflow.pyfunc import PythonModel

from stacker.data.side_tables import with_newer
from stacker.engine.nodes import unpack
from stacker.engine.upgrades import made_with


class ExportedModel(PythonModel):
    """A pickled predictor and the versions that made it. It unpickles on first use, so a failure can name them."""

    side_tables: Any = None

    def __init__(self, pickled: bytes, versions: Mapping[str, str]) -> None:
        self.pickled, self.versions = pickled, dict(versions)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportedModel, (self.pickled, self.versions)

    def load_context(self, context: Any) -> None:
        """Take the newer side tables that `load_model` got in `model_config`. A request cannot name files."""
        self.side_tables = (context.model_config or {}).get("side_tables")

    @cached_property
    def _predictor(self) -> Any:
        predictor = unpack(self.pickled)
        if not self.side_tables:
            return predictor
        joins = with_newer(predictor.dataset.joins, self.side_tables)
        return replace(predictor, dataset=replace(predictor.dataset, joins=joins))

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        with made_with(self.versions, "The exported model"):
            return self._predictor.predict(model_input)
