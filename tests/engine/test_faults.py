"""Whatever stops a recipe or damages its workspace, a rerun ends with the clean run's submission."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from stacker import Competition, Folds, StackerError, blends, models
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from tests.samples import frames, write_folder

TRAIN, TEST, _ = frames("regression", 60)


def recipe(folder):
    comp = Competition(TRAIN, TEST, target="y", folds=Folds(2), workspace=folder / "w")
    comp.opened.session = replace(comp.opened.session, workers=thread_workers(1))
    comp.train(models.Function(lambda frame, y: lambda new: 20 + new["a"]), name="a")
    comp.train(models.Function(lambda frame, y: lambda new: 20 - new["b"].fillna(0)), name="b")
    return comp.submit(folder / "s.csv", comp.blend(blends.Linear(), name="blend")).read_bytes()


def finished(folder):
    stores = Workspace(folder / "w").stores()
    return {name: store.finished(label.key).created for store in stores for name, label in store.aliases().items()}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return folder, recipe(folder)


def test_a_full_disk_or_ctrl_c_at_any_write_loses_nothing(clean, tmp_path, monkeypatch):
    publish = Path.replace
    for n in itertools.count():
        folder, writes = tmp_path / str(n), itertools.count()

        def fail(scratch, path, n=n, writes=writes):
            if next(writes) >= n:
                raise KeyboardInterrupt if n % 2 else OSError(errno.ENOSPC, "No space left on device")
            return publish(scratch, path)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", fail)
            try:
                recipe(folder)
                break
            except (KeyboardInterrupt, StackerError, OSError) as error:
                assert n % 2 or "No space left" in str(error)
        kept = finished(folder)
        assert recipe(folder) == clean[1]
        assert finished(folder).items() >= kept.items()
        assert not list(folder.rglob(".*"))
    assert n > 30


def test_damage_to_any_file_gives_a_message_or_the_right_answer_and_a_rerun_repairs_it(clean, tmp_path):
    files = [file.relative_to(clean[0]) for file in (clean[0] / "w").rglob("*.*") if file.stat().st_size]
    assert len(files) > 25
    for n, file in enumerate(files):
        folder = shutil.copytree(clean[0], tmp_path / str(n))
        content = bytearray((folder / file).read_bytes())
        content[len(content) * 3 // 4] ^= 1
        (folder / file).write_bytes(content)
        try:
            assert Competition.open(folder / "w").submit(folder / "s.csv", "blend").read_bytes() == clean[1], file
        except StackerError as error:
            assert "damaged" in str(error) or file.name == "record.json", file
        assert recipe(folder) == clean[1], file
        assert Competition.open(folder / "w").submit(folder / "s.csv", "blend").read_bytes() == clean[1], file
        assert len(finished(folder)) == 3


def test_ctrl_c_during_run_writes_the_best_submission_so_far(tmp_path):
    answers = write_folder(tmp_path / "data")
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); from stacker import cli, tracking; "
        "tracking.Tracker.notify = lambda self: None; cli.main()"
    )
    command = [sys.executable, "-c", program, "run", "data", "--budget", "10m", "--workspace", "w"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, process_group=0) as run:
        while run.poll() is None and not finished(tmp_path):
            time.sleep(0.05)
        os.killpg(run.pid, signal.SIGINT)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode == 130
    assert ((pd.read_csv(tmp_path / "submission.csv").y > 0.5) == (answers.y == "yes").to_numpy()).mean() > 0.75


def test_kills_at_random_moments_lose_nothing():
    script = Path(__file__).parents[2] / "experiments" / "kills.py"
    assert "2 kills" in subprocess.check_output([sys.executable, script, "--kills", "2"], text=True)
