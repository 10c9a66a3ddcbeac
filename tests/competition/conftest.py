import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from stacker import Competition, Folds, models
from stacker.parallel.threads import thread_workers
from tests import samples


@pytest.fixture
def make(tmp_path):
    """Makes competitions in one workspace. They train in this process."""

    def competition(kind="binary", train=None, test=None, **keywords):
        frames = samples.frames(kind)
        defaults = {"target": list(frames[2]), "folds": Folds(3), "workspace": tmp_path / "work"}
        train, test = frames[0] if train is None else train, frames[1] if test is None else test
        return Competition(train, test, jobs=thread_workers(1), **defaults | keywords)

    return competition


@pytest.fixture
def zoo():
    def train(comp):
        linear = Ridge() if comp.dataset.target.task.is_regression else LogisticRegression()
        return comp.train_all({"linear": linear, "trees": models.LightGBM(n_estimators=20, learning_rate=0.2)})

    return train
