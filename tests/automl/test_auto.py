import logging
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from stacker import Competition, Folds, models
from stacker.automl import planner, scheduler, zoo
from stacker.automl.final_blends import make_final_blends
from stacker.core import log
from tests.samples import frames


@pytest.fixture(autouse=True)
def without_extras(monkeypatch):
    monkeypatch.setattr(zoo, "EXTRAS", {"catboost": "absent_module", "nn": "absent_module"})


def keys(comp):
    return {label.key for label in comp.store.labels().values()}


def test_a_run_blends_a_rerun_trains_nothing_and_a_longer_one_goes_on(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    train, test, answers = frames()
    comp = Competition(train, test, metric="auc", folds=Folds(3), workspace=tmp_path)

    with caplog.at_level(logging.INFO):
        best = comp.auto("5s")
    first = keys(comp)
    comp.auto("5s")
    second = keys(comp)
    comp.auto(6, since=time.time() - 3)

    assert roc_auc_score(answers["y"], best.test) > 0.95
    assert "would add CatBoost (extra `catboost`) and neural networks" in caplog.text
    assert first == second < keys(comp)
    assert set(comp["blend_linear"].record.members) == set(
        comp.leaderboard().query("kind == 'model'")["name"].tolist()
    ) - {name for name, (_, record) in comp.store.entries().items() if record.error}


def test_a_budget_that_is_already_spent_still_gives_a_candidate(tmp_path):
    train, test, _ = frames("regression")

    best = Competition(train, test, workspace=tmp_path).auto(1, since=time.time() - 10)

    assert np.isfinite(best.test).all()
    assert best.score < train["y"].std()


def test_constant_and_empty_columns_alone_give_the_mean(tmp_path):
    train = pd.DataFrame({"same": 1.0, "empty": np.nan, "word": "a", "y": np.random.default_rng(0).normal(5, 1, 60)})

    comp = Competition(train, train[:3].drop(columns="y"), workspace=tmp_path)

    assert comp.auto(2).test == pytest.approx(train["y"].mean(), abs=0.3)
    assert not [r.error for _, r in comp.store.entries().values() if r.error and "TimeoutError" not in r.error]


def test_noise_gets_equal_weights_and_signal_gets_fitted_ones(tmp_path):
    train, test, _ = frames(n=600)
    noise = train.assign(y=np.random.default_rng(0).permutation(train["y"]))
    made = []
    for rows in (noise, train):
        comp = Competition(rows, test, metric="auc", workspace=tmp_path)
        comp.train_all(
            {"knn": models.KNN(), "linear": models.Linear(alpha=1.0), "trees": models.ExtraTrees(n_estimators=20)}
        )
        made.append(make_final_blends(comp.opened.session, float("inf")))

    assert list(made[0]) == ["blend_linear"]
    assert np.ptp(made[0]["blend_linear"].weights["values"]) < 1e-3
    assert list(made[1]["blend_mean"].members) == ["blend_free", "blend_greedy", "blend_fwls"]
    assert comp.recommended.name == "blend_mean"


def test_a_long_budget_tunes_a_member_and_blends_its_trials(tmp_path, monkeypatch):
    monkeypatch.setattr(planner.Planner, "cost", lambda self, member: 0.01)
    comp = Competition(*frames("regression")[:2], folds=Folds(3), workspace=tmp_path)
    comp.train_all({"knn": models.KNN(), "linear": models.Linear()})
    search = scheduler.Scheduler(comp.opened.session, 12, time.time())
    search.plan.weights = {"lgb": 1.0}

    search._tune()
    search.blend(0)

    trials = {name for name, (_, record) in comp.store.entries().items() if record.study and not record.error}
    assert trials
    assert trials < set(comp["blend_linear"].record.members)
