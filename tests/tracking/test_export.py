import json
import os
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest

from stacker import Competition, StackerError, blends, models
from stacker.tracking import export_model
from tests.samples import frames


def test_the_exported_model_is_served_with_the_same_numbers(tmp_path, mlflow_command, port):
    train, test, _ = frames("regression")
    comp = Competition(train, test, folds=3, workspace=tmp_path / "workspace", jobs=1)
    comp.train(models.LightGBM(n_estimators=20), name="lgb")
    comp.train(models.Linear(), name="linear")
    mix = comp.blend(blends.FWLS(meta=["b"]), name="mix")
    comp.opened.tracker.close()

    environment, folder = dict(os.environ), tmp_path / "model"
    mix.export_model(folder)
    assert dict(os.environ) == environment
    requirements = (folder / "requirements.txt").read_text()
    assert "lightgbm==" in requirements and "stacker" not in requirements + (folder / "conda.yaml").read_text()
    assert (folder / "code" / "stacker" / "__init__.py").exists()

    rows = [
        {"id": 1, "a": 2, "b": None, "tenure": None, "city": "Quito"},
        {"id": 2, "a": None, "b": 0.5, "tenure": 3, "city": None},
        {"id": 3, "a": 1, "b": -1, "tenure": 7, "city": "Oslo"},
    ]
    body, headers = json.dumps({"dataframe_records": rows}).encode(), {"Content-Type": "application/json"}
    with (
        mlflow_command("models", "serve", "--model-uri", folder, "--env-manager", "local"),
        urlopen(Request(f"http://127.0.0.1:{port}/invocations", body, headers)) as response,
    ):
        served = pd.DataFrame(json.load(response)["predictions"])
    np.testing.assert_allclose(served["y"], mix.predict(pd.DataFrame(rows)), rtol=1e-6)


def test_exporting_never_overwrites_a_folder(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(StackerError, match="already exists"):
        export_model(None, pd.DataFrame(), tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
