"""Whole automatic runs, on a simulated clock."""

import logging

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from stacker import Folds, models
from stacker.automl import final_blends, user_zoo
from stacker.automl.fallback import MIN_ROUNDS
from stacker.automl.final_blends import make_final_blends
from stacker.automl.zoo_entry import ZooEntry
from stacker.core.protocols import Library
from stacker.data.raw_table import SparseRows
from stacker.store import keys
from stacker.workflow import submitting
from tests.automl.helpers import entries, started
from tests.samples import frames


@pytest.fixture(autouse=True)
def without_extras(monkeypatch):
    monkeypatch.setattr(Library, "is_installed", property(lambda library: library.extra is None))


def stored(comp):
    return {label.key for label in comp.store.aliases().values()}


def test_a_run_blends_a_rerun_trains_nothing_and_a_longer_one_goes_on(make, clock, caplog):
    comp = make(metric="auc", fold_seconds=lambda spec: 0.4)

    with caplog.at_level(logging.INFO):
        best = comp.auto("5s")
    first, n_jobs = stored(comp), len(started(comp))
    comp.auto("5s")
    assert (stored(comp), len(started(comp))) == (first, n_jobs)
    comp.auto(6, since=clock.now() - 3)

    assert roc_auc_score(frames()[2]["y"], best.test) > 0.95
    assert "would add CatBoost (extra `catboost`) and Network (extra `nn`)" in caplog.text
    assert first < stored(comp)
    assert set(comp["blend_linear"].record.members) == {each.name for each in comp.select(kind="model")}


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("fold_seconds", [0.2, 4, 9])
def test_the_budget_is_kept_however_slow_the_workers(make, clock, small_zoo, fold_seconds, size):
    def seconds(spec):
        is_fallback = spec.model.params.get("n_estimators") == MIN_ROUNDS
        return 0.1 if is_fallback else fold_seconds

    comp, began = make(size=size, fold_seconds=seconds), clock.now()

    comp.auto(30)

    assert clock.now() - began <= 30 + 2
    assert comp.recommended.score > 0.9


def test_the_submission_is_written_while_the_run_goes_on(make, clock, small_zoo, tmp_path, monkeypatch):
    written, write = [], submitting.write_submission
    monkeypatch.setattr(submitting, "write_submission", lambda *a: (write(*a), written.append((clock.now(), a[0]))))
    comp, began = make(size=1, metric="auc", fold_seconds=lambda spec: 4), clock.now()

    best = comp.auto(200, out=tmp_path / "submission.csv")

    assert len(written) >= 2
    assert written[0][0] - began < 30 < written[-1][0] - began
    assert min(roc_auc_score(frames()[2]["y"], frame["y"]) for _, frame in written) > 0.9
    assert pd.read_csv(tmp_path / "submission.csv")["y"].to_numpy() == pytest.approx(best.test, abs=1e-5)
    assert not [name for name in comp.store.aliases() if "so_far" in name]
    assert comp.submissions()["name"].tolist() == [best.name]


def test_cores_work_side_by_side(make, clock, small_zoo):
    comp, began = make(size=3, fold_seconds=lambda spec: 1 / 3), clock.now()

    comp.auto(60)

    assert len(started(comp)) == 6
    assert clock.now() - began == pytest.approx(2)


def test_a_budget_that_is_already_spent_still_gives_a_candidate(make, clock):
    train, test, _ = frames("regression")

    best = make((train, test)).auto(1, since=clock.now() - 10)

    assert np.isfinite(best.test).all()
    assert best.score < train["y"].std()


def test_constant_and_empty_columns_alone_give_the_mean(make):
    train = pd.DataFrame({"same": 1.0, "empty": np.nan, "word": "a", "y": np.random.default_rng(0).normal(5, 1, 60)})

    comp = make((train, train[:3].drop(columns="y")), fold_seconds=lambda spec: 0.1)

    assert comp.auto(3).test == pytest.approx(train["y"].mean(), abs=0.3)
    assert not [record.error for _, record in comp.store.entries().values() if record.error]


