import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

import psutil
import pytest

from stacker.store import Outcome, Record, Workspace
from stacker.tracking.destination import OFFLINE, Destination

os.environ.update(OFFLINE)

ABOUT = {"name": "churn", "metric": "auc", "greater_is_better": True, "task": "binary", "n_rows": 9, "n_folds": 3}


class Shop:
    """A store filled without training, and its runs as MLflow's own client reads them."""

    def __init__(self, root, key="store1"):
        self.workspace = Workspace(root)
        self.store = self.workspace.store(key, ABOUT | {"data": "d1", "folds": "f1"})

    def add(self, name, score=0.8, key=None, kind="model", family="LightGBM", **fields):
        folds = [] if score is None else [score - 0.01, score, score + 0.01]
        record = Record(
            key or f"key-{len(self.store.aliases())}", kind, family, score=score, fold_scores=folds, **fields
        )
        self.store.put(Outcome(record))
        self.store.name(name, record.key)
        return record

    def blend(self, name, score, weights):
        members = {member: self.store.aliases()[member].key for member in weights}
        table = {"members": list(weights), "terms": ["weight"], "values": [[value] for value in weights.values()]}
        return self.add(name, score, kind="blend", family="Linear", members=members, weights=table)

    @property
    def client(self):
        from mlflow import MlflowClient

        return MlflowClient(Destination.of(self.workspace.root).uri)

    def runs(self):
        """By name. A name that appears twice fails the test."""
        (experiment,) = self.client.search_experiments(filter_string=f"tags.`stacker.key` = '{self.store.key}'")
        runs = self.client.search_runs([experiment.experiment_id])
        assert len({run.info.run_name for run in runs}) == len(runs)
        return {run.info.run_name: run for run in runs}


@pytest.fixture(autouse=True)
def no_outside_server(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture
def make_shop():
    return Shop


@pytest.fixture
def shop(tmp_path_factory):
    """A new store in a workspace that tests share, since making a database takes a second."""
    return Shop(tmp_path_factory.getbasetemp() / "shared workspace", key=uuid.uuid4().hex)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def mlflow_command(port, tmp_path):
    """Runs one of MLflow's servers on `port` for the length of a block."""

    @contextmanager
    def run(*arguments):
        command = [sys.executable, "-m", "mlflow", *map(str, arguments), "--host", "127.0.0.1", "--port", str(port)]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": path}
        server = psutil.Popen(command, cwd=tmp_path, env=os.environ | settings, stdout=subprocess.DEVNULL)
        try:
            while not _answers(port):
                assert server.poll() is None
                time.sleep(0.2)
            yield
        finally:
            for process in [server, *server.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            server.wait()

    return run


def _answers(port):
    with suppress(URLError, ConnectionError), urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False
