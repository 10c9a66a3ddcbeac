"""The main job, in processes of its own."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stacker.tracking.destination import OFFLINE
from tests import samples


def command(folder, *arguments):
    words = [sys.executable, "-m", "stacker", *arguments]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A finished run whose workspace has been moved, and whose training file is gone."""
    folder = tmp_path_factory.mktemp("run")
    samples.write_folder(folder / "data", n=150)
    out = command(folder, "run", "data", "--metric", "auc", "--budget", "8s", "--folds", "2", "--group", "tenure")
    assert "* recommended" in out
    shutil.move(folder / "experiments", folder / "moved")
    (folder / "data/train.csv").unlink()
    return folder


def test_predicting_the_test_file_gives_the_submission(folder):
    command(folder, "predict", "data/test.csv", "--workspace", "moved")

    submission, predictions = (pd.read_csv(folder / name) for name in ("submission.csv", "predictions.csv"))
    assert list(submission) == ["id", "y"]
    assert_allclose(predictions, submission, atol=1e-6)


def test_mlflow_holds_every_candidate_with_the_leaderboards_score(folder, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    from mlflow import MlflowClient

    rows = json.loads(command(folder, "leaderboard", "--json", "--workspace", "moved"))
    client = MlflowClient(f"sqlite:///{folder}/moved/mlflow.db")
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])

    scores = {run.info.run_name: run.data.metrics.get("cv_score") for run in runs}
    assert rows
    assert {row["name"]: row["score"] for row in rows}.items() <= scores.items()
