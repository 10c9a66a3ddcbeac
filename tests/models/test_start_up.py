"""Start-up is not charged to a model's schedule. The clock here moves only when a test moves it."""

import time

import pytest

from stacker import models
from stacker.core import Context
from stacker.engine.cross_validation import fit_folds
from stacker.engine.spec import Spec
from tests.samples import data

NETWORK = models.Network(width=8, depth=1, epochs=2, early_stopping=False)


@pytest.mark.parametrize("slow", ["start_up", "step"])
@pytest.mark.parametrize("model", [NETWORK, models.Seeds(NETWORK, 2)], ids=["one", "seeds"])
def test_a_slow_start_does_not_cut_the_network_short(slow, model, monkeypatch):
    pytest.importorskip("torch")
    from stacker.models.network.trainer import NetworkTrainer

    owner, now = models.Network if slow == "start_up" else NetworkTrainer, [1000.0]
    real = getattr(owner, slow)

    def slow_at_first(*arguments):
        now[0] = 1030.0 if slow == "step" else 1500.0
        real(*arguments)

    monkeypatch.setattr(owner, slow, slow_at_first)
    monkeypatch.setattr(time, "time", lambda: now[0])

    fit = fit_folds(data(n=90), Spec.of(model), [0, 1, 2], Context(deadline=1100.0)).fit

    assert not fit.cut_short
    assert [done for done, _ in fit.curve] == list(range(1, 21))
