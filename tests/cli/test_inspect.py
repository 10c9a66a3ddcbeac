"""`stacker inspect`, and the options that override what it shows."""

import json

import numpy as np
import pandas as pd
import pytest

from stacker.cli.commands import invoke


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    rng, folder = np.random.default_rng(0), tmp_path / "shop"
    rows = pd.DataFrame({"id": range(120), "store": rng.integers(1, 9, 120), "zip": rng.integers(100, 104, 120)})
    rows = rows.assign(date=pd.date_range("2022-01-01", periods=120), opened=20200101 + rows["store"], same=1)
    rows = rows.assign(remark=rng.choice(["too late", "all fine"], 120), sales=rng.normal(size=120))
    folder.mkdir()
    tables = {"train": rows[:100], "test": rows[100:].drop(columns="sales"), "oof_lgb": rows[["id", "sales"]]}
    for name, frame in (tables | {"stores": pd.DataFrame({"store": range(1, 9), "size": rng.normal(size=8)})}).items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    monkeypatch.chdir(tmp_path)

    def run(*options):
        with pytest.raises(SystemExit) as stop:
            invoke(["inspect", "shop", *options])
        printed = capsys.readouterr()
        return printed.err if stop.value.code else json.loads(printed.out) if "--json" in options else printed.out

    return run


def test_it_shows_what_a_run_would_do_and_writes_nothing(inspect, tmp_path):
    found = inspect("--json")
    assert (found["target"], found["task"], found["metric"]) == ("sales", "regression", "rmse")
    assert (found["folds"]["kind"], found["folds"]["column"]) == ("time", "date")
    assert [(each["file"], each["key"]) for each in found["joined"]] == [("stores.csv", ["store"])]
    assert [each["file"] for each in found["ignored"]] == ["oof_lgb.csv"]
    assert found["warnings"] == ["The same in every training row, and so of no use: 'same'."]
    assert all(part in inspect() for part in ("test is later than train in 'date'", "stores.csv: to train and test"))
    assert [path.name for path in tmp_path.iterdir()] == ["shop"]


def test_every_inference_can_be_overridden(inspect):
    types = {"zip": "category", "opened": "date", "remark": "text", "same": "ignore"}
    options = [word for name, kind in types.items() for word in ("--type", f"{name}:{kind}")]
    found = inspect("--json", "--metric", "mae", "--group", "zip", "--folds", "3", "--no-join", *options)
    assert found["columns"] == {
        "store": "number",
        "zip": "category",
        "date": "date",
        "opened": "date",
        "remark": "text",
    }
    assert [found["metric"], *map(found["folds"].get, ("kind", "column", "n"))] == ["mae", "group", "zip", 3]
    assert not found["joined"] and len(found["ignored"]) == 2
    assert inspect("--json", "--join", "stores.csv:store", "--time", "")["folds"]["kind"] == "random"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--type", "remark:number"], "Too few values of 'remark'"),
        (["--type", "zip:categry"], "Did you mean 'category'"),
        (["--join", "oof_lgb.csv"], "has the target column 'sales'"),
        (["--join", "stores.csv", "--no-join"], "not both"),
    ],
)
def test_an_override_that_cannot_be_honoured_is_refused(inspect, options, cause):
    assert cause in inspect(*options)
