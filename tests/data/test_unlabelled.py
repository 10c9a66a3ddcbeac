import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stacker.data import Dataset
from stacker.external import row_matching

KEPT = [True, False, True, True]


def read(y, test=None, **options):
    train = pd.DataFrame({"x": [5, 6, 7, 8], "w": [1, None, 3, 4], "y": y})
    return Dataset.read(train, train[["x", "w"]] if test is None else test, **options)


@pytest.mark.parametrize(
    ("y", "options", "values"),
    [
        ([0.5, np.nan, 1.5, 2.5], {}, [0.5, 1.5, 2.5]),
        (["0.5", "NA", "1.5", "2.5"], {}, [0.5, 1.5, 2.5]),
        (["0", "?", "1", "0"], {"task": "binary"}, [0, 1, 0]),
        (["b", " ", "a", "c"], {}, [1, 0, 2]),
        (["yes", "NA", "no", "no"], {"kinds": ["binary"]}, [1, 0, 0]),
        (pd.array([True, None, False, True], "boolean"), {}, [1, 0, 1]),
        (pd.Categorical([True, None, False, True]), {}, [1, 0, 1]),
    ],
)
def test_rows_without_a_target_are_left_out_with_a_note(y, options, values):
    dataset = read(y, **options)
    assert_array_equal(dataset.target.values[:, 0], values)
    assert (dataset.train["x"].tolist(), dataset.train_ids.tolist()) == ([5, 7, 8], ["0", "2", "3"])
    assert dataset.labelled.tolist() == KEPT
    assert any("1 row of train without a target" in note for note in dataset.notes)


@pytest.mark.parametrize("weight", ["w", [1, np.nan, 3, 4], [1, 3, 4]])
def test_weights_follow_the_labelled_rows(weight):
    assert read([0, None, 1, 1], weight=weight).target.weight.tolist() == [1, 3, 4]


def test_a_target_with_gaps_is_found_when_test_leaves_it_empty():
    test = pd.DataFrame({"x": [1, 2], "w": 1, "y": None})
    assert read([0, None, 1, 1], test).target.task.names == ("y",)


def test_the_mask_is_saved(tmp_path):
    read([0, None, 1, 1]).save(tmp_path)
    assert Dataset.load(tmp_path).labelled.tolist() == KEPT
    assert read([0, 0, 1, 1]).labelled is None


@pytest.mark.parametrize(
    "oof",
    [
        [0.1, np.nan, 0.3, 0.4],
        [0.1, 0.3, 0.4],
        pd.DataFrame({"id": [4, 3, 2, 1], "p": [0.4, 0.3, 0.2, 0.1]}),
        pd.DataFrame({"id": [3, 2, 0], "p": [0.4, 0.3, 0.1]}),
    ],
)
def test_imported_predictions_may_cover_the_unlabelled_rows(oof):
    found = row_matching.read_aligned(oof, read([0, None, 1, 1]), "oof", np.arange(3))
    assert found.iloc[:, 0].tolist() == [0.1, 0.3, 0.4]