def test_sparse_data_leaves_out_the_entries_that_cannot_take_it(make):
    matrix = sparse.random(120, 30, density=0.3, format="csr", random_state=0)
    train = SparseRows(pd.DataFrame({"zero": 0.0, "y": matrix[:, :3].toarray().sum(axis=1)}), matrix)
    comp = make((train, None), fold_seconds=lambda spec: 0.3)

    comp.auto(4, exclude=["lgb_*", "xgb", "forest"])

    assert {spec.model.family for spec, _ in started(comp)} == {"LightGBM", "Linear"}


def test_noise_gets_equal_weights_and_signal_gets_fitted_ones(make):
    train, test, _ = frames(n=600)
    noise = train.assign(y=np.random.default_rng(0).permutation(train["y"]))
    made = []
    for rows in (noise, train):
        comp = make((rows, test), metric="auc", folds=5)
        comp.train_all(
            {"knn": models.KNN(), "linear": models.Linear(alpha=1.0), "trees": models.ExtraTrees(n_estimators=20)}
        )
        made.append(make_final_blends(comp.opened.session, float("inf")))

    assert list(made[0]) == ["blend_linear"]
    assert np.ptp(made[0]["blend_linear"].weights["values"]) < 1e-3
    assert list(made[1]["blend_mean"].members) == ["blend_free", "blend_greedy", "blend_fwls"]
    assert comp.recommended.name == "blend_mean"


def test_signal_is_judged_once(make, small_zoo, monkeypatch):
    calls, judge = [], final_blends.has_signal
    monkeypatch.setattr(final_blends, "has_signal", lambda *arguments: calls.append(1) or judge(*arguments))

    make().auto(60)

    assert len(calls) == 1


def test_time_folds_get_only_blends_whose_weights_sum_to_one(make):
    train, test, _ = frames("regression")
    comp = make((train.assign(day=train["id"]), test.assign(day=test["id"])), folds=Folds(3, time="day", series=False))
    comp.train_all({"knn": models.KNN(), "linear": models.Linear(alpha=1.0)})

    made = make_final_blends(comp.opened.session, float("inf"))

    assert list(made) == ["blend_linear", "blend_greedy", "blend_mean"]
    assert list(made["blend_mean"].members) == ["blend_linear", "blend_greedy"]
    assert comp["blend_linear"].weights.to_numpy().sum() == pytest.approx(1)


def test_a_long_budget_races_on_one_fold_and_a_longer_one_repeats_no_trial(make, monkeypatch):
    def build(stats, effort, pick):
        return models.KNN(n_neighbors=pick(neighbours=(1, 2, 3, 4, 25, 5, 6))), []

    entries = [
        ZooEntry("knn", 1, build, 0.9, efforts=(1, 1000)),
        ZooEntry("linear", 1, lambda *_: (models.Linear(), []), 1, efforts=(1, 1)),
    ]
    monkeypatch.setattr(user_zoo, "built_in_zoo", lambda stats: entries)
    monkeypatch.setattr(final_blends, "weights_of", lambda session, keys: np.ones(len(keys)))
    monkeypatch.setattr("stacker.automl.planner._MAX_JOBS", 5)

    def raced(comp):
        return [spec.model.params["n_neighbors"] for spec, folds in started(comp) if list(folds) == [0]]

    (comp := make(size=1)).auto(300)
    (again := make(size=1)).auto(400)

    assert raced(comp) == [1, 2, 3, 4, 25, 5, 6]
    assert comp["auto_knn_3"].record.params["n_neighbors"] == 25
    assert started(again)
    assert not raced(again)


def test_a_format_1_note_still_counts(make, small_zoo):
    (comp := make()).auto(60)
    topic = keys.auto_key(comp.opened.session.data.columns, 0)
    note = comp.store.note(topic)
    comp.store.keep_note(topic, {name: note[name] for name in ("runs", "stacks", "versions")} | {"seconds": 60})

    (again := make()).auto(60)

    assert not started(again)
    assert entries(again) == {"lgb", "linear", "knn"}
