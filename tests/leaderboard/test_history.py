import shutil

import pytest

from stacker import StackerError
from stacker.leaderboard import history, ranking
from stacker.workflow import submitting


def listed(comp):
    return [(history.file_label(row), row["name"], row["public_score"]) for row in history.submissions(comp.store)]


def test_a_public_score_outlives_its_name_and_its_file(noisy, tmp_path):
    (comp, add), file = noisy, tmp_path / "submission.csv"
    old = add("mix", 0.5)
    history.record_public_score(comp.store, str(comp.submit(file)), 0.7)
    add("mix", 1.0)
    comp.submit(file)
    comp.submit(file)

    assert listed(comp) == [("submission.csv (overwritten)", "mix@key000", 0.7), ("submission.csv", "mix", None)]
    assert history.submissions(comp.store)[0]["score"] == old.score
    top, star = ranking.leaderboard(comp.store)
    assert (top["name"], top["public_score"], top["notes"]) == ("mix@key000", 0.7, "replaced")
    assert star["submitted"] == ["submission.csv"] and "was replaced" in star["reason"]
    assert [each.name for each in (comp.recommended, *comp.select())] == ["mix", "mix"]


def test_a_file_is_known_by_its_content_and_else_by_its_name(noisy, tmp_path):
    (comp, add), file = noisy, tmp_path / "submission.csv"
    copy = shutil.copy(comp.submit(file, add("a", 0.5)), tmp_path / "renamed.csv")
    comp.submit(file, add("b", 1.0))
    add("elsewhere", 2.0)
    file.write_text("id,y\n")
    for given, message in ((str(file), "holds no submission"), ("submision.csv", "Did you mean 'submission.csv'")):
        with pytest.raises(StackerError, match=message):
            history.record_public_score(comp.store, given, 1.0)
    file.unlink()

    for given, score in {str(copy): 0.1, str(file): 0.2, "elsewhere": 0.3}.items():
        history.record_public_score(comp.store, given, score)

    assert [row[1:] for row in listed(comp)] == [("elsewhere", 0.3), ("a", 0.1), ("b", 0.2)]


def test_interim_writes_leave_one_entry_for_what_the_file_holds(noisy, tmp_path):
    (comp, add), file = noisy, tmp_path / "submission.csv"
    for name, error in {"a": 3.0, "b": 2.0}.items():
        submitting.submit(comp.opened, add(name, error).ref, file, is_interim=True)
    assert listed(comp) == [("submission.csv", "b", None)]
    comp.submit(file, add("c", 1.0))
    assert listed(comp) == [("submission.csv", "c", None)]
