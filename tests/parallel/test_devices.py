"""Choosing the GPU, and falling back to the CPU. The driver and the probes have stand-ins where no card is."""

import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from stacker import StackerError, models
from stacker.core import Context, FitResult
from stacker.engine.session import Session
from stacker.engine.spec import Spec
from stacker.models.learner import ConstantPredictor
from stacker.parallel import devices
from stacker.parallel.calls import JobCall
from stacker.parallel.processes import LocalWorkers
from stacker.parallel.selection import choose_device
from stacker.parallel.threads import ThreadWorkers
from stacker.store import Store
from tests.samples import cross_fit, data

DATA = data("regression")
without_gpu = pytest.mark.skipif(devices.gpu_works(), reason="needs a machine where the GPU fails")


@pytest.fixture
def workers():
    yield (pool := LocalWorkers(1))
    pool.close()


@dataclass(frozen=True)
class Fragile:
    """A model that logs each attempt, and fails on the given devices."""

    log: Path
    fails_on: tuple[str, ...] = ("cuda",)
    crashes: bool = False
    family, is_iterative, params = "Fragile", True, {}

    def fit(self, parts, context):
        with self.log.open("a") as log:
            print(context.device, os.getpid(), file=log)
        if context.device in self.fails_on:
            self.crashes and os.kill(os.getpid(), signal.SIGKILL)
            raise RuntimeError("no kernel image")
        return FitResult([ConstantPredictor(part.target.mean) for part in parts])

    def attempts(self):
        return [tuple(line.split()) for line in self.log.read_text().splitlines()]


def test_without_a_driver_no_worker_is_started(workers, monkeypatch):
    monkeypatch.setattr(devices, "load_driver", lambda: None)
    assert choose_device("auto", workers) == "cpu"
    with pytest.raises(StackerError, match="No GPU works"):
        choose_device("cuda", workers)
    with pytest.raises(StackerError, match="must be"):
        choose_device("gpu", workers)
    assert not workers._processes


@pytest.mark.parametrize(("working", "expected"), [({"driver"}, "cpu"), ({"driver", "xgboost"}, "cuda")])
def test_a_card_is_not_enough_until_a_library_has_used_it(workers, monkeypatch, working, expected):
    class StandInProbes:
        """Replaces the probes in the worker that loads it."""

        def __reduce__(self):
            return replace_probes, ()

    def replace_probes():
        devices.PROBES.update({name: int if name in working else lambda: 1 / 0 for name in devices.PROBES})

    of = JobCall.of
    monkeypatch.setattr(JobCall, "of", lambda function: of(lambda *_: None, StandInProbes()))
    monkeypatch.setattr(devices, "load_driver", object)
    monkeypatch.setattr(devices, "LIBRARIES", ("torch", "xgboost"))
    assert (choose_device("auto", workers), choose_device("cpu", workers)) == (expected, "cpu")


@without_gpu
@pytest.mark.parametrize("library", ["driver", "torch", "catboost"])
def test_the_real_probes_fail_without_a_gpu(library):
    library == "driver" or pytest.importorskip(library)
    with pytest.raises(Exception, match=r"CUDA|driver|GPU"):
        devices.PROBES[library]()


@without_gpu
def test_xgboosts_silent_move_to_the_cpu_is_noticed(workers, capsys):
    session, model = Session(DATA, Store.in_memory(), workers, device="cuda"), models.XGBoost(n_estimators=3)
    assert session.train(Spec.of(model), "a").score == cross_fit(DATA, model).record.score
    assert "xgboost failed on the GPU (RuntimeError: XGBoost trained on the CPU instead)" in capsys.readouterr().err


@pytest.mark.parametrize("crashes", [False, True])
def test_a_failed_gpu_job_runs_on_the_cpu_in_a_fresh_worker_and_later_ones_go_there_at_once(
    workers, tmp_path, capsys, crashes
):
    session, model = (
        Session(DATA, Store.in_memory(), workers, device="cuda"),
        Fragile(tmp_path / "log", crashes=crashes),
    )
    assert [session.train(Spec.of(model, seed=seed), f"m{seed}").error for seed in (0, 1)] == [None, None]
    used, (first, second, third) = zip(*model.attempts(), strict=True)
    assert used == ("cuda", "cpu", "cpu") and first != second == third
    assert capsys.readouterr().err.count("Fragile failed on the GPU") == 1


def test_a_job_that_fails_on_the_cpu_too_does_not_cost_the_gpu(workers, tmp_path, monkeypatch):
    monkeypatch.setattr("stacker.parallel.threads.local_workers", lambda size: workers)
    session, log = Session(DATA, Store.in_memory(), ThreadWorkers(1), device="cuda"), tmp_path / "log"
    assert "no kernel image" in session.train(Spec.of(Fragile(log, ("cuda", "cpu"))), "broken").error
    assert session.train(Spec.of(Fragile(log, ())), "sound").error is None
    assert [device for device, _ in Fragile(log).attempts()] == ["cuda", "cpu", "cuda"]


@pytest.mark.parametrize(
    ("model", "libraries"),
    [
        (models.LightGBM(), set()),
        (models.Seeds(models.XGBoost(), 2), {"xgboost"}),
        (models.CatBoost(), {"catboost"}),
        (models.Network(), {"torch"}),
        (models.Kernel(), {"torch"}),
    ],
)
def test_each_learner_is_known_by_the_library_that_it_takes_to_the_gpu(model, libraries):
    assert JobCall.of(print, Spec.of(model), Context(device="cuda")).gpu_users == libraries
    assert not JobCall.of(print, Spec.of(model), Context()).gpu_users


def test_a_learners_library_is_imported_before_its_job_starts(workers):
    loaded = workers.submit(lambda *_: "sklearn.neighbors" in sys.modules, DATA, Spec.of(models.KNN()), threads=1)
    assert loaded.result()
