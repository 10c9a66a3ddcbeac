"""`try_features`."""

import numpy as np
import pandas as pd
import pytest

from stacker import StackerError, features, models
from stacker.engine.session import Session


@pytest.fixture
def comp(compete):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 4)), columns=["a", "b", "c", "noise"])
    frame["y"] = 3 * frame["a"] * frame["b"] + 2 * frame["c"] + rng.normal(0, 0.3, 500)
    return compete(frame[:400], frame[400:].drop(columns="y"), metric="rmse")


def test_ideas_are_judged_apart_and_leave_no_trace(comp, monkeypatch):
    comp.train(models.Linear(), name="linear")
    before = comp.store.entries(), comp.store.note("features"), comp.store.note("functions"), comp.store._keys()
    ideas = {
        "product": lambda rows: rows["a"] * rows["b"],
        "constant": lambda rows: rows.assign(one=1.0),
        "typo": lambda rows: rows["A"],
        "step": [features.Drop("c")],
        "bad step": features.Drop("d"),
    }
    table = comp.try_features(ideas)
    assert table["verdict"][:3].to_dict() == {"product": "helps", "constant": "no clear effect", "step": "hurts"}
    assert table.loc["constant", ["gain", "error"]].tolist() == [0, 0]
    assert table.loc["typo", "verdict"] == "failed: KeyError: 'A'"
    assert "no feature column 'd'" in table.loc["bad step", "verdict"]
    assert before == (
        comp.store.entries(),
        comp.store.note("features"),
        comp.store.note("functions"),
        comp.store._keys(),
    )
    monkeypatch.setattr(Session, "_submit", None)
    assert comp.try_features({"renamed": ideas["step"]})["gain"].item() == table.loc["step", "gain"]


def test_dropping_a_column_gives_the_gap_of_compare(comp):
    table = comp.try_features(drop=True, model=models.Linear())
    gap = comp.compare(comp.train(models.Linear()), comp.train(models.Linear(), [features.Drop("c")]))
    assert sorted(table.index) == ["drop a", "drop b", "drop c", "drop noise"]
    assert table.loc["drop c", ["gain", "error"]].tolist() == pytest.approx([gap.difference, gap.error])
    assert table.index[table["verdict"] == "hurts"].tolist() == ["drop c"]


def test_ideas_build_on_the_competitions_own_features(comp):
    richer = comp.with_features(lambda rows: rows.assign(ab=rows["a"] * rows["b"]))
    table = richer.try_features({"twice": lambda rows: rows["ab"].to_numpy() * 2}, drop="ab", model=models.Linear())
    assert table["verdict"].to_dict() == {"twice": "no clear effect", "drop ab": "hurts"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "a dict of ideas"),
        ({"ideas": [len]}, "a dict of ideas"),
        ({"ideas": {"x": "a / b"}}, "is no feature step"),
        ({"drop": ["nois"]}, "Did you mean 'noise'"),
        ({"drop": "a", "features": features.Select("z")}, "The baseline failed"),
    ],
)
def test_mistakes_are_refused(comp, arguments, message):
    with pytest.raises(StackerError, match=message):
        comp.try_features(**arguments)
