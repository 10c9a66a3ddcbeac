"""What `ExtraRows` keeps of the rows that it is given."""

import numpy as np
from numpy.testing import assert_allclose

from stacker import Competition, Folds, models
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from tests.samples import cross_fit, frames, problem_of


def derive(frame):
    return frame.assign(double=2 * frame["a"], rank=frame["a"].rank(), b=frame["b"].fillna(frame["b"].median()))


def test_columns_that_the_user_supplied_are_not_derived_again():
    (train, test, _), seen = frames("regression", n=60), []
    comp = Competition(train, test, folds=Folds(2), workspace=Workspace.in_memory(), jobs=thread_workers(1))
    raw = frames("regression", n=9, seed=1)[0].set_axis(range(100, 109))

    def fit(frame, y):
        seen.append(frame[-9:])
        return lambda new: np.zeros(len(new))

    for extra in (raw, raw.assign(double=7.0, rank=8.0)):
        cross_fit(comp.with_features(derive).opened.data, models.ExtraRows(models.Function(fit), extra))

    assert_allclose(seen[0][["double", "rank", "b"]], np.c_[2 * raw["a"], np.full(9, np.nan), raw["b"]])
    assert_allclose(seen[-1][["double", "rank", "b"]], np.c_[np.full((9, 2), [7, 8]), raw["b"]])


def test_only_true_duplicates_and_rows_without_a_target_are_dropped():
    train, test, _ = frames("regression", n=60)
    train, test = train.assign(day=20230128), test.assign(day=20230128)
    extra = train.assign(day=20230129, y=train["y"].mask(train.index < 4))

    record = cross_fit(problem_of(train, test), models.ExtraRows(models.KNN(), extra)).record

    assert record.params["extra_rows_dropped"] == 4
