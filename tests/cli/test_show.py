"""`stacker show`, and a test file on its own."""

import numpy as np
import pandas as pd

from stacker import Competition, Folds
from stacker.parallel.threads import thread_workers


def test_what_show_prints_is_python_that_makes_the_candidate(stacker, comp, tmp_path):
    stacker("blend", "linear", "--name", "both")
    status, out, _ = stacker("show")
    assert status == 0
    assert f"{comp['both'].score:.6g}" in out.splitlines()[2]
    new = Competition.from_dir("data", metric="auc", folds=Folds(3), workspace="new", jobs=thread_workers(1))
    exec(out, scope := {"comp": new})
    assert (scope["candidate"].name, scope["candidate"].score) == ("both", comp["both"].score)
    assert "Did you mean 'trees'?" in stacker("show", "tree")[2]


def test_a_test_file_alone_joins_a_blend_with_fixed_weights(stacker, comp):
    comp.submit("public.csv", "trees")
    assert "unscored" in stacker("add", "public", "--test", "public.csv")[1]
    assert stacker("blend", "mean", "linear", "public", "--param", "weights=0.7,0.3", "--name", "mix")[0] == 0
    assert stacker("submit", "mix")[0] == stacker("show", "mix")[0] == stacker("report")[0] == 0
    written = np.loadtxt("submission.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_allclose(written, 0.7 * comp["linear"].test + 0.3 * comp["trees"].test, rtol=1e-5)


def test_a_candidate_whose_test_rows_have_changed_is_still_shown(stacker, comp):
    test = pd.read_csv("data/test.csv")
    test.assign(a=-test["a"]).to_csv("data/test.csv", index=False)
    Competition.from_dir("data", jobs=thread_workers(1))
    assert stacker("submit", "trees")[0] == 2
    assert "models.LightGBM(learning_rate=0.2, n_estimators=20)" in stacker("show", "trees")[1]
