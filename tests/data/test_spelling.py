import numpy as np
import pandas as pd
import pytest

from stacker.data import Dataset

CLASSES = ("binary", "multiclass", "multilabel")
LABELS = [
    ["1.1", "1.10", "2.1"],
    ["1.1", "1.10"],
    ["0.50", "1.50", "2.50"],
    ["5%", "10%", "20%"],
    ["(1)", "(2)", "(3)"],
    ["-1", "+1"],
    ["0.0", "1.0"],
    ["10", "1e1", "2e1"],
    ["FALSE", "TRUE"],
    [" <=50K", " >50K"],
]


@pytest.fixture
def read(write):
    def read(labels, sample=None, **options):
        train = pd.DataFrame({"id": range(12), "x": 1, "y": np.resize(labels, 12)})
        sample = sample and pd.DataFrame({"id": range(len(labels))} | sample)
        path = write("train.csv", train.to_csv(index=False))
        return Dataset.read(path, train[["id", "x"]][: len(labels)], sample_submission=sample, **options)

    return read


def written(dataset, answer, form="labels"):
    return [line.partition(",")[2] for line in dataset.submission(answer, form).to_csv(index=False).splitlines()]


@pytest.mark.parametrize("labels", LABELS)
def test_labels_come_back_as_written(read, labels, tmp_path):
    read(labels, kinds=CLASSES).save(tmp_path)
    assert written(Dataset.load(tmp_path), np.arange(len(labels))) == ["y", *labels]


@pytest.mark.parametrize("labels", [labels for labels in LABELS if len(labels) == 3])
@pytest.mark.parametrize("with_sample", [False, True])
def test_class_columns_are_named_as_written(read, labels, with_sample):
    dataset = read(labels, dict.fromkeys(labels[::-1], 0)) if with_sample else read(labels, kinds=CLASSES)
    assert dataset.submission(np.eye(3), "probabilities")[labels].to_numpy().tolist() == np.eye(3).tolist()


def test_ordinal_levels_come_back_as_written(read):
    dataset = read(["5%", "10%", "20%"], kinds=("regression", "binary", "multiclass"))
    assert written(dataset, np.array([20.0, 5.0, 10.0])) == ["y", "20%", "5%", "10%"]


@pytest.mark.parametrize(
    ("labels", "shown", "expected"),
    [
        (["0.0", "1.0"], "0", ["0", "1"]),
        (["FALSE", "TRUE"], "false", ["false", "true"]),
        ([" a", " b"], "a", ["a", "b"]),
    ],
)
def test_the_samples_plainer_spelling_wins(read, labels, shown, expected):
    assert written(read(labels, {"y": shown}), np.arange(2))[1:] == expected


def test_spellings_of_one_number_are_merged_where_they_are_no_classes(read):
    assert read(["1", "1.0", "2", "3.0"]).target.task.classes == (1, 2, 3)
    assert read(["1.1", "1.10", "2.1"], kinds=["regression"]).target.values[:3, 0].tolist() == [1.1, 1.1, 2.1]


@pytest.mark.parametrize(
    ("labels", "sample", "classes"),
    [
        (["yes", "no", "NA"], {"y": 0.5}, ("no", "yes")),
        (["a", "b", "c", "NA"], {"a": 0, "b": 0, "c": 0}, ("a", "b", "c")),
        (["EU", "AS", "NA"], {"y": "EU"}, ("AS", "EU", "NA")),
        (["1", "2", "None"], {"y": "None"}, ("1", "2", "None")),
    ],
)
def test_the_sample_tells_whether_na_is_a_class(read, labels, sample, classes):
    assert read(labels, sample).target.task.classes == classes


@pytest.mark.parametrize("with_sample", [False, True])
def test_class_columns_keep_their_padding(write, with_sample):
    train = write("train.csv", "id,x,y\n0,1,bus \n1,2, car\n2,3,van\n")
    sample = write("sample.csv", "id,bus , car,van\n9,0,0,0\n") if with_sample else None
    dataset = Dataset.read(train, pd.DataFrame({"id": [9], "x": 1}), sample_submission=sample)
    found = dataset.submission(np.array([[0.5, 0.3, 0.2]]), "probabilities")
    assert found.to_csv(index=False).splitlines() == ["id,bus , car,van", "9,0.5,0.3,0.2"]
