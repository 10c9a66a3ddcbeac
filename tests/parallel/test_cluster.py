"""A real Dask scheduler and two worker processes, all on 127.0.0.1. The second worker's clock is a day ahead."""

import os
import signal
import socket
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from stacker import Competition, StackerError, models
from stacker.cli.commands import invoke
from stacker.core import Context
from stacker.engine.session import Session
from stacker.engine.spec import Spec
from stacker.parallel import cluster
from stacker.parallel.selection import choose_device, choose_workers
from stacker.store import Store
from tests.samples import cross_fit, data, write_folder

distributed = pytest.importorskip("distributed")

DATA = data("regression")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
AHEAD = "import time\nreal = time.time\ntime.time = lambda: real() + 86400\n"


def until(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, processes = f"tcp://127.0.0.1:{port}", []
    worker = ["distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", "."]
    for command, start in [
        (["distributed.cli.dask_scheduler", "--port", str(port)], ""),
        (worker, ""),
        (worker, AHEAD),
    ]:
        folder = tmp_path_factory.mktemp("machine")
        (folder / "sitecustomize.py").write_text(start)
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}, "stderr": subprocess.DEVNULL}
        processes.append(subprocess.Popen([sys.executable, "-m", *command, *LOOPBACK], **options))
    try:
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def workers(address):
    """A connection to any other host is stopped before it is made."""
    connect = socket.socket.connect

    def on_loopback(self, where):
        assert where[0] == "127.0.0.1"
        return connect(self, where)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", on_loopback)
        workers = choose_workers(client=address)
        workers.warm("stacker.engine.cross_validation")
        yield workers
        workers.client.close()


@pytest.fixture
def session(workers):
    return Session(DATA, Store.in_memory(), workers)


def line(frame, y, slope=1.0):
    mean = y.mean()
    return lambda new: mean + slope * new["a"]


def assert_as_here(session, record, model):
    here = cross_fit(DATA, model)
    assert record.error is None
    assert_allclose(session.store.predictions(record.key, "oof"), here.oof, rtol=1e-6)
    assert_allclose(session.store.predictions(record.key, "test"), here.test, rtol=1e-6)


def test_a_cluster_gives_the_local_predictions_and_gets_the_data_once(session, capsys):
    learners = {f"line{k}": models.Function(line, slope=k) for k in range(4)} | {"lgb": models.LightGBM(num_leaves=4)}
    for job in session.train_all({name: Spec.of(model) for name, model in learners.items()}):
        assert_as_here(session, job.record, learners[job.name])
    sent = [text for text in capsys.readouterr().err.splitlines() if "Sending" in text]
    assert len(sent) == len(set(sent)) == session.workers.size == 2
    assert choose_device("auto", session.workers) in ("cpu", "cuda")


def test_the_command_trains_and_a_recipe_tunes_on_the_cluster(workers, address, tmp_path, capsys):
    answers = write_folder(tmp_path / "data")
    places = ["--workspace", str(tmp_path / "work"), "--out", str(tmp_path / "out.csv")]
    with pytest.raises(SystemExit, match="0"):
        invoke(["run", str(tmp_path / "data"), "--metric", "auc", "--budget", "5s", "--scheduler", address, *places])
    assert "Sending the data to tcp://127.0.0.1" in capsys.readouterr().err
    assert roc_auc_score(answers["y"] == "yes", pd.read_csv(tmp_path / "out.csv")["y"]) > 0.9

    comp = Competition.open(tmp_path / "work", client=workers.client)
    assert comp.tune(models.LightGBM(n_estimators=30), trials=3).score > 0.8
    assert "Sending the data" in capsys.readouterr().err


def test_deadlines_hold_whatever_a_workers_clock_says(workers, tmp_path):
    def look(shared, context):
        (tmp_path / str(os.getpid())).touch()
        until(lambda: len(list(tmp_path.iterdir())) == 2)
        return context.seconds_left, time.time()

    context = Context(deadline=time.time() + 1000)
    left, clocks = zip(
        *[f.result() for f in [workers.submit(look, DATA, context, threads=1) for _ in "ab"]], strict=True
    )
    assert max(clocks) - min(clocks) > 80_000
    assert all(800 < seconds < 1010 for seconds in left)


def test_a_crash_or_a_hang_fails_only_its_candidate(session, tmp_path):
    crash = session.start(Spec.of(models.Function(lambda frame, y: os._exit(5))), "crash")
    assert "exited with code 5" in session.wait([crash])[0].record.error
    hang = models.Function(lambda frame, y: (tmp_path / str(os.getpid())).touch() or time.sleep(600))
    job = session.start(Spec.of(hang), "hang")
    until(lambda: any(tmp_path.iterdir()))
    job.limit = 0
    assert "time was up" in session.wait([job])[0].record.error
    until(lambda: not psutil.pid_exists(int(next(tmp_path.iterdir()).name)))
    assert len(session.workers.client.nthreads()) == 2


def test_a_job_that_fails_on_the_gpu_runs_on_the_cpu_and_the_client_is_told(workers, capsys):
    def fragile(shared, context):
        assert context.device == "cpu", "no kernel image"
        return "done"

    assert workers.submit(fragile, DATA, Context(device="cuda"), threads=1).result() == "done"
    assert "failed on the GPU (AssertionError: no kernel image" in capsys.readouterr().err


def test_a_worker_with_other_versions_is_refused(workers, monkeypatch):
    ours = cluster.versions()
    monkeypatch.setattr(cluster, "versions", lambda: ours | {"numpy": "0.1"})
    with pytest.raises(StackerError, match=r"has numpy .* this process has 0.1"):
        choose_workers(client=workers.client)


def test_a_killed_workers_job_runs_again_elsewhere(session, tmp_path):
    def pause_once(frame, y):
        if not any(tmp_path.iterdir()):
            (tmp_path / str(os.getppid())).touch()
            time.sleep(600)
        return line(frame, y)

    job = session.start(Spec.of(models.Function(pause_once)), "line")
    until(lambda: any(tmp_path.iterdir()))
    pid = int(next(tmp_path.iterdir()).name)
    assert pid in session.workers.client.run(os.getpid).values()
    os.kill(pid, signal.SIGKILL)
    assert_as_here(session, session.wait([job])[0].record, models.Function(line))


def test_a_wrong_address_is_refused(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECTING", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(StackerError, match="No Dask scheduler answers"):
            choose_workers(client=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(StackerError, match="no Dask client"):
        choose_workers(client=8786)
