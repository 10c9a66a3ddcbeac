import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

from stacker import StackerError
from stacker.core import Context
from stacker.parallel.processes import LocalWorkers, local_workers
from stacker.parallel.threads import ThreadWorkers, thread_workers
from stacker.parallel.workers import WorkerError, WorkerLost, describe


class Shared:
    def __init__(self, value=1.0):
        self.array, self.calls = np.full(100_000, value), 0


SHARED = Shared()


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def processes():
    yield (pool := LocalWorkers(2))
    pool.close()


@pytest.fixture(params=["processes", "threads"])
def workers(request):
    return ThreadWorkers(2) if request.param == "threads" else request.getfixturevalue("processes")


def test_each_job_gets_its_own_data_and_may_print(workers):
    futures = [workers.submit(lambda s, k: print(k) or s.array[0] * k, Shared(i), 3, threads=1) for i in range(6)]
    assert [future.result() for future in futures] == [0, 3, 6, 9, 12, 15]


def test_never_more_threads_are_at_work_than_were_granted(workers):
    def span(shared, threads):
        began = time.monotonic()
        time.sleep(0.03)
        return began, time.monotonic(), threads

    spans = [f.result() for f in [workers.submit(span, SHARED, n, threads=n) for n in (1, 1, 1, 2, 1, 2, 2, 1)]]
    assert max(sum(n for began, ended, n in spans if began <= moment < ended) for moment, _, _ in spans) == 2


@pytest.mark.parametrize("threads", [2, 1])
def test_libraries_use_the_threads_of_the_job(workers, threads):
    before = threadpool_info()
    found = workers.submit(lambda _: threadpool_info(), SHARED, threads=threads).result()
    assert {library["num_threads"] for library in found} == {threads}, str(found)
    assert threadpool_info() == before


def test_a_waiting_job_can_be_stopped_without_harm_to_the_running_one(workers, tmp_path):
    running = workers.submit(lambda _: until((tmp_path / "go").exists) or "done", SHARED, threads=2)
    waiting = workers.submit(lambda _: (tmp_path / "ran").touch(), SHARED, threads=1)
    workers.stop(waiting)
    (tmp_path / "go").touch()
    assert running.result() == workers.submit(lambda _: "done", SHARED, threads=2).result()
    assert not (tmp_path / "ran").exists()


def test_data_is_loaded_once_and_not_copied(processes):
    def count(shared):
        shared.calls += 1
        return shared.calls, shared.array.flags.writeable

    shared = Shared()
    assert [processes.submit(count, shared, threads=1).result() for _ in range(2)] == [(1, False), (2, False)]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(3), "SystemExit"),
        (lambda: np.zeros(2**59), "out of memory"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "lack of memory"),
        (lambda: ctypes.string_at(0), r"crashed \(Segmentation fault"),
        (lambda: os._exit(7), "exited with code 7"),
    ],
)
def test_a_fault_costs_only_its_job(processes, tmp_path, fault, message):
    failing = processes.submit(lambda _: fault(), SHARED, threads=1)
    beside = processes.submit(lambda _: until((tmp_path / "go").exists) or "done", SHARED, threads=1)
    with pytest.raises(WorkerError, match=message):
        failing.result()
    (tmp_path / "go").touch()
    assert beside.result() == "done"


def test_stopping_a_job_ends_the_processes_it_started(processes, tmp_path):
    def hang(shared):
        child = subprocess.Popen(["sleep", "600"])
        (tmp_path / f"{os.getpid()} {child.pid}").touch()
        child.wait()

    future = processes.submit(hang, SHARED, threads=1)
    until(lambda: any(tmp_path.iterdir()))
    processes.stop(future)
    until(lambda: all(is_gone(int(pid)) for pid in next(tmp_path.iterdir()).name.split()))
    assert processes.submit(lambda _: 1, SHARED, threads=2).result() == 1


def test_a_job_sees_the_environment_of_the_moment(processes, monkeypatch):
    monkeypatch.setenv("FLAVOUR", "mint")
    assert processes.submit(lambda _: os.getenv("FLAVOUR"), SHARED, threads=1).result() == "mint"
    monkeypatch.delenv("FLAVOUR")
    assert processes.submit(lambda _: os.getenv("FLAVOUR"), SHARED, threads=1).result() is None


