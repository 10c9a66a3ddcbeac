"""`Seeds` has one result, whether its seeds are stored one by one or fitted in one job."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stacker import Competition, Folds, models
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from tests.samples import frames

STOPPING = models.LightGBM(learning_rate=0.5, min_child_samples=5, num_leaves=6)


@pytest.mark.parametrize(
    ("model", "metric", "low", "folds"),
    [
        (STOPPING, "rmse", 0, Folds(3, time="tenure")),
        (models.Bagged(STOPPING, 2), "rmse", 0, Folds(2)),
        (models.Seeds(STOPPING, 2), "rmse", 0, Folds(2, time="tenure")),
        (STOPPING, "rmsle", 20, Folds(2)),
        (STOPPING, "rmsle", 21, Folds(2)),
    ],
)
def test_train_and_train_all_agree(model, metric, low, folds):
    train, test, _ = frames("regression", n=150)
    train["y"] = np.maximum(train["y"] - low, 1e-3 * (low % 2))
    first, second = (
        Competition(train, test, metric=metric, folds=folds, workspace=Workspace.in_memory(), jobs=thread_workers(1))
        for _ in range(2)
    )

    stored, whole = first.train(models.Seeds(model, 3)), second.train_all({"seeds": models.Seeds(model, 3)})[0]

    assert stored.record.key == whole.record.key
    assert_allclose(stored.oof, whole.oof, atol=1e-5)
    assert_allclose(stored.test, whole.test, atol=1e-5)
    assert stored.record.rounds == whole.record.rounds
    assert stored.record.params == pytest.approx(whole.record.params)
    assert stored.record.importance == pytest.approx(whole.record.importance)
