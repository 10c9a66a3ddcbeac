import numpy as np
import pytest

from stacker import Competition
from stacker.parallel.threads import thread_workers
from stacker.store import Record, Workspace
from tests.samples import frames


@pytest.fixture
def noisy():
    """A regression competition in memory, and a function that adds a model whose OOF errors are given."""
    train, test, _ = frames("regression", 900)
    comp = Competition(train, test, metric="rmse", folds=3, workspace=Workspace.in_memory(), jobs=thread_workers(1))

    def add(name, errors, **fields):
        oof = comp.dataset.target.values + np.reshape(errors, (-1, 1))
        record = Record(f"key{len(comp.store.aliases()):03}", "model", "Mine", **fields)
        comp.store.put(comp.opened.data.outcome(record, oof, oof[: len(test)]))
        comp.store.name(name, record.key)
        return comp[name]

    return comp, add
