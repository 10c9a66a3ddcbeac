"""Boosters and estimators read a dict of class weights by one rule."""

import numpy as np
import pytest

from stacker.core import Target, Task
from stacker.models.class_weights import class_weights


@pytest.mark.parametrize(
    ("classes", "given", "expected"),
    [
        ((1, 2), {1: 5}, [5, 1]),
        ((1, 2), {"1": 5}, [5, 1]),
        (("1", "2"), {1: 5}, [5, 1]),
        ((1, 2), {0: 3, 1: 5}, [3, 5]),
        (("no", "yes"), {1: 5}, [1, 5]),
    ],
)
def test_a_key_is_a_label_in_either_spelling_before_it_is_a_position(classes, given, expected):
    target = Target(Task("binary", classes), np.array([[0.0], [1.0]]))
    assert class_weights(given, target).tolist() == expected
