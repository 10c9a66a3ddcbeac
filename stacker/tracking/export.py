"""A candidate as an MLflow pyfunc model."""

import os
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from stacker.core import StackerError
from stacker.tracking.destination import OFFLINE


def export_model(predictor: Any, example_frame: pd.DataFrame, path: str | PathLike[str]) -> Path:
    """Save a picklable object with `predict(frame) -> DataFrame` in a new folder, with a copy of this package."""
    from unittest.mock import patch

    folder = Path(path)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise StackerError(f"{path} already exists. Remove it, or export to a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    settings = OFFLINE | {"MLFLOW_UV_AUTO_DETECT": "false", "MLFLOW_DISABLE_AGENT_HINT": "true"}
    with patch.dict(os.environ, settings), tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        _save(predictor, example_frame.head(5), Path(scratch) / "model")
        (Path(scratch) / "model").replace(folder)
    return folder


def _save(predictor: Any, example: pd.DataFrame, folder: Path) -> None:
    from mlflow.models import ModelSignature, infer_signature, update_model_requirements
    from mlflow.pyfunc import PythonModel, save_model
    from mlflow.types.schema import AnyType, ColSpec, Schema

    class Model(PythonModel):
        def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
            return predictor.predict(model_input)

    # MLflow's typed columns refuse whole numbers for decimals, and missing values for integers and text.
    # The predictor types and checks its input itself.
    inputs = Schema([ColSpec(AnyType(), name, required=False) for name in example.columns])
    save_model(
        folder,
        python_model=Model(),
        signature=ModelSignature(inputs, infer_signature(predictor.predict(example)).inputs),
        input_example=example,
        code_paths=[str(Path(__file__).parents[1])],
    )
    # The model carries this package, which no index does.
    update_model_requirements(str(folder), "remove", ["oof-stacker"])
