"""Test predictions without OOF ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stacker import Competition, StackerError, blends, models
from stacker.parallel.threads import thread_workers
from tests import samples


def trained(folder, kind="binary", **keywords):
    train, test, _ = samples.frames(kind, 360)
    comp = Competition(train, test, folds=3, workspace=folder / "kept", jobs=thread_workers(1), **keywords)
    return comp, comp.train(models.Linear(), name="mine"), test["id"].to_numpy()


def test_it_joins_only_a_fixed_blend_which_can_be_submitted(tmp_path):
    comp, mine, ids = trained(tmp_path)
    pd.DataFrame({"id": ids, "y": (theirs := mine.test**2)})[::-1].to_csv(tmp_path / "public.csv", index=False)
    public = comp.add("public", test=tmp_path / "public.csv")
    mixed = comp.blend(blends.Mean([3, 1]), ["mine", "public"], name="mixed")
    assert_allclose(pd.read_csv(comp.submit(tmp_path / "out.csv", "mixed"))["y"], (3 * mine.test + theirs) / 4, 1e-5)
    assert_allclose(mixed.map(np.sqrt, name="root").test, np.sqrt(mixed.test), 1e-6)
    board = comp.leaderboard().set_index("name")
    assert board["notes"].to_dict() == {"mine": ""} | dict.fromkeys(["public", "mixed", "root"], "unscored")
    assert board["score"].isna().tolist() == [False, True, True, True]
    assert (comp.recommended.name, list(comp.blend(blends.Mean()).record.members)) == ("mine", ["mine"])
    ranks = comp.blend(blends.Mean(space="rank"), [mine, public]).test
    assert_allclose(ranks, (pd.Series(theirs).rank() - 0.5) / len(ids), atol=1e-6)
    assert sorted(file.name for file in comp.export(tmp_path / "out", "public").iterdir()) == [
        "folds.csv",
        "test_public.csv",
    ]
    for blend in (blends.Linear(), blends.Vote(weights="accuracy")):
        with pytest.raises(StackerError, match=r"'mixed' has test predictions only.*fixed weights"):
            comp.blend(blend, ["mine", "mixed"])
    for use in (lambda: mixed.oof, mixed.errors, lambda: comp.compare(mine, mixed)):
        with pytest.raises(StackerError, match="unscored"):
            use()
    exec(mixed.code(), scope := {"comp": trained(tmp_path / "new")[0]})
    assert_allclose(scope["candidate"].test, mixed.test)


def test_it_is_repaired_and_checked_against_the_best_candidate(tmp_path):
    comp, mine, _ = trained(tmp_path, "regression")
    assert_allclose(comp.add("logs", None, np.log1p(mine.test)).test, mine.test, 1e-5)
    with pytest.raises(StackerError, match="in another order"):
        comp.add("shuffled", None, mine.test[::-1])
    with pytest.raises(StackerError, match=r"average \d+"):
        comp.add("shifted", None, mine.test + 100)
    with pytest.raises(StackerError, match="no folds"):
        comp.add("folded", None, mine.test, folds="same")
    assert comp.add("shuffled", None, mine.test[::-1], trust=True).record.is_unscored


def test_a_submission_of_labels_can_vote(tmp_path):
    comp, mine, _ = trained(tmp_path, "multiclass", metric="accuracy")
    theirs = comp.add("theirs", None, comp.submit(tmp_path / "labels.csv", mine))
    assert_allclose(theirs.test, np.eye(3)[mine.test.argmax(axis=1)], atol=1e-9)
    assert_allclose(comp.blend(blends.Vote(), [mine, theirs]).test, theirs.test, atol=1e-9)
