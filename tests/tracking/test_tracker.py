import os
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from importlib import metadata

import psutil
import pytest

from stacker.core import StackerError
from stacker.tracking import Tracker, export_model, serve_ui, sync
from stacker.tracking.destination import mlflow_version
from tests import samples

OPEN = "import sys; from stacker import store, tracking; current = store.Workspace(sys.argv[1]).current()\n"


def script(shop, text):
    return psutil.Popen([sys.executable, "-c", OPEN + text, shop.workspace.root], stdout=subprocess.PIPE, text=True)


def until(condition):
    deadline = time.time() + 120
    while not (found := condition()):
        assert time.time() < deadline
        time.sleep(0.01)
    return found


def n_runs(shop):
    if not (file := shop.workspace.root / "mlflow.db").exists():
        return 0
    with closing(sqlite3.connect(file, timeout=60)) as database:
        return database.execute("SELECT count(*) FROM runs").fetchone()[0]


def test_changes_arrive_without_closing_and_after_closing(shop):
    tracker = Tracker(shop.store)
    shop.add("a")
    tracker.notify()
    until(lambda: tracker.destination.is_current(shop.store))
    assert set(shop.runs()) == {"a"}
    tracker.close()
    shop.add("b")
    tracker.notify()
    tracker.close()
    assert set(shop.runs()) == {"a", "b"}


def test_a_rerun_that_changes_nothing_neither_imports_mlflow_nor_starts_a_process(shop):
    shop.add("a")
    sync(shop.store)
    text = (
        "import psutil; tracking.Tracker(current).close(); print('mlflow' in sys.modules, psutil.Process().children())"
    )
    assert script(shop, text).communicate()[0] == "False []\n"


def test_two_processes_that_never_close_share_a_new_workspace(make_shop, tmp_path):
    shop = make_shop(tmp_path)
    for name in "abc":
        shop.add(name)
    for process in [script(shop, "tracking.Tracker(current)") for _ in range(2)]:
        process.communicate()
    assert [run.info.status for run in shop.runs().values()] == ["FINISHED"] * 3


def test_a_kill_mid_sync_leaves_no_process_duplicate_or_half_run(make_shop, tmp_path):
    shop = make_shop(tmp_path)
    scores = {f"m{i}": shop.add(f"m{i}", i / 100, curve=[(1, 0.5), (2, 0.4)]).score for i in range(40)}
    process = script(shop, "tracking.sync(current)")
    until(lambda: n_runs(shop) == 40)
    (child,) = process.children()
    process.kill()
    process.communicate()
    until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert "RUNNING" in {run.info.status for run in shop.runs().values()}

    sync(shop.store)
    runs = shop.runs()
    assert {name: run.data.metrics["cv_score"] for name, run in runs.items()} == scores
    assert {(run.info.status, run.data.metrics["held_out_loss"]) for run in runs.values()} == {("FINISHED", 0.4)}


def test_the_users_own_run_and_settings_are_left_alone(shop, monkeypatch):
    import mlflow

    sync(shop.store)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{shop.workspace.root}/mlflow.db")
    with mlflow.start_run() as own:
        environment = dict(os.environ)
        shop.add("a")
        Tracker(shop.store).close()
        assert (mlflow.active_run(), mlflow.get_tracking_uri(), dict(os.environ)) == (own, uri, environment)
    assert not shop.client.get_run(own.info.run_id).data.metrics
    assert "mlflow.parentRunId" not in shop.runs()["a"].data.tags


def test_a_server_that_is_down_is_named_without_its_password(shop, port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port}")
    with pytest.raises(StackerError, match=f"http://127.0.0.1:{port} was not updated") as caught:
        sync(shop.store)
    assert "secret" not in str(caught.value)


def test_a_real_server_that_comes_back_catches_up(shop, mlflow_command, port, tmp_path, monkeypatch, capsys):
    sync(shop.store)
    server = ("server", "--workers", "1", "--backend-store-uri", f"sqlite:///{tmp_path}/server.db")
    (tmp_path / "server.db").write_bytes((shop.workspace.root / "mlflow.db").read_bytes())
    with closing(sqlite3.connect(tmp_path / "server.db")) as database, database:
        database.executescript("DELETE FROM experiment_tags; UPDATE experiments SET name = experiment_id")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    shop.add("a")
    tracker = Tracker(shop.store)
    until(lambda: "was not updated" in capsys.readouterr().err)
    shop.blend("mix", 0.9, {"a": 1.0})
    tracker.notify()

    with mlflow_command(*server):
        until(lambda: tracker.destination.is_current(shop.store))
        runs = shop.runs()
        assert {name: run.data.metrics["cv_score"] for name, run in runs.items()} == {"a": 0.8, "mix": 0.9}
        assert runs["mix"].data.tags["status"] == "★ recommended"
        assert "weights.html" in [file.path for file in shop.client.list_artifacts(runs["mix"].info.run_id)]
        assert "was not updated" not in capsys.readouterr().err
        serve_ui(shop.workspace)
        assert capsys.readouterr().out.startswith(f"http://127.0.0.1:{port}/#/experiments/")
    shop.add("b")
    tracker.notify()
    tracker.close()
    assert "was not updated" in capsys.readouterr().err


def test_a_server_that_hangs_costs_one_warning_and_one_wait_and_no_result(tmp_path, monkeypatch):
    # The recipe goes on under a timeout of an hour, so it ends only if nothing waits for the server a second time.
    recipe = """
import os, stacker
from stacker.parallel.threads import thread_workers
from stacker.tracking import PROCESS
comp = stacker.Competition.from_dir("data", folds=2, jobs=thread_workers(1), device="cpu")
comp.leaderboard()
os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = "3600"
PROCESS.kill()
comp.submit(candidate=comp.train(stacker.models.Linear(), name="linear"))
print(*comp.leaderboard()["name"])
"""
    samples.write_folder(tmp_path / "data")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        done = subprocess.run([sys.executable, "-c", recipe], cwd=tmp_path, capture_output=True, text=True, timeout=100)

    assert (done.returncode, done.stdout, (tmp_path / "submission.csv").exists()) == (0, "linear\n", True)
    assert done.stderr.count("was not updated") == done.stderr.count("timed out") == 1


def test_without_mlflow_each_use_says_how_to_install_it(shop, tmp_path, monkeypatch, capsys):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version(name.replace("mlflow", "no-such-package")))
    mlflow_version.cache_clear()
    Tracker(shop.store).close()
    assert "pip install mlflow" in capsys.readouterr().err
    for use in (lambda: serve_ui(shop.workspace), lambda: export_model(None, None, tmp_path / "model")):
        with pytest.raises(StackerError, match="pip install mlflow"):
            use()