def test_a_helper_imported_from_its_file_is_read_again_for_each_job(processes, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    for value in (1, 22):
        Path("late_helper.py").write_text(f"K = {value}")
        found = processes.submit(lambda _: (__import__("late_helper").K, Path.cwd()), SHARED, threads=1).result()
        assert found == (value, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a thread watches the parent")
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_worker_holding_the_interpreter_ends_with_its_parent_and_leaves_no_file(tmp_path, ending):
    program = """if True:
        import ctypes, os, signal
        from stacker.parallel.processes import local_workers
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def hang(shared):
            print(os.getpid(), flush=True)
            ctypes.PyDLL(None).sleep(600)
        local_workers(1).submit(hang, hang, threads=1).result()
    """
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, env=environment) as parent:
        worker = int(parent.stderr.readline())
        parent.send_signal(ending)
        until(lambda: is_gone(worker))
        parent.stderr.read()
    assert not any(tmp_path.iterdir())


def test_one_thread_worker_is_the_callers_thread():
    assert thread_workers(1).submit(lambda _: threading.get_ident(), None, threads=1).result() == threading.get_ident()


@pytest.mark.parametrize("jobs", [0, -2, 1.5, "2"])
def test_a_senseless_number_of_jobs_is_refused(jobs):
    with pytest.raises(StackerError, match="jobs must be"):
        local_workers(jobs)


def test_a_failure_keeps_its_file_and_line_after_the_first_line(workers):
    def divide(shared):
        return 1 / 0

    cause, trace = describe(workers.submit(divide, SHARED, threads=1).exception()).split("\n", 1)
    assert cause == "ZeroDivisionError: division by zero"
    assert f'test_workers.py", line {divide.__code__.co_firstlineno + 1}, in divide' in trace


def test_a_job_whose_worker_died_before_starting_it_runs_in_a_fresh_one(processes, tmp_path):
    class KillsItsFirstWorker:
        def __reduce__(self):
            return die_once, ()

    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "loaded"

    assert processes.submit(lambda _, loaded: loaded, SHARED, KillsItsFirstWorker(), threads=1).result() == "loaded"


def test_a_job_that_kills_its_worker_runs_once(processes, tmp_path):
    def die(shared):
        (tmp_path / str(os.getpid())).touch()
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(WorkerLost):
        processes.submit(die, SHARED, threads=1).result()
    assert len(list(tmp_path.iterdir())) == 1


def test_a_worker_leaves_stop_signals_to_its_parent_but_can_terminate_its_own_children(processes):
    def signalled(shared):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            os.kill(os.getpid(), number)
        if not (fork := os.fork()):
            os.kill(os.getpid(), signal.SIGTERM)
            os._exit(0)
        return os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]), subprocess.call("kill $$", shell=True)

    assert processes.submit(signalled, SHARED, threads=1).result() == (-signal.SIGTERM, -signal.SIGTERM)


@pytest.mark.parametrize(("grace", "least", "most"), [(0, 0, 0), (0.1, 0.1, 0.1), (np.inf, 0.2, np.inf)])
def test_start_up_puts_off_a_deadline_as_far_as_its_grace_allows(processes, grace, least, most):
    class SlowToLoad:
        def __reduce__(self):
            return time.sleep, (0.2,)

    context = Context(deadline=1000.0, grace=grace)
    deadline = processes.submit(lambda _, slow, given: given.deadline, SHARED, SlowToLoad(), context, threads=1)
    assert 1000 + least <= deadline.result() <= 1000 + most


def test_a_worker_killed_while_it_sends_its_result_costs_one_job(processes):
    class KillsItsWorkerOnArrival:
        def __reduce__(self):
            return os.kill, (os.getpid(), signal.SIGKILL)

    with pytest.raises(WorkerLost, match="killed"):
        processes.submit(lambda _: (KillsItsWorkerOnArrival(), bytes(20_000_000)), SHARED, threads=1).result()
    assert processes.submit(lambda _: "next", SHARED, threads=1).result() == "next"


def test_a_daemonic_process_can_have_workers_and_its_kill_is_silent():
    program = """if True:
        import multiprocessing, os, psutil
        from stacker.parallel.processes import local_workers
        multiprocessing.current_process().daemon = True
        worker = local_workers(1).submit(lambda _: os.getpid(), None, threads=1).result()
        print([child.pid for child in psutil.Process().children()] == [worker], flush=True)
        psutil.Process().kill()
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True\n", "")
