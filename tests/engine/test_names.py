"""Which result a name ends up with."""

import time
from dataclasses import replace

import pytest

from stacker import Folds, models
from stacker.engine.session import Session
from stacker.engine.spec import Spec
from stacker.leaderboard import naming, ranking
from stacker.parallel.threads import ThreadWorkers
from stacker.store import Store, Workspace
from tests.samples import data

PROBLEM = data("regression", n=60, folds=Folds(2))


def line(slope):
    return Spec.of(models.Function(lambda frame, y: lambda new: 20 + new["a"] * (1 / slope)))


@pytest.fixture
def session():
    return Session(PROBLEM, Store.in_memory({"greater_is_better": False}), ThreadWorkers(1))


def listed(session):
    return {row["name"]: row["key"] for row in ranking.leaderboard(session.store)}


def test_a_failure_is_listed_beside_the_good_candidate_until_the_next_success(session, capsys):
    good, failed = session.train(line(1), "a"), session.train(line(0), "a")
    assert "ZeroDivisionError" in failed.error
    assert listed(session) == {"a": good.key, "a@failed": failed.key}
    assert "'a' is still the earlier fit" in capsys.readouterr().err
    failed = session.train(line(None), "a")
    assert listed(session) == {"a": good.key, "a@failed": failed.key}
    better = session.train(line(2), "a")
    assert listed(session) == {"a": better.key}


def test_a_fit_cut_short_does_not_displace_a_whole_one(session):
    whole = session.train(Spec.of(models.LightGBM(n_estimators=20)), "a")
    (job,) = session.wait([session.start(Spec.of(models.LightGBM(n_estimators=30)), "a", deadline=time.time())])
    assert job.record.cut_short
    assert listed(session) == {"a": whole.key, "a@capped": job.record.key}


def test_two_runs_that_chose_the_same_name_both_keep_their_models(session, tmp_path):
    stores = [Workspace(tmp_path).store("one", session.store.about) for _ in range(2)]
    runs = [replace(session, store=store, claims_names=True) for store in stores]
    jobs = [run.start(line(slope), "auto_line_01") for slope, run in enumerate(runs, 1)]
    for run, job in zip(runs, jobs, strict=True):
        run.wait([job])
    assert listed(runs[0]) == {"auto_line_01": jobs[0].record.key, "auto_line_02": jobs[1].record.key}
    assert jobs[1].name == runs[0].start(line(2), "auto_line_01").name == "auto_line_02"


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("def fit(frame, y): return eval('lambda new: new.a')", "fit looks its code up with eval()"),
        (
            "import threading\nLOCK = threading.Lock()\ndef fit(frame, y): return LOCK",
            "the variable 'LOCK' holds a lock",
        ),
    ],
)
def test_what_cannot_be_fingerprinted_says_why_and_keeps_one_name(session, capsys, text, why):
    exec(text, cell := {"__name__": "__main__"})
    model = models.Function(cell["fit"])
    assert naming.name_for(None, "Function", model) == naming.name_for(None, "Function", model)
    session.inspect("mine", model)
    assert f"mine cannot be fingerprinted, so it is made again on every run: {why}" in capsys.readouterr().err
