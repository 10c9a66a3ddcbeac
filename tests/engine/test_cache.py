"""The cache is never stale, from a script, a notebook or a helper module."""

import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stacker
from stacker import Competition, Folds, StackerError, models
from tests.samples import frames, write_folder

TRAIN, TEST, _ = frames("regression")
LINE = models.Function(lambda frame, y: lambda new: 20 + new["a"])


def competition(workspace, train=TRAIN, test=TEST):
    return Competition(train, test, target="y", folds=Folds(2), workspace=workspace, jobs=1)


CELL = """
from sklearn.base import BaseEstimator, RegressorMixin

class Flat(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        from edited_helper import level
        return [level() + OFFSET + {}] * len(X)
"""


def test_edits_in_a_live_notebook_retrain_and_old_candidates_keep_their_code(tmp_path, monkeypatch, request):
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("edited_helper", None))
    helper, comp, notebook = tmp_path / "edited_helper.py", competition(tmp_path), {"__name__": "__main__", "OFFSET": 0}
    helper.write_text("def level(): return 1")
    exec(CELL.format(0), notebook)
    made = []
    for edit in (
        lambda: None,
        lambda: notebook.update(OFFSET=10),
        lambda: exec(CELL.format(100), notebook),
        lambda: helper.write_text("def level(): return 1000") and importlib.reload(sys.modules["edited_helper"]),
    ):
        edit()
        made.append(comp.train(notebook["Flat"](), name="flat"))
        made[0].predict(TEST)
    exec("# The cell is run again.\n" + CELL.format(100), notebook)
    assert comp.train(notebook["Flat"](), name="flat").record.created == made[-1].record.created
    helper.unlink()
    del sys.modules["edited_helper"]
    assert [c.test[0] for c in made] == [c.predict(TEST)[0] for c in made] == [1, 11, 111, 1110]


SCRIPT = """
import json
import helper
import stacker
from stacker import blends, models, tracking

tracking.Tracker.notify = lambda self: None
comp = stacker.Competition.from_dir("data", folds=stacker.Folds(2), jobs=1)
made = [comp.train(models.Function(lambda frame, y: lambda new: new["a"] * 0 + OWN), name="own")]
made += [comp.train(models.Function(helper.fit), name="helped"), comp.blend(blends.Linear(), name="blend")]
print(json.dumps({c.name: [c.record.created, float(c.test[0])] for c in made}))
"""


def test_a_script_without_a_guard_retrains_only_what_was_edited_and_outlives_an_upgrade(tmp_path):
    def run(script, level):
        (tmp_path / "recipe.py").write_text(script)
        (tmp_path / "helper.py").write_text(f"def fit(frame, y): return lambda new: new['a'] * 0 + {level}")
        return json.loads(subprocess.check_output([sys.executable, "-B", "recipe.py"], cwd=tmp_path))

    write_folder(tmp_path / "data", "regression")
    first = run(SCRIPT.replace("OWN", "1"), 2)
    assert run("# A comment.\n" + SCRIPT.replace("OWN", "1"), 2) == first
    edited = run(SCRIPT.replace("OWN", "1"), 3)
    assert (edited["own"], first["helped"][1], edited["helped"][1]) == (first["own"], 2, 3)
    assert edited["blend"][0] != first["blend"][0]

    upgraded = Path(shutil.copytree(Path(stacker.__file__).parent, tmp_path / "stacker"))
    for file in ("__init__.py", "folds/splitting.py"):
        (upgraded / file).write_text((upgraded / file).read_text() + '\n__version__ = "99"\n')
    opening = SCRIPT.partition("made =")[0] + "assert stacker.__version__ == '99'\n"
    rest = "comp.submit('s.csv', comp.blend(blends.Greedy(), name='new'))\nprint(comp.leaderboard().name.to_json())"
    assert set(run(opening + rest, 3).values()) == {"own", "helped", "blend", "new"}
    assert_allclose(pd.read_csv(tmp_path / "s.csv").y, 3)


@pytest.mark.parametrize(
    "test", [TEST[::-1], TEST.assign(a=TEST.a + 1), TEST[:7], TEST.assign(id=TEST.id.values[::-1])]
)
def test_a_changed_test_file_gives_the_right_prediction_for_each_id(tmp_path, test):
    competition(tmp_path).train(LINE, name="line")
    comp = competition(tmp_path, test=test)
    with pytest.raises(StackerError):
        comp.submit(tmp_path / "s.csv", "line")
    comp.train(LINE, name="line")
    written = pd.read_csv(Competition.open(tmp_path).submit(tmp_path / "s.csv"), index_col="id")
    assert_allclose(written.y[test.id], 20 + test.a, rtol=1e-6)


def test_two_data_sets_in_one_workspace_never_mix(tmp_path):
    mean = models.Function(lambda frame, y: lambda new: new["a"] * 0 + y.mean())
    first = competition(tmp_path).train(mean, name="mean")
    other = competition(tmp_path, TRAIN.assign(y=TRAIN.y + 100))
    assert other.leaderboard().empty
    assert_allclose(other.train(mean, name="mean").test, first.test + 100, rtol=1e-6)
    assert competition(tmp_path)["mean"].record.created == first.record.created
