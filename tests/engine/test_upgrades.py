"""Predicting with models that other versions made."""

import os
import pickle

import pytest
from numpy.testing import assert_allclose

from stacker import Competition, StackerError, blends, models
from stacker.engine import upgrades
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace
from stacker.store.origins import versions
from stacker.tracking.destination import OFFLINE
from stacker.workflow import submitting
from tests.samples import frames

TRAIN, TEST, _ = frames("regression")
NAMED = rf"made with lightgbm {versions()['lightgbm']} \(now 9.0\)\. Install"


@pytest.fixture
def comp():
    comp = Competition(TRAIN, TEST, folds=2, workspace=Workspace.in_memory(), jobs=thread_workers(1))
    comp.train(models.LightGBM(n_estimators=3), name="lgb")
    comp.blend(blends.Mean(), name="mean")
    return comp


@pytest.fixture
def upgrade(monkeypatch):
    def upgrade(broken=None, **now):
        monkeypatch.setattr(upgrades, "versions", lambda: versions() | now)
        if broken:
            monkeypatch.setattr(f"lightgbm.Booster.{broken}", lambda *_, **__: {}["gone"])

    return upgrade


@pytest.mark.parametrize("broken", ["__setstate__", "predict"])
def test_a_failure_to_load_or_predict_names_the_member_and_the_changed_versions(comp, upgrade, broken):
    upgrade(broken, lightgbm="9.0")
    with pytest.raises(StackerError, match=rf"^'lgb' cannot predict here \(KeyError: 'gone'\).*{NAMED}"):
        comp["mean"].predict(TEST)


def test_an_upgrade_that_does_no_harm_changes_neither_predictions_nor_refusals(comp, upgrade):
    upgrade(lightgbm="9.0", python="3.99")
    assert_allclose(comp["mean"].predict(TEST), comp["mean"].test, rtol=1e-6)
    with pytest.raises(StackerError) as refusal:
        comp["mean"].stack().predict(TEST.drop(columns="a"))
    assert "made with" not in str(refusal.value)


def test_without_an_upgrade_the_error_is_the_models_own(comp, upgrade):
    upgrade("predict")
    with pytest.raises(KeyError):
        comp["mean"].predict(TEST)


def test_the_users_code_from_another_python_is_not_run(comp, upgrade):
    own = comp.train(models.Function(lambda frame, y: lambda new: new["a"]))
    upgrade(python="3.99")
    with pytest.raises(StackerError, match=r"compiled for another Python.*python 3.\d+ \(now 3.99\)"):
        own.predict(TEST)


def test_an_exported_model_names_them_even_if_its_own_pickle_fails(comp, upgrade, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setitem(os.environ, name, value)
    from stacker.tracking.pyfunc import ExportedModel

    saved = pickle.dumps(
        ExportedModel(pickle.dumps(submitting.portable(comp["mean"].opened, comp["mean"].ref)[0]), versions())
    )
    upgrade("predict", lightgbm="9.0")
    with pytest.raises(StackerError, match=f"^'lgb' .*{NAMED}"):
        pickle.loads(saved).predict(None, TEST)
    monkeypatch.delattr(submitting, "PortableModel")
    with pytest.raises(StackerError, match=f"^The exported model .*{NAMED}"):
        pickle.loads(saved).predict(None, TEST)
