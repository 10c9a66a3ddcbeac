"""Inputs are never written over, foreign outputs are kept, and changed inputs are noticed."""

import shutil

import pandas as pd
import pytest

from stacker import Competition, Folds, StackerError, models
from stacker.core import log
from stacker.parallel.threads import thread_workers
from stacker.workflow import submitting
from tests import samples


@pytest.fixture
def comp(tmp_path):
    samples.write_folder(tmp_path / "project/data")
    options = {"metric": "auc", "folds": Folds(2), "jobs": thread_workers(1)}
    made = Competition.from_dir(tmp_path / "project/data", workspace=tmp_path / "project/work", **options)
    made.train(models.Linear(), name="linear")
    return made


def rewrite(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


@pytest.mark.parametrize("name", ["train.csv", "test.csv", "sample_submission.csv"])
def test_no_output_is_written_over_an_input(comp, tmp_path, name):
    path, link = tmp_path / "project/data" / name, tmp_path / "link.csv"
    link.symlink_to(path)
    before, opened = path.read_bytes(), Competition.open(comp.store.workspace)
    for write in (comp.submit, opened.submit, opened.report):
        for spelling in (path, link, path.parent / "new/.." / name):
            with pytest.raises(StackerError, match="is an input"):
                write(spelling)
    assert path.read_bytes() == before


def test_predictions_do_not_replace_their_own_rows(comp, tmp_path):
    shutil.copy(tmp_path / "project/data/test.csv", new := tmp_path / "new.csv")
    with pytest.raises(StackerError, match="is an input"):
        submitting.write_predictions(comp["linear"].opened, comp["linear"].ref, new, new, "utf-8")


def test_only_a_file_that_we_did_not_write_is_kept_as_a_copy(comp, tmp_path):
    (path := tmp_path / "submission.csv").write_text("mine")
    comp.submit(path)
    comp.submit(path, comp.train(models.KNN()))
    assert [file.read_text() for file in tmp_path.glob("*.bak")] == ["mine"]

    path.write_text(edited := path.read_text() + "1,1")
    comp.submit(path)
    assert {file.read_text() for file in tmp_path.glob("*.bak")} == {"mine", edited}


def test_our_own_submission_beside_train_can_be_written_again(comp, tmp_path):
    (data := tmp_path / "project/data").joinpath("sample_submission.csv").unlink()
    comp.submit(data / "my_submission.csv")
    again = Competition.from_dir(data, workspace=comp.store.workspace, jobs=thread_workers(1))
    for name in ("linear", again.train(models.KNN())):
        again.submit(data / "my_submission.csv", name)
    assert not list(data.glob("*.bak"))


def test_an_export_keeps_the_files_that_were_in_its_folder(comp, tmp_path):
    (tmp_path / "folds.csv").write_text("mine")
    comp.export(tmp_path)
    comp.train(models.KNN(), name="linear")
    comp.export(tmp_path)
    assert [file.read_text() for file in tmp_path.glob("*.bak")] == ["mine"]
    assert list(pd.read_csv(tmp_path / "folds.csv")) == ["id", "fold"]


@pytest.mark.parametrize("name", ["train.csv", "test.csv"])
def test_submitting_notices_a_changed_file_also_in_a_copied_project(comp, tmp_path, name):
    shutil.copytree(tmp_path / "project", tmp_path / "copy")
    Competition.open(tmp_path / "copy/work").submit(tmp_path / "same.csv")
    rewrite(tmp_path / "copy/data" / name, lambda rows: rows.assign(tenure=rows["tenure"] + 1))

    with pytest.raises(StackerError, match=f"{name} changed"):
        Competition.open(tmp_path / "copy/work").submit(tmp_path / "stale.csv")
    assert not (tmp_path / "stale.csv").exists()
    assert comp.submit(tmp_path / "original.csv").read_bytes() == (tmp_path / "same.csv").read_bytes()


def test_a_submission_on_another_scale_than_its_oof_predictions_is_named(make, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    train, test, _ = samples.frames("regression")
    for factor in (1, 100):
        comp = make("regression", train.assign(hint=train["y"]), test.assign(hint=factor * train["y"][:100].to_numpy()))
        comp.submit(tmp_path / "out.csv", comp.train(models.Function(lambda frame, y: lambda rows: rows["hint"])))
        assert ("on another scale" in caplog.text) == (factor > 1)
