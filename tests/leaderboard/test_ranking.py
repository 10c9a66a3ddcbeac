import numpy as np
import pytest

from stacker import StackerError
from stacker.leaderboard import lookup, ranking
from stacker.store import Outcome, Record, Store

FOLDS = np.array([0.80, 0.84, 0.78, 0.82, 0.81])
NOISE = np.array([0.02, -0.02, 0.01, -0.01, 0.0])


@pytest.fixture
def store():
    return Store.in_memory({"greater_is_better": True, "metric": "auc"})


def add(store, name, scores=FOLDS, members=(), family="Linear", **fields):
    kind = fields.pop("kind", "blend" if members else "model")
    results = {} if scores is None else {"score": float(scores.mean()), "fold_scores": scores.tolist()}
    store.put(Outcome(Record(name, kind, family, members={m: m for m in members}, **results, **fields)))
    store.name(name, name)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_come_first_and_the_failed_last(sign):
    store = Store.in_memory({"greater_is_better": sign > 0})
    add(store, "failed", None, error="ValueError: no\nmore")
    add(store, "worse")
    add(store, "better", FOLDS + 0.1 * sign)

    rows = ranking.leaderboard(store)

    assert [(row["name"], row["recommended"]) for row in rows] == [("better", 1), ("worse", 0), ("failed", 0)]
    assert (rows[0]["std"], rows[2]["notes"]) == (pytest.approx(FOLDS.std()), "failed: ValueError: no")


@pytest.mark.parametrize(("lead", "expected"), [(0.005, "default"), (0.05, "rival")])
def test_the_widest_linear_blend_is_recommended_unless_beaten_by_more_than_noise(store, lead, expected):
    add(store, "a", FOLDS - 0.1)
    add(store, "b", FOLDS - 0.1)
    add(store, "narrow", FOLDS + NOISE + 0.001, ["a"])
    add(store, "default", FOLDS, ["a", "b"])
    add(store, "rival", FOLDS + NOISE + lead, ["a", "b"], "Greedy")
    assert ranking.recommended(store) == expected


def test_a_flag_reaches_every_blend_above_it(store):
    add(store, "honest")
    add(store, "leak", FOLDS + 0.15, kind="import", flags=["implausible lead"])
    add(store, "first", FOLDS + 0.15, ["honest", "leak"])
    add(store, "second", FOLDS + 0.16, ["first"])
    lookup.annotate(store, ["leak"], archived=True)

    assert ranking.recommended(store) == "honest"
    assert list(lookup.members(store, ["*"])) == lookup.select(store) == ["honest"]


def test_members_default_to_level_one_and_a_glob_spares_the_blend_being_made(store):
    add(store, "m1")
    add(store, "m2", None, error="no")
    add(store, "mix", FOLDS, ["m1"])

    assert list(lookup.members(store)) == list(lookup.members(store, ["m*"], without="mix")) == ["m1"]
    with pytest.raises(StackerError, match="'m2' failed"):
        lookup.members(store, ["m2"])


def test_selection_applies_every_condition_before_it_counts(store):
    for place, name in enumerate(["lgb_1", "lgb_2", "lgb_3", "xgb"]):
        add(store, name, FOLDS + 0.01 * place)
    lookup.annotate(store, ["lgb_[12]", "xgb"], ["v2"])

    assert lookup.select(store, ["lgb*"], tag="v2", kind="model", top=1) == ["lgb_2"]
    with pytest.raises(StackerError, match="Did you mean 'model'"):
        lookup.select(store, kind="models")
