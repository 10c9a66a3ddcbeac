import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker import Folds, StackerError, models
from stacker.engine import capacity
from stacker.engine.session import Session, _split_folds
from stacker.engine.spec import Spec
from stacker.engine.stack import Stack
from stacker.parallel.processes import LocalWorkers
from stacker.parallel.threads import ThreadWorkers
from stacker.store import Store, Workspace
from tests.samples import cross_fit, data

DATA = data("regression", folds=Folds(5))


def line(frame, y, slope=1.0):
    mean = y.mean()
    return lambda new: mean + slope * new["a"]


def spec_of(function=line, **params):
    return Spec.of(models.Function(function, **params))


class Counting(ThreadWorkers):
    count = 0

    def submit(self, *arguments, threads):
        self.count += 1
        return super().submit(*arguments, threads=threads)


@pytest.fixture
def session(tmp_path):
    return Session(DATA, Workspace(tmp_path).store("one", {"name": "one"}), Counting(2))


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("threads", range(1, 10))
def test_every_fold_is_in_one_piece_within_the_threads(threads, alone):
    for n in range(1, 12):
        pieces = _split_folds(list(range(n)), False, threads, alone)
        assert sorted(fold for folds, _ in pieces for fold in folds) == list(range(n))
        assert all(folds and own > 0 for folds, own in pieces)
        assert all(sum(own for _, own in wave) <= threads for wave in (pieces[:threads], pieces[threads:]))


def test_the_fifth_fold_gets_both_cores():
    assert _split_folds([0, 1, 2, 3, 4], False, 2, True) == [([0, 2], 1), ([1, 3], 1), ([4], 2)]


@pytest.mark.parametrize("refit", [0, 0.5])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_any_number_of_workers_gives_the_plain_loops_predictions_without_a_file(tmp_path, monkeypatch, size, refit):
    monkeypatch.chdir(tmp_path)
    session = Session(DATA, Store.in_memory(), ThreadWorkers(size))
    learners = {"line": models.Function(line), "lgb": models.LightGBM(n_estimators=5), "last": models.Linear()}
    for job in session.train_all({name: Spec.of(model, refit=refit) for name, model in learners.items()}):
        plain = cross_fit(DATA, learners[job.name], refit=refit)
        assert_allclose(session.store.predictions(job.record.key, "oof"), plain.oof, rtol=1e-6)
        assert_allclose(session.store.predictions(job.record.key, "test"), plain.test, rtol=1e-6)
    assert not any(tmp_path.iterdir())


def test_finished_work_is_not_done_again_under_any_name(session):
    first, count = session.train(spec_of(), "a"), session.workers.count
    assert session.train(spec_of(), "b").created == first.created
    assert (session.workers.count, list(session.store.aliases())) == (count, ["a", "b"])


def test_a_trial_on_the_first_fold_stores_nothing(session):
    (job,) = session.wait([session.start(spec_of(), None)])
    assert not session.store.aliases()
    assert job.record.score == pytest.approx(session.train(spec_of(), "a").fold_scores[0])


def test_a_failure_is_recorded_and_tried_again(session, tmp_path):
    spec = spec_of(lambda frame, y: line(frame, y, float((tmp_path / "slope").read_text())))
    assert "FileNotFoundError" in session.train(spec, "a").error
    (tmp_path / "slope").write_text("1")
    assert session.train(spec, "a").error is None


def test_a_users_mistake_is_raised(session):
    def mistaken(frame, y):
        raise StackerError("Do it otherwise.")

    with pytest.raises(StackerError, match="Do it otherwise"):
        session.train(spec_of(mistaken), "a")
    with pytest.raises(StackerError, match="cannot be sent"):
        session.train(spec_of(slope=threading.Lock()), "a")


def test_a_fit_cut_short_is_not_taken_for_the_full_one(session):
    spec = Spec.of(models.LightGBM(n_estimators=20))
    (job,) = session.wait([session.start(spec, "a", deadline=time.time())])
    full = session.train(spec, "a")
    assert (job.record.cut_short, full.cut_short, full.rounds) == (True, False, 20)
    assert job.record.rounds < 20


def test_a_hang_past_its_limit_fails_only_its_candidate(session, request):
    session = replace(session, workers=LocalWorkers(1))
    request.addfinalizer(session.workers.close)
    hung = session.start(spec_of(lambda frame, y: time.sleep(600)), "hung")
    behind = session.start(spec_of(), "behind")
    hung.limit = time.time() + 0.2
    assert session.wait([hung, behind]) == [hung]
    assert "time was up" in session.store.entries()["hung"][1].error
    assert session.wait([behind])[0].record.score > 0


@pytest.mark.parametrize("deadline", [None, 1])
def test_pruned_models_come_back_when_needed_and_not_before(session, capsys, deadline):
    spec, store = Spec.of(models.LightGBM(learning_rate=0.5)), session.store
    record = session.wait([session.start(spec, "a", deadline=deadline)])[0].record
    test, count = store.predictions(record.key, "test"), session.workers.count
    assert store.prune([]) > 0
    if deadline is None:
        session.train(spec, "a")
    assert (session.workers.count, store.predictor(record.key)) == (count, None)
    for _ in range(2):
        replace(session).restore(record.key)
    assert (session.workers.count, store.record(record.key).created) == (count + 1, record.created)
    assert_array_equal(store.predictions(record.key, "test"), test)
    assert_allclose(Stack.load(store, record.key, DATA.metric).predict(DATA.test.frame), test, rtol=1e-6)
    assert "differ" not in capsys.readouterr().err


def test_restoring_says_if_the_models_differ_and_refuses_other_data(session, capsys):
    key = session.train(spec_of(lambda frame, y: line(frame, y, np.random.default_rng().normal())), "a").key
    session.store.prune([])
    with pytest.raises(StackerError, match="data has changed"):
        replace(session, data=data("regression", n=200, folds=Folds(5))).restore(key)
    session.restore(key)
    assert "differ" in capsys.readouterr().err


def test_what_cannot_fit_is_refused_before_training(session, monkeypatch):
    for free, message in [(100, "fewer rows"), (4 * DATA.train.values.nbytes, "--jobs 1")]:
        monkeypatch.setattr(capacity, "free_memory", lambda free=free: free)
        with pytest.raises(StackerError, match=message):
            session.train(spec_of(), "a")
    monkeypatch.undo()
    monkeypatch.setattr(capacity.shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(StackerError, match="on the disk"):
        session.train(spec_of(), "a")
    assert session.workers.count == 0


def test_a_users_failure_keeps_its_traceback_and_the_warning_says_where(session, capsys):
    def broken(frame, y):
        return frame["nope"]

    error = session.train(spec_of(broken), "broken").error
    assert f'test_session.py", line {broken.__code__.co_firstlineno + 1}, in broken' in error
    assert "broken failed. KeyError: 'nope' (its record.error has the traceback)" in capsys.readouterr().err
