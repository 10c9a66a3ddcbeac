"""A stored fit is reused only while the files and variables that its code read are the same."""

import os
import sqlite3
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

from stacker import Folds, StackerError, features, models
from stacker.engine import session as session_module
from stacker.engine.session import Session
from stacker.engine.spec import Spec
from stacker.leaderboard import entries
from stacker.parallel.processes import LocalWorkers
from stacker.parallel.threads import ThreadWorkers
from stacker.store import Store, reads
from tests.samples import data

PROBLEM = data("regression", n=30, folds=Folds(2))


def place(name):
    """A path that no look at the code could guess."""
    return "/".join(["ext", name])


def query():
    with closing(sqlite3.connect(place("k.db"))) as connection:
        return connection.execute("select k from t").fetchone()[0]


def in_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: Path(place("k")).read_text()).result()


READERS = {
    "text": lambda: Path(place("k")).read_text(),
    "numpy": lambda: np.load(place("k.npy"), mmap_mode="r")[0],
    "pandas": lambda: pd.read_parquet(place("parts/k.parquet")).k[0],
    "pandas_folder": lambda: pd.read_parquet(place("parts")).k[0],
    "pyarrow": lambda: parquet.read_table(place("parts/k.parquet"))["k"][0].as_py(),
    "pyarrow_csv": lambda: csv.read_csv(place("k.csv"))["k"][0].as_py(),
    "sqlite": query,
    "listing": lambda: len(list(Path(place("many")).glob("*"))),
    "absent": lambda: 1 + Path(place("many/1")).exists(),
    "thread": in_thread,
    "command": lambda: subprocess.check_output(
        [sys.executable, "-Sc", "import sys; print(*open(sys.argv[1]))", "ext/k"]
    ),
    "variable": lambda: os.environ["STACKER_K"],
    "unset_variable": lambda: os.getenv("STACKER_TWO", "1"),
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Makes every reader give 1, or 2."""
    monkeypatch.chdir(tmp_path)
    for folder in ("parts", "many"):
        Path(place(folder)).mkdir(parents=True)

    def write(k):
        Path(place("k")).write_text(str(k))
        Path(place("k.csv")).write_text(f"k\n{k}\n")
        np.save(place("k.npy"), [k])
        pd.DataFrame({"k": [k]}).to_parquet(place("parts/k.parquet"))
        for name in ("k.db", "many/1"):
            Path(place(name)).unlink(missing_ok=True)
        with closing(sqlite3.connect(place("k.db"))) as connection:
            connection.execute(f"create table t as select {k} as k")
        for number in range(k):
            Path(place(f"many/{number}")).touch()
        monkeypatch.setenv("STACKER_K", str(k))
        monkeypatch.setenv("STACKER_TWO", "2") if k == 2 else monkeypatch.delenv("STACKER_TWO", raising=False)

    write(1)
    return write


class Counting(ThreadWorkers):
    count = 0

    def submit(self, *arguments, threads):
        self.count += 1
        return super().submit(*arguments, threads=threads)


@pytest.fixture
def session():
    return Session(PROBLEM, Store.in_memory({"greater_is_better": False}), Counting(2))


def constant(read):
    def fit(frame, y):
        k = float(read())
        return lambda new: np.full(len(new), k)

    return Spec.of(models.Function(fit))


def value(session, spec, name="model"):
    record = session.train(spec, name)
    assert record.error is None
    return session.store.predictions(record.key, "test")[0, 0]


@pytest.mark.parametrize("reader", READERS)
def test_a_change_in_what_was_read_retrains_and_going_back_does_not(session, write, reader):
    spec = constant(READERS[reader])
    assert value(session, spec) == 1
    write(2)
    assert value(session, spec) == 2
    count = session.workers.count
    assert value(session, spec) == 2
    write(1)
    assert (value(session, spec), session.workers.count) == (1, count)


class ReadsToPredict(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), float(Path(place("k")).read_text()))


def test_reads_count_in_predictions_steps_and_worker_processes(session, write, request):
    session.workers = LocalWorkers(1)
    request.addfinalizer(session.workers.close)
    step = FunctionTransformer(lambda X: np.asarray(X) * float(os.environ["STACKER_K"]))
    specs = [Spec.of(ReadsToPredict()), Spec.of(Ridge(), features.Transformer(step, ["a"]))]
    first = [session.train(spec, "model") for spec in specs]
    assert [record.error or list(record.reads) for record in first] == [["file:ext/k"], ["variable:STACKER_K"]]
    assert [session.train(spec, "model").created for spec in specs] == [record.created for record in first]
    write(2)
    assert value(session, specs[0]) == 2
    assert session.train(specs[1], "model").key != first[1].key


def test_what_the_code_wrote_and_what_libraries_read_is_not_recorded(session, write):
    def busy():
        with Path("log.csv").open("a") as log:
            log.write("fit\n")
        pd.read_csv("log.csv")
        warnings.formatwarning("shows its source line", UserWarning, __file__, 1)
        Ridge().fit([[0], [1]], [0, 1])
        if not Path("cache").exists():
            Path("cache").write_text("1")
        csv.write_csv(pa.table({"k": [1]}), place("k.csv"))
        return Path("cache").read_text()

    session.workers = ThreadWorkers(1)
    record = session.train(constant(busy), "model")
    assert record.error is None
    assert not [read for read in record.reads if not read.startswith("variable:PYARROW")]


def test_jobs_in_threads_do_not_take_each_others_reads(session, write):
    jobs = session.train_all({name: constant(READERS[name]) for name in ("text", "variable")})
    assert [list(job.record.reads) for job in jobs] == [["file:ext/k"], ["variable:STACKER_K"]]


def test_built_in_models_are_not_watched_and_nothing_stays_wrapped(session, write, monkeypatch):
    before = os.stat, os.path.expanduser, type(os.environ).__getitem__
    value(session, constant(READERS["text"]))
    assert (os.stat, os.path.expanduser, type(os.environ).__getitem__) == before
    monkeypatch.setattr(session_module, "record_reads", None)
    value(session, Spec.of(models.Seeds(models.LightGBM(n_estimators=2), 2), features.TargetEncode()))


def test_a_variables_value_is_not_stored(session, write, monkeypatch):
    monkeypatch.setenv("STACKER_K", "271828.1828")
    assert "271828" not in str(session.train(constant(READERS["variable"]), "model").reads)


def test_a_model_is_set_aside_while_its_file_differs_but_not_for_a_variable(session, write, capsys):
    keys = [session.train(constant(READERS[name]), name).key for name in ("text", "variable")]
    write(2)
    assert list(entries.current(session.store)) == ["variable"]
    assert "the file ext/k has changed" in capsys.readouterr().err
    session.store.prune([])
    with pytest.raises(StackerError, match="data has changed"):
        session.restore(keys[0])
    write(1)
    assert list(entries.current(session.store)) == ["text", "variable"]
    Path("ext").rename("elsewhere")
    assert list(entries.current(session.store)) == ["text", "variable"]
    assert "cannot be checked" in capsys.readouterr().err


def test_an_old_file_is_known_by_its_stamp_until_it_is_written(write, monkeypatch):
    monkeypatch.setattr(reads, "_MIN_AGE_SECONDS", -1)
    digest, stamp = reads.state_of("file:ext/k", Path.cwd())
    assert reads.state_of("file:ext/k", Path.cwd(), ["trusted", stamp])[0] == "trusted"
    Path(place("k")).write_text("22")
    assert reads.state_of("file:ext/k", Path.cwd(), [digest, stamp])[0] != digest
