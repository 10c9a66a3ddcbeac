import json
import os
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from stacker.core import StackerError
from stacker.tracking import export_model


def test_the_exported_model_is_served_with_the_same_numbers(tmp_path, mlflow_command, port):
    train = pd.DataFrame({"n": [1, 2, 3, 4], "x": [0.5, 1.5, 0.1, 0.7], "city": pd.Categorical(list("abab"))})
    steps = make_column_transformer((SimpleImputer(), ["n", "x"]), (OneHotEncoder(handle_unknown="ignore"), ["city"]))
    pipeline = make_pipeline(steps, Ridge()).fit(train, [1, 3, 2, 5])

    class Predictor:
        def predict(self, frame):
            return pd.DataFrame({"y": pipeline.predict(frame.astype({"n": float, "x": float, "city": object}))})

    environment, folder = dict(os.environ), tmp_path / "model"
    export_model(Predictor(), train, folder)
    assert dict(os.environ) == environment
    requirements = (folder / "requirements.txt").read_text()
    assert "scikit-learn==" in requirements and "stacker" not in requirements + (folder / "conda.yaml").read_text()
    assert (folder / "code" / "stacker" / "__init__.py").exists()

    rows = [{"n": None, "x": 2, "city": "unseen"}, {"n": 3, "x": None, "city": None}, {"n": 1, "x": 1, "city": "a"}]
    body, headers = json.dumps({"dataframe_records": rows}).encode(), {"Content-Type": "application/json"}
    with (
        mlflow_command("models", "serve", "--model-uri", folder, "--env-manager", "local"),
        urlopen(Request(f"http://127.0.0.1:{port}/invocations", body, headers)) as response,
    ):
        served = pd.DataFrame(json.load(response)["predictions"])
    np.testing.assert_allclose(served, Predictor().predict(pd.DataFrame(rows)), rtol=1e-12)


def test_exporting_never_overwrites_a_folder(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(StackerError, match="already exists"):
        export_model(None, pd.DataFrame(), tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
