"""A candidate as an MLflow pyfunc model."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from stacker.core import StackerError
from stacker.engine.nodes import pack
from stacker.parallel.child_process import import_path, set_environment
from stacker.store.origins import versions
from stacker.tracking.destination import OFFLINE, mlflow_version

_TRIAL = """
import pickle, sys
sys.path[:], before = sys.argv[1:], set(sys.modules)
predictor, example = pickle.load(sys.stdin.buffer)
predictor.predict(example)
loaded = set(sys.modules)
if processes := sys.modules.get("stacker.parallel.processes"):
    # On macOS a worker has predicted with PyTorch. A job that names it goes to the same worker.
    loaded |= processes.local_workers(1).submit(lambda *_: set(sys.modules), None, "torch", threads=1).result()
print("\\n", *{name.partition(".")[0] for name in loaded - before})
"""


def export_model(predictor: Any, example_frame: pd.DataFrame, path: str | PathLike[str]) -> Path:
    """Save a picklable object with `predict(frame) -> DataFrame` in a new folder, with a copy of this package."""
    folder = Path(path).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise StackerError(f"{path} already exists. Remove it, or export to a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _offline_mlflow(), tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        _save(predictor, example_frame.head(5), Path(scratch) / "model")
        if folder.exists():
            folder.rmdir()
        (Path(scratch) / "model").replace(folder)
    return folder


@contextmanager
def _offline_mlflow() -> Iterator[None]:
    """Import MLflow and keep it offline and quiet for a block. Then restore the user's environment and log level."""
    mlflow_version()
    mlflow_log = logging.getLogger("mlflow")
    with ExitStack() as undo:
        undo.callback(set_environment, dict(os.environ))
        os.environ.update(OFFLINE, MLFLOW_UV_AUTO_DETECT="false", MLFLOW_DISABLE_AGENT_HINT="true")
        import mlflow  # noqa: F401 (importing it sets its logger's level)

        undo.callback(mlflow_log.setLevel, mlflow_log.level)
        mlflow_log.setLevel(logging.ERROR)
        yield


def _save(predictor: Any, example: pd.DataFrame, folder: Path) -> None:
    from mlflow.models import ModelSignature, infer_signature
    from mlflow.pyfunc import save_model
    from mlflow.types.schema import AnyType, ColSpec, Schema

    from stacker.tracking.pyfunc import ExportedModel

    # MLflow's typed columns refuse whole numbers for decimals, and missing values for integers and text.
    # The predictor types and checks its input itself.
    inputs = Schema([ColSpec(AnyType(), name, required=False) for name in example.columns])
    save_model(
        folder,
        python_model=ExportedModel(pack(predictor), versions()),
        signature=ModelSignature(inputs, infer_signature(predictor.predict(example)).inputs),
        input_example=example,
        model_config={"side_tables": []},
        code_paths=[str(Path(__file__).parents[1])],
        pip_requirements=_requirements(predictor, example),
    )


def _requirements(predictor: Any, example: pd.DataFrame) -> list[str]:
    """Pin the libraries that a new interpreter imports to predict. The model carries its own copy of this package.

    MLflow's own inference would name this package in place of the libraries that it depends on.
    """
    import cloudpickle

    command, content = [sys.executable, "-c", _TRIAL, *import_path()], cloudpickle.dumps((predictor, example))
    trial = subprocess.run(command, input=content, capture_output=True)
    if trial.returncode:
        cause = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise StackerError(f"The model cannot predict in a new process ({cause}). Make its code importable.")
    modules = set(trial.stdout.splitlines()[-1].decode().split()) - {"stacker"}
    distributions = metadata.packages_distributions()
    names = {"cloudpickle", *(name for module in modules for name in distributions.get(module, ()))}
    return [f"{name}=={metadata.version(name).partition('+')[0]}" for name in sorted(names)]
