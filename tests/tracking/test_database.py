"""An `mlflow.db` that this MLflow cannot use."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from stacker import StackerError
from stacker.tracking import sync


def other_schema(file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'f00dfeed0000'")


def one_bad_page(file):
    with closing(sqlite3.connect(file)) as database:
        ((page,),), ((size,),) = (
            database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'metrics'"),
            database.execute("PRAGMA page_size"),
        )
    with file.open("r+b") as stream:
        stream.seek((page - 1) * size)
        stream.write(b"\xff" * size)


@pytest.fixture
def sound(shop):
    """The path of a database that works."""
    sync(shop.store)
    return shop.workspace.root / "mlflow.db"


def assert_set_aside_and_rebuilt(shop, capsys):
    root = shop.workspace.root
    content = (root / "mlflow.db").read_bytes()
    sync(shop.store)
    (kept,) = root.glob("mlflow.db.*.bak")
    assert kept.read_bytes() == content
    assert kept.name in capsys.readouterr().err
    assert shop.runs()["a"].data.metrics["cv_score"] == 0.8


@pytest.mark.parametrize("spoil", [one_bad_page, lambda file: file.write_text("no database" * 99)])
def test_a_damaged_database_is_set_aside_and_rebuilt(sound, make_shop, tmp_path, capsys, spoil):
    (shop := make_shop(tmp_path)).add("a")
    spoil(shutil.copy(sound, tmp_path / "mlflow.db"))
    assert_set_aside_and_rebuilt(shop, capsys)


def test_another_schema_is_noticed_though_the_store_has_not_changed(sound, make_shop, tmp_path, capsys):
    (shop := make_shop(tmp_path)).add("a")
    shutil.copy(sound, tmp_path / "mlflow.db")
    sync(shop.store)
    other_schema(tmp_path / "mlflow.db")
    assert_set_aside_and_rebuilt(shop, capsys)


def test_a_database_that_the_user_named_is_left_as_it_is(sound, shop, tmp_path, monkeypatch):
    other_schema(theirs := shutil.copy(sound, tmp_path / "theirs.db"))
    content = theirs.read_bytes()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{theirs}")
    with pytest.raises(StackerError, match=r"theirs.db was not updated .*schema"):
        sync(shop.store)
    assert theirs.read_bytes() == content and not list(tmp_path.glob("*.bak"))
