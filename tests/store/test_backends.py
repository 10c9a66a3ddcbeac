"""Folders that are read-only, and Windows' rules for files in use."""

import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest

from stacker import Competition, blends, models
from stacker.parallel.threads import thread_workers
from stacker.store import backends
from stacker.store.backends import FolderBackend, _lock
from tests.samples import write_folder

LARGE = bytes(3 << 20)

# Root may write anywhere, so it gives up its rights, after a first pass has imported all that is needed.
AS_A_READER = """
import os, stacker.tracking
from stacker.parallel.threads import thread_workers

def use(workspace, out):
    again = stacker.Competition.from_dir("data", folds=2, workspace=workspace, jobs=thread_workers(1))
    again.train(stacker.models.Linear(), name="linear")
    comp = stacker.Competition.open(workspace, jobs=thread_workers(1))
    comp.submit(f"{out}/submission.csv")
    comp.report(f"{out}/report.html")
    print(sorted(comp.leaderboard().name), comp["mean"].predict("data/test.csv").sum())
    return comp

stacker.tracking.Tracker.notify, notify = lambda self: None, stacker.tracking.Tracker.notify
use("copy", "first")
stacker.tracking.Tracker.notify = notify
if os.getuid() == 0:
    os.setuid(65534)
comp = use("workspace", "second")
for change in (lambda: comp.tag("mean", "x"), lambda: comp.train(stacker.models.Linear(alpha=7.0))):
    try:
        change()
    except stacker.StackerError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_read_only_workspace_submits_predicts_and_reports_but_refuses_changes():
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name)).chmod(0o777)
        write_folder(root / "data")
        comp = Competition.from_dir(root / "data", folds=2, workspace=root / "workspace", jobs=thread_workers(1))
        comp.train(models.Linear(), name="linear")
        comp.blend(blends.Mean(), name="mean")
        subprocess.run("cp -r workspace copy && chmod -R a-w,a+rX workspace", shell=True, cwd=root, check=True)
        done = subprocess.run([sys.executable, "-c", AS_A_READER], cwd=root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        first, second, *refusals = done.stdout.splitlines()
        assert first == second and "MLflow" not in done.stderr
        assert (root / "first/submission.csv").read_bytes() == (root / "second/submission.csv").read_bytes()
        assert len(refusals) == 2 and all("read-only workspace" in refusal for refusal in refusals)


def test_a_mapped_file_is_not_replaced_by_its_own_content(tmp_path):
    (folder := FolderBackend(tmp_path)).write("oof.npy", LARGE)
    before = folder.stamp("oof.npy")
    folder.write("oof.npy", LARGE[:5], LARGE[5:])
    assert folder.stamp("oof.npy") == before
    folder.write("oof.npy", LARGE[1:], b"x")
    assert folder.read("oof.npy")[-1:] == b"x"


def test_on_windows_nothing_is_mapped_and_a_file_in_use_is_waited_for(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "in use")] * 2

    def once_free(scratch, file):
        if refusals:
            raise refusals.pop()
        return replace(scratch, file)

    monkeypatch.setattr(backends, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", once_free)
    (folder := FolderBackend(tmp_path)).write("oof.npy", LARGE)
    assert type(folder.read("oof.npy")) is bytes and folder.read("oof.npy") == LARGE


def test_threads_that_first_use_a_folder_together_share_one_lock(tmp_path, monkeypatch):
    together, make = threading.Barrier(2, timeout=10), filelock.FileLock
    monkeypatch.setattr(filelock, "FileLock", lambda path: (together.wait(), make(path))[1])

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: _lock(tmp_path, 0), range(2))

    assert first is second
