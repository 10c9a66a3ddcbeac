import csv
import math
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from stacker.tracking import sync


def artifact(shop, run, name):
    return Path(shop.client.download_artifacts(run.info.run_id, name)).read_text(encoding="utf-8")


def annotate(shop, name, **changes):
    with shop.store.editing_aliases() as labels:
        labels[name] = replace(labels[name], **changes)


def test_a_run_shows_what_its_record_holds(shop):
    curve, recipe = [(i, 1 / i) for i in range(1, 300)], shop.store.keep_recipe("import stacker\nprint(1)\n")
    fields = {"seconds": 2.5, "versions": {"numpy": "2.1"}, "importance": {"age": 0.7, "city": 0.3}}
    shop.add("cat", 0.8123456789, family="CatBoost", params={"depth": 6}, curve=curve, recipe=recipe, **fields)
    shop.add("broken", None, error="ValueError: no rows")
    sync(shop.store)

    run, failed = shop.runs()["cat"], shop.runs()["broken"]
    assert (run.info.status, run.data.metrics["cv_score"], run.data.metrics["seconds"]) == (
        "FINISHED",
        0.8123456789,
        2.5,
    )
    assert run.data.metrics["fold/3"] == pytest.approx(0.8223456789)
    assert run.data.params.items() >= {"kind": "model", "family": "CatBoost", "max_depth": "6"}.items()
    assert (
        run.data.tags.items() >= {"version.numpy": "2.1", "data_fingerprint": "d1", "folds_fingerprint": "f1"}.items()
    )
    logged = {(point.step, point.value) for point in shop.client.get_metric_history(run.info.run_id, "held_out_loss")}
    assert len(logged) > 20 and curve[-1] in logged and logged <= set(curve)
    assert artifact(shop, run, "recipe.py") == "import stacker\nprint(1)\n"
    assert "<td>age<td>0.700" in artifact(shop, run, "importance.html")
    assert (failed.info.status, failed.data.tags["error"]) == ("FAILED", "ValueError: no rows")
    assert "cv_score" not in failed.data.metrics


def test_a_blend_shows_its_weights_and_names_its_members_runs_whatever_their_names(shop):
    weights = {"a(1)": 0.5, "a[1]": 0.25, "../<b>é</b>": -0.125, "=1+1": 0.0625}
    for name in weights:
        shop.add(name, params={name: name, "kind": "own"})
    shop.blend("mix", 0.9, weights)
    sync(shop.store)

    runs = shop.runs()
    mix = runs["mix"]
    assert sorted(v for k, v in mix.data.metrics.items() if k.startswith("weight/")) == sorted(weights.values())
    assert list(csv.reader(artifact(shop, mix, "weights.csv").splitlines()))[-1] == ["'=1+1", "0.0625"]
    assert "../&lt;b&gt;é&lt;/b&gt;" in artifact(shop, mix, "weights.html")
    assert "<b>" not in mix.data.tags["mlflow.note.content"]
    for name in weights:
        assert runs[name].info.run_id in artifact(shop, mix, "members.csv")
        assert runs[name].info.run_id in mix.data.tags["mlflow.note.content"]
        assert runs[name].data.params["kind"] == "model"


def test_trials_nest_under_a_study_that_follows_their_best_score(shop):
    for name, score in {"t1": 0.7, "t2": 0.9, "t3": 0.8}.items():
        shop.add(name, score, study="search")
        sync(shop.store)

    runs = shop.runs()
    study = runs.pop("search (study)")
    assert [run.data.tags["mlflow.parentRunId"] for run in runs.values()] == [study.info.run_id] * 3
    assert (study.data.metrics["cv_score"], study.data.metrics["trials"]) == (0.9, 3)


