"""`format1/` was written by `make` when the format was new. It is never made again: later releases must read it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stacker import Competition, Folds, blends, models

SAVED = Path(__file__).with_name("format1")
ROWS = pd.DataFrame({"id": range(100, 140), "a": [i % 7 / 2 for i in range(40)], "city": ["Oslo", "Århus"] * 20})
TRAIN, TEST = ROWS[:30].assign(y=lambda frame: frame.a + 2 * (frame.city == "Oslo")), ROWS[30:]


def competition(workspace):
    return Competition(TRAIN, TEST, target="y", metric="rmse", task="regression", folds=Folds(3), workspace=workspace)


def make(workspace):
    comp = competition(workspace)
    comp.train(models.Linear(), name="linear")
    comp.train(models.LightGBM(n_estimators=20, min_data_in_leaf=2), name="lgb")
    comp.blend(blends.Linear(), name="blend")
    comp.store.prune([])


@pytest.fixture
def workspace(tmp_path):
    return shutil.copytree(SAVED, tmp_path / "workspace")


def test_a_workspace_of_format_1_is_opened_blended_and_submitted_without_unpickling(workspace, tmp_path):
    for file in workspace.rglob("*.pkl"):
        file.unlink()
    comp = Competition.open(workspace)
    assert set(comp.leaderboard().name) == {"linear", "lgb", "blend"}
    again = comp.blend(blends.Greedy(), name="again")
    assert again.score < comp["lgb"].score
    for name in ("again", "blend"):
        written = pd.read_csv(comp.submit(tmp_path / "submission.csv", name))
        assert list(written.id) == list(TEST.id)
        assert_allclose(written.y, TEST.a + 2 * (TEST.city == "Oslo"), atol=0.3)


def test_the_same_data_finds_its_candidates_in_it(workspace):
    assert set(competition(workspace).leaderboard().name) == {"linear", "lgb", "blend"}
