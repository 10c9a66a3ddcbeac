"""Small downloads, written as files and opened without training."""

import numpy as np
import pandas as pd
import pytest

import stacker
from stacker.parallel.threads import thread_workers
from stacker.store import Workspace

N_TRAIN, N_ROWS = 200, 260


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def main(rng):
    """Train's rows and then test's. The ids are scattered, and 30 stores repeat."""
    ids = rng.choice(np.arange(1000, 9000), N_ROWS, replace=False)
    columns = {"id": ids, "store": rng.permutation(N_ROWS) % 30 + 1, "x": rng.normal(size=N_ROWS).round(3)}
    return pd.DataFrame(columns | {"y": rng.integers(0, 2, N_ROWS)})


@pytest.fixture
def download(tmp_path):
    """Write a main table's train and test, and other tables by file name. Gives the folder."""

    def write(main=None, folder="data", **tables):
        (path := tmp_path / folder).mkdir(exist_ok=True)
        if main is not None:
            tables |= {"train": main[:N_TRAIN], "test": main[N_TRAIN:].drop(columns="y")}
        for name, frame in tables.items():
            frame.to_csv(path / (name if "." in name else f"{name}.csv"), index=False)
        return path

    return write


@pytest.fixture
def opened():
    def open_folder(folder, **keywords):
        keywords = {"workspace": Workspace.in_memory(), "folds": 2} | keywords
        return stacker.Competition.from_dir(folder, jobs=thread_workers(1), device="cpu", **keywords)

    return open_folder


@pytest.fixture
def joined(download, opened):
    """The features of train and then test, and the reasons for the files that are ignored."""

    def join(main=None, options=None, **tables):
        dataset = opened(download(main, **tables), **options or {}).dataset
        return pd.concat([dataset.train, dataset.test], ignore_index=True), dict(dataset.ignored_files)

    return join