def test_runs_follow_their_labels(shop):
    shop.add("lgb", 0.7, key="first1")
    shop.store.name("alias", "first1")
    shop.store.keep_submission("first1", b"id,y\n", ".csv")
    annotate(shop, "lgb", public_score=0.75, tags=["keep"])
    sync(shop.store)
    first = shop.runs()["lgb"]
    assert (first.data.metrics["public_score"], first.data.tags["tags"]) == (0.75, "keep")
    (submission,) = shop.client.list_artifacts(first.info.run_id)
    assert artifact(shop, first, submission.path) == "id,y\n"
    assert shop.runs()["alias"].data.metrics["cv_score"] == 0.7

    shop.client.set_tag(first.info.run_id, "mlflow.note.content", "my own words")
    annotate(shop, "lgb", public_score=0.5, tags=[])
    shop.add("lgb", 0.8, key="second")
    sync(shop.store)
    old = shop.runs()["lgb@first1"]
    assert (old.info.run_id, old.data.tags["archived"]) == (first.info.run_id, "true")
    assert old.data.metrics["public_score"] == 0.5 and "tags" not in old.data.tags
    assert old.data.tags["mlflow.note.content"] == "my own words"
    assert shop.runs()["lgb"].data.metrics["cv_score"] == 0.8

    shop.store.name("lgb", "first1")
    annotate(shop, "lgb", public_score=None)
    with shop.store.editing_aliases() as labels:
        del labels["alias"]
    sync(shop.store)
    runs = shop.runs()
    assert set(runs) == {"lgb", "lgb@second"}
    assert runs["lgb"].info.run_id == first.info.run_id and "archived" not in runs["lgb"].data.tags
    assert math.isnan(runs["lgb"].data.metrics["public_score"])


def test_marks_follow_the_files_and_the_recommendation(shop):
    shop.store.set_columns({"age": ["1", "1"]}, {})
    shop.add("aged", 0.9, columns={"age": ["1", "1"]})
    shop.add("plain", 0.7, key="first1")
    shop.add("plain", 0.8)
    shop.add("leak", 0.99, flags=["too good"])

    def marks():
        sync(shop.store)
        return {name: run.data.tags.get("status") for name, run in shop.runs().items()}

    others = {"leak": "flagged", "plain@first1": "archived"}
    assert marks() == others | {"aged": "★ recommended", "plain": None}
    shop.store.set_columns({"age": ["2", "2"]}, {})
    assert marks() == others | {"aged": "stale", "plain": "★ recommended"}


def test_a_blend_of_blends_logs_its_models_weights_under_their_present_names(shop):
    shop.add("a", key="first1")
    shop.add("b")
    shop.blend("inner", 0.85, {"a": 0.75, "b": 0.25})
    shop.blend("outer", 0.9, {"inner": 0.5, "b": 0.5})
    sync(shop.store)
    shop.add("a")
    sync(shop.store)

    outer = shop.runs()["outer"]
    weights = {k: v for k, v in outer.data.metrics.items() if k.startswith("weight/") and not math.isnan(v)}
    assert weights == {"weight/a_first1": 0.375, "weight/b": 0.625}
    assert artifact(shop, outer, "weights.csv").split() == ["member,weight", "a@first1,0.375", "b,0.625"]


def test_an_experiment_deleted_in_the_ui_comes_back_with_the_next_change(shop):
    shop.add("a")
    sync(shop.store)
    shop.client.delete_experiment(shop.runs()["a"].info.experiment_id)
    shop.add("b")
    sync(shop.store)
    assert set(shop.runs()) == {"a", "b"}


def test_two_workspaces_on_one_database_keep_each_others_runs(shop, make_shop, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shop.workspace.root}/mlflow.db")
    other = make_shop(tmp_path, shop.store.key)
    for who, name in ((shop, "a"), (other, "b"), (shop, "c")):
        who.add(name, key=name)
        sync(who.store)
    assert set(shop.runs()) == {"a", "b", "c"}
    assert not (tmp_path / "mlflow.db").exists()


def test_a_moved_workspace_keeps_its_runs_and_files_and_a_deleted_database_is_rebuilt(make_shop, tmp_path):
    shop = make_shop(tmp_path / "here")
    shop.add("a", recipe=shop.store.keep_recipe("stacker run"))
    sync(shop.store)
    (tmp_path / "here" / "mlflow.db").unlink()
    sync(shop.store)
    run_id = shop.runs()["a"].info.run_id

    moved = make_shop(shutil.move(tmp_path / "here", tmp_path / "100% thère #2"))
    sync(moved.store)
    assert moved.runs()["a"].info.run_id == run_id
    assert artifact(moved, moved.runs()["a"], "recipe.txt") == "stacker run"
    assert not (tmp_path / "here").exists()
