import json
from pathlib import Path

import numpy as np
import pytest
import typer.main

from stacker import Competition, Folds, StackerError, blends, models
from stacker.cli.commands import app
from stacker.leaderboard.standing import standings
from stacker.parallel.threads import thread_workers


def test_every_command_takes_a_competition():
    for name, command in typer.main.get_command(app).commands.items():
        assert "competition" in [parameter.name for parameter in command.params], name


def test_competitions_that_share_a_name_are_listed_chosen_and_switched(stacker, comp):
    other = Competition.from_dir("data", metric="logloss", folds=Folds(3), jobs=thread_workers(1))
    other.train(models.Linear(), name="only")
    first, second = (f"data@{each.store.key[:6]}" for each in (comp, other))

    def board(*options):
        _, out, err = stacker("leaderboard", "--json", *options)
        return err.split()[1], len(json.loads(out))

    rows = json.loads(stacker("competitions", "--json")[1])
    assert [(r["name"], r["metric"], r["current"]) for r in rows] == [(second, "logloss", True), (first, "auc", False)]
    assert [board("--competition", first), board(), board("--competition", "data")] == [(first, 2), *[(second, 1)] * 2]
    _, out, err = stacker("submit", "trees", "--competition", first)
    assert out == "submission.csv\n" and err.startswith(f"Competition: {first} (auc")
    assert f"*  {first}" in stacker("competitions", "--competition", first)[1]
    assert board() == (first, 2)
    assert Competition.open(competition=second).metric.name == "logloss"
    for arguments, message in {"report --competition dta": first, "run data --competition new": "'data'"}.items():
        status, _, err = stacker(*arguments.split())
        assert status == 2 and message in err.splitlines()[-1]


def test_a_submitted_file_gets_its_public_score_and_the_finalists_their_reasons(stacker, comp):
    stacker("submit", "trees", "--out", "try 1.csv")
    stacker("record-lb", "try 1.csv", "0.875")

    assert "try 1.csv; public 0.875" in stacker("leaderboard")[1]
    assert stacker("submissions")[1].split()[-4:] == ["1.csv", "trees", f"{comp['trees'].score:#.6g}", "0.875"]
    assert [row["name"] for row in json.loads(stacker("finalists", "--json")[1])] == [c.name for c in comp.finalists()]
    assert "hedge" in stacker("finalists")[1]


def test_an_unscored_and_a_mapped_candidate_pass_through_every_view(stacker, comp):
    comp.add("public", None, comp["trees"].test ** 2)
    comp.blend(blends.Mean([1, 1]), ["public", "linear"], name="mix")
    comp["trees"].map(np.sqrt, name="mapped")

    for arguments in ("submit mix", "record-lb submission.csv 0.5", "finalists", "report"):
        assert stacker(*arguments.split())[0] == 0, arguments

    assert "<th>id</th>" in Path("report.html").read_text(encoding="utf-8")
    (row,) = json.loads(stacker("submissions", "--json")[1])
    assert (row["name"], row["score"], row["public_score"]) == ("mix", None, 0.5)
    assert standings(comp.store)["mix"] == (("unscored",), ("submission.csv",))
    assert (
        "flagged" not in stacker("leaderboard")[1] + Path("report.html").read_text(encoding="utf-8").split("<main>")[1]
    )
    with pytest.raises(StackerError, match="'mix' is unscored"):
        comp.compare("trees", "mix")
