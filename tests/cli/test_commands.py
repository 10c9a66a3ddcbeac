import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stacker import blends
from stacker.cli.commands import BLENDS
from tests import samples


def rewrite(file, change):
    change(pd.read_csv(file)).to_csv(file, index=False)


@pytest.mark.parametrize(
    ("arguments", "change", "message"),
    [
        ("run nowhere", None, "nowhere"),
        ("run data --metric acu", None, "Did you mean 'auc'"),
        ("run data --metric rmse", None, "this task is binary"),
        ("run data --target Why", None, "no target column 'Why'"),
        ("run data --group town", None, "'town' is not in train"),
        ("run data --time city", None, "dates or numbers"),
        ("run data --folds 1", None, "2 or more"),
        ("run data --budget soon", None, "90s"),
        ("run data --holdout 2", None, "between 0 and 1"),
        ("run data --device tpu", None, "'cuda'"),
        ("run data --out data", None, "cannot be written"),
        ("run data --workspace data/train.csv", None, "is a file"),
        ("run data", lambda train: train.assign(y="yes"), "'yes'"),
        ("run data", lambda train: train.assign(id=train["id"] // 2), "duplicate ids"),
        ("run data", lambda train: train.rename(columns={"y": "u"}).assign(v=1), "ambiguous"),
        *((name, None, "no competition") for name in ("leaderboard", "submit", "report", "blend", "prune", "ui")),
    ],
)
def test_bad_input_exits_2_with_one_message(stacker, arguments, change, message):
    samples.write_folder(Path("data"))
    if change:
        rewrite("data/train.csv", change)

    status, out, err = stacker(*arguments.split())

    assert (status, out, err.count("Error: ")) == (2, "", 1)
    assert message in err.splitlines()[-1]
    assert not Path("submission.csv").exists()


def test_mistakes_in_a_workspace_exit_2_and_name_the_fix(stacker, comp):
    Path("short.csv").write_text("id,a\n1,2\n")
    mistakes = {
        "submit lineal": "Did you mean 'linear'",
        "predict absent.csv": "absent.csv",
        "predict short.csv": "'tenure'",
        "blend stacked": "no blend 'stacked'",
        "blend linear x*": "no candidate 'x*'",
        "blend linear --meta a": "no parameter 'meta'",
        "blend greedy --param step=3": "Did you mean 'steps'",
        "blend greedy --param steps": "NAME=VALUE",
        "blend greedy --param steps=many": "whole number",
        "blend mean --param weights=heavy": "weights",
        "blend fwls --meta age": "'age'",
        "blend any --model forest": "no model 'forest'",
        "blend any --model knn --param model.depth=3": "depth",
        "add shared": "--oof and --test",
        "add shared --oof absent.npy --test absent.npy": "absent.npy is missing",
        "add data": "no OOF file",
        "export model linear trees --model": "one candidate",
        "record-lb linear nan": "finite",
    }
    for arguments, message in mistakes.items():
        status, out, err = stacker(*arguments.split())
        assert (status, out, message in err) == (2, "", True), (arguments, err)


def test_every_combiner_blends_from_the_command(stacker, comp):
    assert set(BLENDS) == set(blends.BY_NAME)
    for method in BLENDS:
        members = ["trees"] if method == "calibrate" else []
        status, out, _ = stacker("blend", method, *members, "--name", f"b_{method}")
        assert (status, f"b_{method}" in out) == (0, True)
        assert comp[f"b_{method}"].score > 0.8


def test_a_blend_takes_members_parameters_meta_features_and_a_model(stacker, comp):
    stacker("blend", "mean", "trees", "lin*", "--param", "weights=3,1", "--name", "mean")
    stacker("blend", "fwls", "--meta", "tenure", "--meta", "count:city", "--name", "fwls")
    stacker("blend", "any", "--model", "extra_trees", "--param", "model.n_estimators=7", "--name", "any")

    assert_allclose(comp["mean"].test, 0.75 * comp["trees"].test + 0.25 * comp["linear"].test, rtol=1e-5)
    assert comp["fwls"].weights.shape == (2, 3)
    assert "n_estimators=7" in comp["any"].record.params["model"]


def test_predictions_travel_by_export_and_add(stacker, comp):
    assert stacker("export", "out", "trees")[:2] == (0, "out\n")
    np.save("oof", comp["linear"].oof ** 2)
    np.save("test", comp["linear"].test ** 2)

    assert (
        "duplicate of trees" in stacker("add", "copy", "--oof", "out/oof_trees.csv", "--test", "out/test_trees.csv")[1]
    )
    assert "declared folds" in stacker("add", "mine", "--oof", "oof.npy", "--test", "test.npy", "--folds", "same")[1]
    stacker("record-lb", "mine", "0.9")
    rows = {row["name"]: row for row in json.loads(stacker("leaderboard", "--json")[1])}
    assert (rows["mine"]["kind"], rows["mine"]["public_score"]) == ("import", 0.9)
    assert sum(row["recommended"] for row in rows.values()) == 1
    assert stacker("predict", "data/test.csv", "mine")[0] == 2


def test_importing_an_export_does_not_replace_the_model_that_made_it(stacker, comp):
    stacker("export", "out")
    assert stacker("add", "out")[0] == 0
    assert [candidate.record.kind for candidate in comp.select()] == ["model", "model"]


def test_the_report_is_written_and_pruning_keeps_the_submission(stacker, comp):
    before = comp.submit("before.csv", "trees").read_text()

    assert stacker("report")[:2] == (0, "report.html\n")
    assert "trees" in Path("report.html").read_text(encoding="utf-8")
    assert stacker("prune", "linear")[0] == stacker("submit", "trees")[0] == 0
    assert comp.store.is_pruned(comp["trees"].record.key)
    assert Path("submission.csv").read_text() == before


def test_help_and_the_leaderboard_import_nothing_heavy(stacker, comp):
    for arguments, heavy in ((["--help"], "numpy"), (["leaderboard"], "pandas")):
        command = [sys.executable, "-X", "importtime", "-m", "stacker", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert not {heavy, "mlflow", "sklearn"} & set(done.stderr.split())


@pytest.mark.parametrize("command", ["submit", "record-lb linear 0.9", "prune"])
def test_commands_that_fit_nothing_encode_no_rows(comp, stacker, monkeypatch, command):
    monkeypatch.setattr("stacker.workflow.setup.encode_competition", None)

    assert stacker(*command.split())[0] == 0
