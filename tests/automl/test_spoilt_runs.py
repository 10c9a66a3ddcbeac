"""There is always a real submission, and a run that lost its time is not taken for a finished one."""

import logging
import math
import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from stacker import blends, models
from stacker.automl.final_blends import make_final_blends
from stacker.core.clock import Pauses
from stacker.core.signals import stopping_as_interrupt
from stacker.parallel.workers import WorkerLost
from stacker.store import origins
from tests.automl.helpers import entries, started
from tests.samples import frames


def lose(*numbers):
    def mishap(number):
        if number in numbers or not numbers:
            raise WorkerLost("Its worker process was killed.")

    return mishap


def test_a_rerun_trains_what_a_lost_worker_left_out_and_then_nothing(make, small_zoo, caplog):
    make(mishap=lose(2)).auto(60)
    assert "incomplete: a worker was lost" in caplog.text
    assert entries(make()) == {"knn", "lgb"}

    make().auto(60)
    assert entries(make()) == {"knn", "lgb", "linear"}
    (idle := make()).auto(60)
    assert not started(idle)


def test_without_any_worker_the_fallback_is_trained_here(make, small_zoo):
    best = make(mishap=lose()).auto(60)
    assert best.record.family == "LightGBM"
    assert roc_auc_score(frames()[2]["y"], best.test) > 0.85


@pytest.mark.parametrize(("n_columns", "n_classes"), [(1500, 2), (8, 120)])
def test_no_time_at_all_still_gives_a_real_model(make, clock, tmp_path, caplog, n_columns, n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows := max(200, 10 * n_classes)) % n_classes
    rows = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    rows.iloc[:, :8] += 3 * rng.normal(size=(n_classes, 8))[y]
    data = rows[:-100].assign(y=y[:-100].astype(str)), rows[-100:]
    task = "multiclass" if n_classes > 2 else "binary"
    comp = make(data, metric="accuracy", task=task, fold_seconds=lambda spec: 100)

    best = comp.auto(1, since=clock.now() - 100)

    assert (pd.read_csv(comp.submit(tmp_path / "out.csv", best))["y"] == y[-100:]).mean() > 0.8
    assert "incomplete: only the" in caplog.text


def test_a_starved_baseline_is_followed_by_the_fallback_and_trained_again_by_a_rerun(make, small_zoo, caplog):
    comp = make(fold_seconds=lambda spec: 10)
    comp.auto(5)
    assert comp["auto_lgb_1"].record.cut_short
    assert not comp["auto_fallback_1"].record.cut_short
    assert "incomplete: only the fallback" in caplog.text

    make().auto(5)
    assert not make()["auto_lgb_2"].record.cut_short


def test_a_late_job_spoils_the_run(make, small_zoo, caplog):
    make(mishap=lambda number: 20 * (number == 1)).auto(60)
    assert "incomplete: a worker stood still" in caplog.text


def test_a_job_that_hangs_is_stopped_in_time_for_the_blends(make, clock, small_zoo):
    comp, began = make(fold_seconds=lambda spec: math.inf if spec.model.family == "KNN" else 0.25), clock.now()
    comp.auto(60)
    assert clock.now() - began < 63
    assert comp["auto_knn_1"].record.error.startswith("TimeoutError")
    assert set(comp["blend_linear"].record.members) == {"auto_lgb_1", "auto_linear_1"}


@pytest.mark.parametrize(("seconds", "is_spoilt"), [(4, False), (30, True)])
def test_a_run_with_a_long_pause_is_not_stored_as_finished(make, clock, small_zoo, caplog, seconds, is_spoilt):
    caplog.set_level(logging.INFO)
    make(mishap=lambda number: number == 2 and clock.pause(seconds)).auto(60)
    make().auto(60)
    assert (f"paused for {seconds} s" in caplog.text) == is_spoilt
    assert ("nothing to train" in caplog.text) != is_spoilt
    make().auto(60)
    assert "nothing to train" in caplog.text


@pytest.mark.parametrize(("gap", "paused"), [(2, 0), (50, 50)])
def test_a_long_gap_between_ticks_counts_as_a_pause(monkeypatch, gap, paused):
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    with Pauses() as watch:
        monkeypatch.setattr(time, "time", lambda: 1000.0 + gap)
        assert watch.seconds == paused


def test_after_an_upgrade_a_rerun_trains_again(make, small_zoo, monkeypatch):
    (first := make()).auto(60)
    upgraded = origins.versions() | {"lightgbm": "99", "numpy": "99"}
    for module in ("automl.scheduler", "engine.spec", "engine.session"):
        monkeypatch.setattr(f"stacker.{module}.versions", lambda: upgraded)
    (again := make()).auto(60)
    assert len(started(again)) == len(started(first))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_request_to_stop_blends_what_has_finished(make, small_zoo, name):
    number = getattr(signal, name)
    before = signal.signal(number, signal.SIG_DFL)
    comp = make(mishap=lambda job: job == 3 and signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        comp.auto(60)
    assert len(comp["blend_linear"].record.members) == 2
    assert signal.signal(number, before) == signal.SIG_DFL


def test_a_second_signal_does_not_cut_the_tidying_short_and_nohup_is_respected():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with stopping_as_interrupt():
        os.kill(os.getpid(), signal.SIGHUP)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
    assert signal.signal(signal.SIGHUP, before) == signal.SIG_IGN


def regression(n=400):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(n + 200, 2)), columns=["a", "b"])
    rows["y"] = rows["a"] + 0.3 * rng.normal(size=len(rows))
    return rows[:n].copy(), rows[n:]


def fixed(predict):
    return models.Function(lambda frame, y: predict)


@pytest.mark.parametrize("wild", [1e4, -1e9])
def test_one_wild_target_does_not_spoil_the_blends_under_mae(make, wild):
    train, test = regression()
    train.loc[7, "y"] = wild
    comp = make((train, test.drop(columns="y")), metric="mae")
    comp.train_all({"good": fixed(lambda rows: rows["a"]), "useless": fixed(lambda rows: 3 * rows["b"])})
    comp.train(models.Function(lambda frame, y: lambda rows: np.full(len(rows), y.mean())), name="follows")

    made = [*make_final_blends(comp.opened.session, float("inf")), comp.blend(blends.Linear("simplex")).name]

    assert "blend_mean" in made
    best = np.abs(comp["good"].test - test["y"]).mean()
    for name in set(made) - {"blend_any"}:
        assert np.abs(comp[name].test - test["y"]).mean() < 1.1 * best, name


def test_a_member_that_goes_astray_on_test_stays_out_of_the_blends(make):
    train, test = regression()
    comp = make((train, test.assign(b=test["b"] + 50).drop(columns="y")), metric="rmse")
    zoo = {
        "a": lambda rows: rows["a"],
        "tanh": lambda rows: np.tanh(rows["a"]),
        "astray": lambda rows: rows.sum(axis=1),
    }
    comp.train_all({name: fixed(predict) for name, predict in zoo.items()})
    assert set(make_final_blends(comp.opened.session, 0)["blend_linear"].members) == {"a", "tanh"}
