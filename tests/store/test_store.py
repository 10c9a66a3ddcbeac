import errno
import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stacker import StackerError
from stacker.store import FORMAT, Outcome, Record, Store, Workspace
from stacker.store.documents import seal


def outcome(key, n=5, **fields):
    oof = np.arange(2.0 * n, dtype=np.float32).reshape(n, 2)
    return Outcome(replace(Record(key, "model", "Any", score=0.5), **fields), oof, oof[:2] + 1, [b"models"], b"spec")


def add(store, name, key, **fields):
    store.put(outcome(key, **fields), name)
    store.name(name, key)


def damage(file, how="flip"):
    content = bytearray(file.read_bytes())
    content[-3] ^= 1
    file.unlink()
    if how != "delete":
        file.write_bytes({"flip": content, "cut": content[: len(content) // 2], "empty": b"", "json": b"[]"}[how])


def files_in(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


DAMAGES = ["flip", "cut", "empty", "json", "delete"]


@pytest.fixture
def store(tmp_path):
    return Workspace(tmp_path).store("one", {"name": "shop"})


@pytest.fixture(params=["disk", "memory"])
def either(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield (Workspace(tmp_path) if request.param == "disk" else Workspace.in_memory()).store("one", {"name": "shop"})
    assert any(tmp_path.iterdir()) == (request.param == "disk")


@pytest.mark.parametrize("n", [0, 5, 300_000])
def test_what_is_put_comes_back(either, n):
    either.put(kept := outcome("k", n))
    either.keep_note("topic", {"a": 1})
    store = pickle.loads(pickle.dumps(either))
    assert store.finished("k") == kept.record
    assert_array_equal(store.predictions("k", "oof"), kept.oof, strict=True)
    assert not store.predictions("k", "test").flags.writeable
    assert (store.predictor("k"), store.note("topic"), store.about) == (b"models", {"a": 1}, {"name": "shop"})
    assert store.recipe(store.keep_recipe("print('é')")) == "print('é')"


def test_a_failure_is_recorded_but_not_finished(either):
    either.put(Outcome(Record("k", "model", "Any", error="no")))
    assert (either.record("k").error, either.finished("k"), either.finished("other")) == ("no", None, None)


def test_the_first_to_finish_the_same_work_stands(either):
    either.put(outcome("k", score=0.1))
    assert either.put(outcome("k", score=0.2)).score == either.record("k").score == 0.1


def test_reusing_a_name_loses_nothing(either):
    add(either, "a", "first")
    with either.editing_aliases() as labels:
        labels["a"] = replace(labels["a"], public_score=0.7)
    add(either, "a", "second")
    assert {n: (v.key, v.archived) for n, v in either.aliases().items()} == {
        "a": ("second", False),
        "a@first": ("first", True),
    }
    either.name("a", "first")
    assert either.aliases()["a"].public_score == 0.7


def test_pruning_keeps_what_a_blend_needs_at_any_depth_and_all_predictions(either):
    for key in "abcd":
        add(either, key, key)
    add(either, "low", "low", kind="blend", members={"a": "a", "b": "b"}, needs=["a"])
    add(either, "top", "top", kind="blend", members={"low": "low", "c": "c"})
    assert either.prune(["top"]) == 2 * len(b"models")
    assert [key for key in either.aliases() if either.is_pruned(key)] == ["b", "d"]
    assert all(map(either.finished, either.aliases()))
    either.put(outcome("b"))
    assert either.predictor("b") == b"models"


@pytest.mark.parametrize("how", DAMAGES)
@pytest.mark.parametrize("file", ["oof.npy", "test.npy", "record.json", "predictor.pkl", "spec.pkl"])
def test_a_damaged_candidate_is_not_finished_and_can_be_put_again(store, file, how):
    add(store, "a", "k")
    damage(store.folder / "candidates" / "k" / file, how)
    store = Store(store.folder)
    assert store.is_pruned("k") if (file, how) == ("predictor.pkl", "delete") else store.finished("k") is None
    if file in ("oof.npy", "record.json"):
        with pytest.raises(StackerError, match="'a' are damaged"):
            store.predictions("k", "oof")
    store.put(outcome("k"))
    assert store.finished("k")
    assert store.predictor("k") == b"models"


def test_a_listing_says_which_record_is_damaged(store, capsys):
    add(store, "a", "k")
    add(store, "b", "l")
    assert list(store.entries()) == ["a", "b"]
    damage(store.folder / "candidates/k/record.json", "cut")
    assert list(store.entries()) == ["b"]
    assert "'a' is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("how", DAMAGES)
@pytest.mark.parametrize("file", ["names.json", "about.json", "notes/topic.json", "../../workspace.json"])
def test_one_damaged_document_loses_nothing(store, file, how):
    add(store, "a", "k")
    store.keep_note("topic", [12345])
    damage(store.folder / file, how)
    opened = Workspace(store.workspace).current()
    assert (list(opened.entries()), opened.about, opened.note("topic")) == (["a"], {"name": "shop"}, [12345])


def test_names_come_back_from_the_records_if_both_copies_are_damaged(store, capsys):
    for name, key in [("a", "old"), ("b", "other"), ("a", "new")]:
        add(store, name, key)
    before = store.aliases()
    damage(store.folder / "names.json")
    damage(store.folder / "spare/names.json")
    add(store, "c", "later")
    assert Store(store.folder).aliases().items() >= before.items()
    assert "first names again" in capsys.readouterr().err


@pytest.mark.parametrize("how", DAMAGES)
def test_kept_files_are_written_once_checked_and_repaired(store, how):
    written = []

    def keep(version):
        store.keep_files("data", version, lambda folder: written.append((folder / "f").write_text(version * 9)))

    def read():
        return store.read_files("data", lambda folder: (folder / "f").read_text())

    assert read() is None
    for version in ("v1", "v1", "v2"):
        keep(version)
    assert (len(written), read()) == (2, "v2" * 9)
    (file,) = store.folder.glob("data/*/f")
    damage(file, how)
    with pytest.raises(StackerError, match="damaged"):
        read()
    keep("v2")
    assert read() == "v2" * 9


@pytest.mark.parametrize("n_writes", range(7))
def test_a_full_disk_at_any_write_costs_only_the_new_candidate(store, monkeypatch, n_writes):
    add(store, "a", "k")
    real, left = Path.open, iter(range(n_writes))

    def fill(path, mode="r", *arguments, **keywords):
        stream = real(path, mode, *arguments, **keywords)
        if mode == "wb" and next(left, None) is None:
            with stream:
                stream.write(b"cut")
            raise OSError(errno.ENOSPC, "No space left on device")
        return stream

    with monkeypatch.context() as patch, pytest.raises(StackerError, match="No space left"):
        patch.setattr(Path, "open", fill)
        add(store, "b", "l")
    assert list(store.entries()) == ["a"]
    assert not list(store.folder.rglob(".*"))
    add(store, "b", "l")
    assert all(store.finished(label.key) for label in store.aliases().values())


def test_processes_sharing_a_new_workspace_lose_no_name(tmp_path):
    program = """if True:
        import sys
        from stacker.store import Outcome, Record, Workspace
        print(flush=True), sys.stdin.read()
        store = Workspace(sys.argv[1]).store("one", {"name": "shop"})
        for i in range(40):
            store.put(Outcome(Record(f"k{i}", "model", "Any"), predictor=[sys.argv[2].encode() * 999]))
            store.name(f"{sys.argv[2]}{i}", f"k{i}")
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", program, tmp_path / "new", who], **pipes) for who in "ab"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0]
    store = Workspace(tmp_path / "new").current()
    assert len(store.entries()) == 80
    assert all(store.finished(f"k{i}") for i in range(40))


def test_names_never_become_paths(store, tmp_path):
    for name in ["../../../escaped", "/absolute", "a/b", "CON", "a\\b", "."]:
        add(store, name, "k")
        assert store.aliases()[name].key == "k"
    store.keep_submission("k", b"id,y", "/../../x.csv")
    assert not [file for file in tmp_path.rglob("*") if file.name in ("escaped", "absolute", "b", "CON", "x.csv")]
    for use in (store.record, store.note, store.recipe):
        with pytest.raises(StackerError, match="no key"):
            use("../k")


def test_a_newer_format_is_refused_untouched(store, tmp_path):
    (tmp_path / "workspace.json").write_text(json.dumps({"format": FORMAT + 1}))
    before = files_in(tmp_path)
    with pytest.raises(StackerError, match="Upgrade stacker"):
        Workspace(tmp_path)
    assert files_in(tmp_path) == before


def test_a_record_with_other_fields_is_read(store):
    add(store, "a", "k")
    record = {"key": "k", "kind": "model", "family": "Any", "novel": 1}
    (store.folder / "candidates/k/record.json").write_bytes(seal({"record": record, "checksums": {}}))
    assert store.record("k").family == "Any"


def test_reading_writes_nothing_and_a_moved_workspace_is_whole(tmp_path):
    workspace = Workspace(tmp_path / "here")
    for key in ("one", "two", "one"):
        add(workspace.store(key, {"name": key}), "a", "k")
    moved = Workspace(shutil.move(tmp_path / "here", tmp_path / "there"))
    before = files_in(tmp_path)
    assert [store.key for store in moved.stores()] == ["two", "one"]
    assert moved.current().finished(moved.current().entries()["a"][0].key)
    assert files_in(tmp_path) == before


def test_a_lost_competition_is_not_silently_replaced_by_another(store, tmp_path):
    shutil.rmtree(Workspace(tmp_path).store("two", {"name": "two"}).folder)
    with pytest.raises(StackerError, match="damaged or was deleted"):
        Workspace(tmp_path).current()
