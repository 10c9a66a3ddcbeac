"""There is always a real submission, and a run that lost its time is not taken for a finished one."""

import os
import signal
import time
from concurrent.futures import Future

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from stacker import Competition, Folds, blends, models
from stacker.automl import planner, scheduler, zoo
from stacker.automl.final_blends import make_final_blends
from stacker.core import clock, log
from stacker.core.signals import stopping_as_interrupt
from stacker.parallel.threads import ThreadWorkers, thread_workers
from stacker.parallel.workers import WorkerLost
from tests.samples import frames


class Unlucky(ThreadWorkers):
    """Calls `mishap` with each job's number. If that raises `WorkerLost`, so does the job."""

    def __init__(self, mishap):
        super().__init__(1)
        self.mishap, self.n_jobs = mishap, 0

    def submit(self, function, shared, *arguments, threads):
        self.n_jobs += 1
        try:
            self.mishap(self.n_jobs)
        except WorkerLost as error:
            (future := Future()).set_exception(error)
            return future
        return super().submit(function, shared, *arguments, threads=threads)


def lose(*numbers):
    def mishap(number):
        if number in numbers or not numbers:
            raise WorkerLost("Its worker process was killed.")

    return Unlucky(mishap)


@pytest.fixture(autouse=True)
def small_zoo(monkeypatch):
    """Three quick members, each made once, so that a run ends long before its budget on any machine."""

    def quick_zoo(shape):
        quick = {"lgb": models.LightGBM(n_estimators=40), "linear": models.Linear(alpha=1.0), "knn": models.KNN()}
        return [
            zoo.ZooEntry(name, 1.0, lambda *_, model=model: (model, []), 0.1, efforts=(1, 1))
            for name, model in quick.items()
        ]

    monkeypatch.setattr(planner, "built_in_zoo", quick_zoo)
    monkeypatch.setattr(planner.Planner, "_gain", lambda self, member: float(not self._versions(member)))
    monkeypatch.setattr(log, "propagate", True)


@pytest.fixture
def make(tmp_path):
    def competition(workers=None, data=None, **keywords):
        train, test = data or frames()[:2]
        return Competition(
            train, test, folds=Folds(3), workspace=tmp_path, jobs=workers or thread_workers(1), **keywords
        )

    return competition


def trained(comp):
    return sorted(candidate.name.split("_")[1] for candidate in comp.select(kind="model"))


def test_a_rerun_trains_what_a_lost_worker_left_out_and_then_nothing(make, caplog):
    make(lose(2)).auto(60)
    assert "incomplete: a worker was lost" in caplog.text
    assert trained(make()) == ["knn", "lgb"]

    make().auto(60)
    assert trained(make()) == ["knn", "lgb", "linear"]
    make(idle := lose()).auto(60)
    assert idle.n_jobs == 0


def test_without_any_worker_the_fallback_is_trained_here(make):
    best = make(lose()).auto(60)
    assert best.record.family == "LightGBM"
    assert roc_auc_score(frames()[2]["y"], best.test) > 0.85


@pytest.mark.parametrize(("n_columns", "n_classes"), [(1500, 2), (8, 120)])
def test_no_time_at_all_still_gives_a_real_model(make, monkeypatch, caplog, n_columns, n_classes):
    monkeypatch.setattr(planner, "built_in_zoo", zoo.built_in_zoo)
    rng = np.random.default_rng(0)
    y = np.arange(n_rows := max(200, 10 * n_classes)) % n_classes
    rows = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    rows.iloc[:, :8] += 3 * rng.normal(size=(n_classes, 8))[y]
    data = rows[:-100].assign(y=y[:-100].astype(str)), rows[-100:]
    comp = make(data=data, metric="accuracy", task="multiclass" if n_classes > 2 else "binary")

    best = comp.auto(1, since=time.time() - 100)

    assert (pd.read_csv(comp.submit(comp.store.workspace / "out.csv", best))["y"] == y[-100:]).mean() > 0.8
    assert "incomplete: only the" in caplog.text


def test_a_paused_run_is_not_stored_as_finished(make, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(clock.Pauses, "seconds", 30.0)
        make().auto(60)
    make().auto(60)
    assert "paused for 30 s" in caplog.text
    assert "nothing to train" not in caplog.text
    make().auto(60)
    assert "nothing to train" in caplog.text


def test_a_gap_between_ticks_counts_as_a_pause(monkeypatch):
    with clock.Pauses() as watch:
        before, now = watch.seconds, time.time()
        monkeypatch.setattr(clock.time, "time", lambda: now + 50)
        assert watch.seconds - before == pytest.approx(50, abs=3)


def test_after_an_upgrade_a_rerun_trains_again(make, monkeypatch):
    make().auto(60)
    upgraded = scheduler.versions() | {"lightgbm": "99"}
    for module in ("automl.scheduler", "engine.spec", "engine.session"):
        monkeypatch.setattr(f"stacker.{module}.versions", lambda: upgraded)
    make(counting := Unlucky(lambda number: None)).auto(60)
    assert counting.n_jobs == 3


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_request_to_stop_blends_what_has_finished(make, name):
    number = getattr(signal, name)
    before = signal.signal(number, signal.SIG_DFL)
    comp = make(Unlucky(lambda job: job == 3 and signal.raise_signal(number)))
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
    comp = make(data=(train, test.drop(columns="y")), metric="mae")
    comp.train_all({"good": fixed(lambda rows: rows["a"]), "useless": fixed(lambda rows: 3 * rows["b"])})
    comp.train(models.Function(lambda frame, y: lambda rows: np.full(len(rows), y.mean())), name="follows")

    made = [*make_final_blends(comp.opened.session, float("inf")), comp.blend(blends.Linear("simplex")).name]

    assert "blend_mean" in made
    best = np.abs(comp["good"].test - test["y"]).mean()
    for name in set(made) - {"blend_any"}:
        assert np.abs(comp[name].test - test["y"]).mean() < 1.1 * best, name


def test_a_member_that_goes_astray_on_test_stays_out_of_the_blends(make):
    train, test = regression()
    comp = make(data=(train, test.assign(b=test["b"] + 50).drop(columns="y")), metric="rmse")
    zoo = {
        "a": lambda rows: rows["a"],
        "tanh": lambda rows: np.tanh(rows["a"]),
        "astray": lambda rows: rows.sum(axis=1),
    }
    comp.train_all({name: fixed(predict) for name, predict in zoo.items()})
    assert set(make_final_blends(comp.opened.session, 0)["blend_linear"].members) == {"a", "tanh"}
