"""The entries for many sparse counts beside a large category."""

import numpy as np
import pandas as pd
import pytest

import stacker
from stacker import features
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo import built_in_zoo
from stacker.automl.zoo_entry import ParamSampler
from stacker.core import Column, Table
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace

ADDED = {"lgb_sparse", "network_encoded", "forest_log"}


@pytest.mark.parametrize("n_sites", [40, 4])
def test_they_join_the_zoo_only_beside_a_large_category(n_sites):
    rng = np.random.default_rng(0)
    train = pd.DataFrame(rng.poisson(0.5, (300, 32))).add_prefix("n")
    train = train.assign(site=[f"site_{k}" for k in rng.integers(n_sites, size=300)], y=(train["n0"] > 0).astype(int))
    comp = stacker.Competition(train, target="y", folds=2, workspace=Workspace.in_memory(), jobs=thread_workers(1))
    stats = DatasetStats.of(comp.opened.data)
    entries = {entry.name: entry for entry in built_in_zoo(stats) if entry.name in ADDED}
    assert set(entries) == (ADDED if n_sites == 40 else set())
    for name in entries.keys() - {"network_encoded"}:
        assert comp.train(*entries[name].build(stats, 0.5, ParamSampler({}))).score > 0.95


def test_signed_log_rescales_numbers_and_leaves_codes():
    table = Table(np.array([[-np.sinh(2), 3], [0, np.nan]]), (Column("n"), Column("kind", "category", 4)))
    np.testing.assert_allclose(features.SignedLog()(table).values, [[-2, 3], [0, np.nan]])
