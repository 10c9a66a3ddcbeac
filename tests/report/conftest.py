from dataclasses import replace

import numpy as np
import pytest

from stacker.engine.blend_jobs import blend
from stacker.engine.session import Session
from stacker.leaderboard import lookup, ranking
from stacker.parallel.processes import local_workers
from stacker.store import Outcome, Record, Workspace
from tests.samples import data


class Scene:
    """A competition whose models are the truth plus noise, with real blends of them."""

    def __init__(self, folder, kind="binary", name="churn", posed=None, **keywords):
        self.data = posed = posed or data(kind, **keywords)
        about = {"name": name, "metric": posed.metric.name, "greater_is_better": posed.metric.greater_is_better}
        about |= {"task": posed.target.task.kind, "n_rows": len(posed.target), "n_folds": len(posed.splits.pairs)}
        self.store = Workspace(folder).store("key", about)
        self.session = Session(posed, self.store, local_workers(1))
        self.rng = np.random.default_rng(0)
        self.shared = self.rng.normal(size=posed.target.matrix.shape)

    def add(self, name, noise=1.0, family="LightGBM", **fields):
        target = self.data.target
        oof = target.task.inverse_link(target.matrix + 0.5 * self.shared + self.rng.normal(0, noise, self.shared.shape))
        test = oof[: len(self.data.test)].copy()
        oof[np.setdiff1d(np.arange(len(oof)), self.data.splits.covered)] = np.nan
        record = Record(f"key{len(self.store.aliases())}", "model", family, seconds=self.rng.lognormal(), **fields)
        record = replace(record, columns=self.data.columns)
        self.store.put(Outcome(record) if record.error else self.data.outcome(record, oof, test))
        self.store.name(name, record.key)

    def blend(self, name, spec, members=None):
        return blend(self.session, spec, lookup.members(self.store, members), name)

    def publish(self, scores):
        with self.store.editing_aliases() as labels:
            labels |= {name: replace(labels[name], public_score=score) for name, score in scores.items()}

    @property
    def arguments(self):
        return self.data, self.store, ranking.leaderboard(self.store)


@pytest.fixture
def scene(tmp_path):
    return lambda *arguments, **keywords: Scene(tmp_path / "workspace", *arguments, **keywords)
