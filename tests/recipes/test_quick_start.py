import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score


def test_the_quick_start_submits_a_useful_prediction_for_the_demo_data(run):
    run("demo_data", "experiments/demo_data")
    run("quick_start")
    submission, sample = pd.read_csv("submission.csv"), pd.read_csv("experiments/demo_data/sample_submission.csv")
    assert list(submission) == list(sample) and submission["id"].equals(sample["id"])
    assert r2_score(load_diabetes().target[submission["id"]], submission["progression"]) > 0.25


def test_the_demo_data_can_be_written_again_but_never_over_other_data(run, tmp_path):
    run("demo_data", tmp_path)
    run("demo_data", tmp_path)
    (tmp_path / "train.csv").write_text("mine")
    with pytest.raises(SystemExit):
        run("demo_data", tmp_path)
    assert (tmp_path / "train.csv").read_text() == "mine"
