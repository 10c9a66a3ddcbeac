import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import median_absolute_error, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from stacker import Competition, Folds, StackerError, blends, features, models
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from stacker.workflow import submitting
from tests import samples


def recipe(folder, workspace, shared):
    comp = Competition.from_dir(folder, metric="auc", folds=Folds(3), workspace=workspace, jobs=thread_workers(1))
    comp.train(models.LightGBM(num_leaves=7, n_estimators=20), name="lgb")
    comp.train(models.XGBoost(max_depth=2, n_estimators=20), features=[features.TargetEncode(order=2)], name="xgb_te")
    comp.train(KNeighborsClassifier(50), name="knn")
    comp.tune(models.LightGBM(n_estimators=10), trials=2)
    comp.add("teammate", oof=shared / "oof.npy", test=shared / "test.npy")
    fwls = comp.blend(blends.FWLS(meta=["tenure", features.Count("city")]), name="fwls")
    comp.blend(blends.AnyBlend(models.LightGBM(num_leaves=4, n_estimators=20)), members=["lgb", "xgb*"], name="any")
    comp.submit(shared / "submission.csv", fwls)
    return comp


def test_a_rerun_of_a_whole_recipe_makes_nothing_new(tmp_path):
    answers = samples.write_folder(tmp_path / "churn")
    for name, frame in zip(("oof", "test"), samples.frames(), strict=False):
        np.save(tmp_path / name, 1 / (1 + np.exp(-frame["a"])))
    first = recipe(tmp_path / "churn", tmp_path / "work", tmp_path)
    before = {path: path.stat().st_mtime_ns for path in first.store.folder.glob("candidates/*/*")}

    second = recipe(tmp_path / "churn", tmp_path / "work", tmp_path)

    assert {path: path.stat().st_mtime_ns for path in first.store.folder.glob("candidates/*/*")} == before
    assert list(second["any"].record.members) == ["lgb", "xgb_te"]
    assert len(second["fwls"].weights) == 6
    assert roc_auc_score(answers["y"] == "yes", pd.read_csv(tmp_path / "submission.csv")["y"]) > 0.9


@pytest.mark.parametrize(
    ("kind", "metric", "sample", "allowed"),
    [
        ("binary", "auc", {"y": 0}, None),
        ("binary", "f1", {"y": 0.5}, {"yes", "no"}),
        ("binary", "logloss", {"yes": 0.5, "no": 0.5}, None),
        ("multiclass", "logloss", {"top": 0, "low": 0, "mid": 0}, None),
        ("multiclass", "logloss", {"y_low": 0, "y_mid": 0, "y_top": 0}, None),
        ("multiclass", "accuracy", {"y": "low"}, {"low", "mid", "top"}),
        ("multiclass", "map@2", {"y": "low mid"}, {"low mid", "mid low", "mid top", "top mid", "top low", "low top"}),
        ("regression", "rmsle", {"y": 1}, None),
        ("multilabel", "auc", {"z": 0, "y": 0}, None),
        ("multitarget", "rmse", {"z": 0, "y": 0}, None),
    ],
)
def test_each_submission_form_follows_the_sample_and_the_answers(make, zoo, tmp_path, kind, metric, sample, allowed):
    _, test, answers = samples.frames(kind)
    sample = test[["id"]].assign(**sample)[::-1]
    comp = make(kind, metric=metric, sample_submission=sample)
    zoo(comp)
    comp.blend(blends.Linear())

    written, answers = pd.read_csv(comp.submit(tmp_path / "s.csv")), answers[::-1].reset_index(drop=True)

    assert list(written) == list(sample)
    assert_array_equal(written["id"], sample["id"])
    assert_array_equal(
        submitting.submission(comp.recommended.opened, comp.recommended.ref, test)["id"].astype(int), sample["id"]
    )
    if allowed:
        assert set(written["y"]) <= allowed
        assert (written["y"].str.split().str[0] == answers["y"]).mean() > 0.7
    for name in [] if allowed else list(sample)[1:]:
        truth = answers[name] if name in answers else answers["y"] == name.removeprefix("y_")
        assert np.corrcoef(written[name], truth if truth.dtype.kind in "bif" else truth == "yes")[0, 1] > 0.5


def test_true_and_false_are_submitted_as_such(make, zoo, tmp_path):
    train, test, _ = samples.frames()
    comp = make(train=train.assign(y=train["y"] == "yes"), sample_submission=test[["id"]].assign(y=False))
    zoo(comp)
    assert set(pd.read_csv(comp.submit(tmp_path / "s.csv"), dtype=str)["y"]) == {"True", "False"}


def test_a_metric_that_the_sample_has_no_room_for_is_refused_before_training(make):
    with pytest.raises(StackerError, match="a probability for each"):
        make("multiclass", metric="logloss", sample_submission=samples.frames()[1][["id"]].assign(y="low"))


def test_every_blend_predicts_a_row_alone_as_in_its_batch_after_a_move(make, zoo, tmp_path):
    comp, test = make(), samples.frames()[1]
    zoo(comp)
    specs = {name: kind() for name, kind in blends.BY_NAME.items() if name not in ("any", "calibrate")}
    specs |= {"any": blends.AnyBlend(models.Linear(), passthrough=True), "rank": blends.Mean(space="rank")}
    specs |= {"meta": blends.FWLS(meta=["city", features.Count("city"), "trees"])}
    for name, spec in specs.items():
        comp.blend(spec, name=f"b_{name}")
    comp.blend(blends.Calibrate(), "b_rank", name="b_calibrated")
    shutil.move(tmp_path / "work", tmp_path / "moved")

    for blend in Competition.open(tmp_path / "moved").select(kind="blend"):
        assert_allclose(blend.predict(test), blend.test, atol=1e-5, err_msg=blend.name)
        assert_allclose([blend.predict(test[i : i + 1])[0] for i in (0, 99)], blend.test[[0, 99]], atol=1e-5)


def test_a_workspace_with_a_users_metric_still_submits_and_predicts(make, zoo, tmp_path):
    comp = make("regression", metric=lambda truth, guess: median_absolute_error(truth, guess))
    zoo(comp)
    opened = Competition.open(tmp_path / "work")

    assert opened.submit(tmp_path / "b.csv").read_text() == comp.submit(tmp_path / "a.csv").read_text()
    assert_allclose(opened.recommended.predict(samples.frames()[1]), comp.recommended.test, rtol=1e-5)
    with pytest.raises(StackerError, match="your own function"):
        opened.blend(blends.Mean())


def test_a_changed_test_file_makes_models_and_imports_stale(make, zoo):
    comp, test = make(), samples.frames()[1]
    old = zoo(comp)[0]
    comp.add("shared", old.oof**2, old.test**2)

    changed = make(test=test.assign(a=-test["a"]))

    assert changed.leaderboard().empty
    for use in (lambda: changed["shared"], lambda: old.test, lambda: changed.blend(blends.Mean(), [old])):
        with pytest.raises(StackerError, match="stale"):
            use()


def test_pruned_models_come_back_when_new_rows_need_them(make, zoo):
    comp = make()
    linear, trees = zoo(comp)

    assert comp.prune(linear) > 0
    assert comp.store.is_pruned(trees.record.key) and not comp.store.is_pruned(linear.record.key)
    assert_allclose(trees.predict(samples.frames()[1]), trees.test, atol=1e-6)


def test_a_workspace_in_memory_writes_nothing_and_keeps_its_candidates(make, zoo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    memory = Workspace.in_memory()
    zoo(make(workspace=memory))

    assert len(make(workspace=memory).blend(blends.Linear()).weights) == 2
    assert not list(tmp_path.iterdir())
