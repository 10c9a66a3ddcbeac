import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stacker.core import StackerError
from stacker.data import Dataset

CLASSES = ("binary", "multiclass", "multilabel")


def read(y, sample=None, **options):
    train = pd.DataFrame(y if isinstance(y, dict) else {"y": y}).assign(x=lambda f: f.index, id=lambda f: f.index)
    sample = sample and pd.DataFrame({"id": [100]} | sample)
    return Dataset.read(train, pd.DataFrame({"id": [100], "x": [1]}), sample_submission=sample, **options)


@pytest.mark.parametrize(
    ("y", "kind", "classes", "codes"),
    [
        (["yes", "no", "no"], "binary", ("no", "yes"), [1, 0, 0]),
        ([True, False], "binary", (False, True), [1, 0]),
        (["TRUE", "false"], "binary", (False, True), [1, 0]),
        ([1, -1], "binary", (-1, 1), [1, 0]),
        ([1.0, 0.0], "binary", (0, 1), [1, 0]),
        ([9, 3, 7, 3], "multiclass", (3, 7, 9), [2, 0, 1, 0]),
        (["10", "9", "2"], "multiclass", (2, 9, 10), [2, 1, 0]),
        (["007", "010", "7"], "multiclass", ("007", "010", "7"), [0, 1, 2]),
        (["None", "NA", "null"], "multiclass", ("NA", "None", "null"), [1, 0, 2]),
        (["1", "2", "3+", "3+"], "multiclass", ("1", "2", "3+"), [0, 1, 2, 2]),
        (pd.Categorical(["b", "a"], ["b", "unused", "a"]), "binary", ("a", "b"), [1, 0]),
    ],
)
def test_labels_keep_their_values_and_types(y, kind, classes, codes):
    target = read(y).target
    assert (target.task.kind, repr(target.task.classes)) == (kind, repr(classes))
    assert_array_equal(target.codes, codes)


@pytest.mark.parametrize(
    ("options", "kind", "said"),
    [
        ({}, "multiclass", "few whole numbers"),
        ({"task": "regression"}, "regression", "regression on 'y'"),
        ({"kinds": ("regression",)}, "regression", "regression on 'y'"),
        ({"kinds": CLASSES, "sample": {"y": [5.5]}}, "multiclass", "3 classes"),
        ({"kinds": ("regression", "binary", "multiclass")}, "regression", "metric orders"),
        ({"sample": {"y": [5.5]}}, "regression", "fractions"),
        ({"sample": {"y_3": [0.3], "y_7": [0.3], "y_9": [0.3]}}, "multiclass", "column for each"),
    ],
)
def test_few_whole_numbers_follow_the_task_the_metric_and_the_sample(options, kind, said):
    dataset = read([3, 7, 9, 3], **options)
    assert dataset.target.task.kind == kind
    assert said in dataset.notes[0]


@pytest.mark.parametrize("y", [[0.5, 1.0, 2.0], list(range(21))])
def test_fractions_and_many_numbers_are_regression(y):
    target = read(y).target
    assert target.task.is_regression
    assert_array_equal(target.values[:, 0], y)


@pytest.mark.parametrize(
    ("b", "options", "kind"),
    [
        ([1, 1, 0], {}, "multilabel"),
        ([1, 1, 0], {"kinds": ["regression"]}, "regression"),
        ([1, 2, 3], {}, "regression"),
    ],
)
def test_several_targets_are_multilabel_or_regression(b, options, kind):
    target = read({"a": [0, 1, 0], "b": b}, {"b": [0], "a": [0]}, **options).target
    assert (target.task.kind, target.task.names) == (kind, ("a", "b"))
    assert_array_equal(target.values, np.transpose([[0, 1, 0], b]))


def test_the_class_that_the_sample_names_is_the_positive_one():
    target = read(["good", "bad", "good"], {"y_bad": [0.5]}).target
    assert target.task.classes == ("good", "bad")
    assert_array_equal(target.codes, [0, 1, 0])


def test_a_word_among_numbers_is_a_class_once_the_task_says_so():
    assert read(["1", "None", "2"], task="multiclass").target.task.classes == ("1", "2", "None")


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (["a", "a"], {}, "only one value or class, 'a'"),
        ([None, None], {}, "No row of train has a value"),
        ([1.5, 2.5, np.inf], {}, "first is row 3"),
        ([None, 1.5, 2.5, np.inf], {}, "first is row 4"),
        (["0.5", "1.5", "about 2"], {}, "row 3, which holds 'about 2'"),
        (["Yes", "no", "yes"], {}, "both 'Yes' and 'yes'"),
        (["a", "b"], {"task": "regression"}, "cannot be regression"),
        ([1, 2, 3], {"task": "binary"}, "cannot be binary"),
        ([1, 2], {"task": "regresion"}, "Did you mean 'regression'"),
        (np.arange(50) / 7, {"kinds": CLASSES}, "50 classes in only 50 rows"),
        (np.arange(2001), {"task": "multiclass"}, "2,001 classes, and the limit is 2,000"),
        ({"a": [*"xyz"], "b": [1, 2, 3]}, {"target": ["a", "b"]}, "one at a time"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(y, options, cause):
    with pytest.raises(StackerError, match=cause):
        read(y, **options)
