import pytest

from stacker import Competition, Folds, models
from stacker.automl import user_zoo
from stacker.automl.zoo_entry import ZooEntry
from stacker.core import log
from stacker.store import Workspace
from tests.clock import SimulatedWorkers, clock  # noqa: F401
from tests.samples import frames


@pytest.fixture(autouse=True)
def logs_reach_caplog(monkeypatch):
    monkeypatch.setattr(log, "propagate", True)


@pytest.fixture
def small_zoo(monkeypatch):
    """Three quick entries in place of the built-in ones. Each has at most two versions."""
    quick = {"lgb": models.LightGBM(n_estimators=40), "linear": models.Linear(alpha=1.0), "knn": models.KNN()}
    entries = [
        ZooEntry(name, 1.0, lambda *_, model=model: (model, []), 0.75, efforts=(1, 1)) for name, model in quick.items()
    ]
    monkeypatch.setattr(user_zoo, "built_in_zoo", lambda stats: entries)


@pytest.fixture
def make(clock):  # noqa: F811
    """Makes competitions on simulated workers, in one workspace. `simulation` are keywords of `SimulatedWorkers`."""
    workspace = Workspace.in_memory()

    def competition(data=None, metric=None, task=None, folds=3, **simulation):
        train, test = data or frames()[:2]
        keywords = {"metric": metric, "task": task, "folds": Folds.of(folds), "device": "cpu", "target": "y"}
        return Competition(train, test, workspace=workspace, jobs=SimulatedWorkers(clock, **simulation), **keywords)

    return competition
