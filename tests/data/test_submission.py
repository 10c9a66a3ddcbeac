import sys

import numpy as np
import pandas as pd
import pytest

from stacker.core import StackerError
from stacker.data import Dataset, read_frame, write_submission

THREE = np.array([[0.5, 0.25, 0.25], [0.0, 0.0, 1.0]])
ONE = np.array([[0.25], [1.0]])


def read(y, sample, ids=("a", "b"), **options):
    """Test holds the ids in order, and the sample in reverse."""
    train = pd.DataFrame({"key": [f"t{i}" for i in range(len(y))], "x": range(len(y)), "Status": y})
    test = pd.DataFrame({"key": ids, "x": 1})
    sample = sample and pd.DataFrame({"key": ids[::-1]} | sample)
    return Dataset.read(train, test, sample_submission=sample, id="key", **options)


def text(frame):
    return " ".join(frame.to_csv(index=False).splitlines())


@pytest.mark.parametrize(
    ("y", "sample", "answer", "form", "expected"),
    [
        ([0.5, 1, 2], {"Status": 0}, ONE, "values", "key,Status b,1.0 a,0.25"),
        ([0.5, 1, 2], {"Predicted": 0}, ONE * 4, "labels", "key,Predicted b,4 a,1"),
        ([True, False], {"Status": False}, ONE, "probabilities", "key,Status b,1.0 a,0.25"),
        ([True, False], {"Status": 0.5}, [[0], [1]], "labels", "key,Status b,True a,False"),
        ([True, False], {"Status": "false"}, [[0], [1]], "labels", "key,Status b,true a,false"),
        ([-1, 1], {"STATUS": 1}, [[0], [1]], "labels", "key,STATUS b,1 a,-1"),
        (["n", "y"], {"y": 0, "n": 0}, ONE, "probabilities", "key,y,n b,1.0,0.0 a,0.25,0.75"),
        (
            ["C", "CL", "D"],
            {"Status_CL": 0, "Status_D": 0, "Status_C": 0},
            THREE,
            "probabilities",
            "key,Status_CL,Status_D,Status_C b,0.0,1.0,0.0 a,0.25,0.25,0.5",
        ),
        (
            [1, 2, 11],
            {"11": 0, "5": 0, "2": 0, "1": 0},
            THREE,
            "probabilities",
            "key,11,5,2,1 b,1.0,0.0,0.0,0.0 a,0.25,0.0,0.25,0.5",
        ),
        ([*"pqr"], {"p": 0, "q": 0, "r": 0}, [[2], [0]], "labels", "key,p,q,r b,1,0,0 a,0,0,1"),
        ([*"pqr"], {"Status": "p q"}, [[2, 0], [1, 2]], "top_k", "key,Status b,q r a,r p"),
        (["None", "NA", "null"], {"Status": "NA"}, [[0], [1]], "labels", "key,Status b,None a,NA"),
        ([*"pqr"], None, THREE, "probabilities", "key,p,q,r a,0.5,0.25,0.25 b,0.0,0.0,1.0"),
        ([0, 1], None, ONE, "probabilities", "key,Status a,0.25 b,1.0"),
    ],
)
def test_a_submission_has_the_samples_columns_ids_and_order(y, sample, answer, form, expected):
    assert text(read(y, sample).submission(np.array(answer), form)) == expected


def test_other_rows_get_the_same_columns():
    dataset = read(["n", "y"], {"y": 0, "n": 0})
    assert text(dataset.submission(ONE[:1], "probabilities", np.array(["007"]))) == "key,y,n 007,0.25,0.75"


def test_several_targets_follow_the_samples_order():
    train = pd.DataFrame({"id": [0, 1, 2], "x": 1, "a": [1, 2, 3], "b": [4, 5, 6]})
    sample = pd.DataFrame({"id": [0], "b": [0], "a": [0]})
    dataset = Dataset.read(train, train[["id", "x"]][:1], sample_submission=sample)
    assert text(dataset.submission(np.array([[1.5, 4.5]]), "values")) == "id,b,a 0,4.5,1.5"


def test_without_an_id_in_test_the_samples_ids_are_copied():
    train, sample = pd.DataFrame({"x": [5, 6], "label": [0, 1]}), pd.DataFrame({"ImageId": [1, 2], "Label": 0})
    dataset = Dataset.read(train, train[["x"]], sample_submission=sample)
    assert text(dataset.submission(ONE, "probabilities")) == "ImageId,Label 1,0.25 2,1.0"


@pytest.mark.parametrize(
    ("y", "sample", "metric"),
    [
        ([0.5, 1, 2], {"Status": 0}, "rmse"),
        ([0, 1], {"Status": 0.5}, "auc"),
        ([0, 1], {"Status": 0}, "auc"),
        ([0, 1], {"Status": [0, 1]}, "accuracy"),
        ([True, False], {"Status": False}, "accuracy"),
        ([*"pqr"], {"Status": "p"}, "accuracy"),
        ([*"pqr"], {"Status": "p q r"}, "map@3"),
        ([*"pqr"], {"p": 0, "q": 0, "r": 0}, "logloss"),
        ([*"pqr"], None, "logloss"),
    ],
)
def test_the_default_metric_suits_the_sample(y, sample, metric):
    assert read(y, sample).default_metric == metric


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        ({"key": ["a", "z"], "Status": 0}, "ids that test lacks: 'z'"),
        ({"key": ["a"], "Status": 0}, "ids that the sample submission lacks: 'b'"),
        ({"key": ["a", "a"], "Status": 0}, "duplicate ids: 'a'"),
        ({"p": 0, "q": 0}, "none for the target 'Status' or each of its classes"),
    ],
)
def test_a_sample_that_does_not_fit_is_refused_on_reading(sample, cause):
    with pytest.raises(StackerError, match=cause):
        read([*"pqr"], sample)


def test_a_metric_that_does_not_fit_the_sample_is_refused():
    with pytest.raises(StackerError, match="probability for each of 3 classes"):
        read([*"pqr"], {"Status": "p"}).check_form("probabilities")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [([[0.5]], "1 predictions for 2"), ([[0.5], [np.nan]], "missing"), ([[0.5], [2]], "outside"), (THREE, "3 columns")],
)
def test_bad_predictions_are_never_submitted(answer, cause):
    with pytest.raises(StackerError, match=cause):
        read([0, 1], None).submission(np.array(answer), "probabilities")


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.zip", "out.parquet"])
@pytest.mark.parametrize("ids", [("007", "7"), ("0001_01", "NA"), ("9223372036854775809", "9223372036854775808")])
def test_ids_come_back_exactly(tmp_path, name, ids):
    write_submission(read([0, 1], {"Status": 0}, ids).submission(ONE, "probabilities"), tmp_path / name)
    assert read_frame(tmp_path / name).to_dict("list") == {"key": list(ids[::-1]), "Status": [1.0, 0.25]}


def test_a_failed_write_leaves_the_old_file(write, tmp_path):
    class Unwritable:
        def __str__(self):
            raise OSError(28, "No space left on device")

    path = write("out.csv", "old")
    with pytest.raises(StackerError, match="No space left"):
        write_submission(pd.DataFrame({"id": ["a", Unwritable()]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_compression_that_is_not_installed_is_refused(tmp_path, monkeypatch):
    for module in ("zstandard", "compression.zstd", "backports.zstd"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(StackerError, match=r"not installed\. Use \.gz"):
        write_submission(pd.DataFrame({"y": [1]}), tmp_path / "s.csv.zst")
    assert not list(tmp_path.iterdir())
