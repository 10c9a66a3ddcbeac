"""Small seeded competitions to run the contract tests on."""

import numpy as np
import pandas as pd

from stacker import metrics
from stacker.data import Dataset
from stacker.engine.competition_data import CompetitionData
from stacker.folds import Folds

TASKS = ("binary", "multiclass", "multilabel", "regression", "multitarget")
N_ROWS = 300


def sample_frames() -> list[pd.DataFrame]:
    """A frame with a category and missing values, then one with only complete numbers."""
    rng, rows = np.random.default_rng(0), np.arange(N_ROWS)
    a, b = rng.normal(size=(2, N_ROWS))
    numbers = pd.DataFrame({"a": a, "b": b.round(1), "count": rng.integers(0, 12, N_ROWS)})
    # Most levels have two rows, so that an encoding which leaks is easy to see.
    city = np.where(rows % 3, [f"town{row // 3}" for row in rows], rng.choice(["Oslo", "Lima", "Pune"], N_ROWS))
    return [numbers.assign(b=numbers["b"].mask(rows % 20 == 0), city=pd.Categorical(city)), numbers]


def sample_data(frame: pd.DataFrame, task: str) -> CompetitionData:
    """Three folds of the frame's rows, with a made-up target that follows its first numeric column."""
    frame, width = frame.iloc[:N_ROWS].reset_index(drop=True), 2 if task in ("multilabel", "multitarget") else 1
    signal = frame.select_dtypes("number").iloc[:, :1].rank(pct=True).sum(axis=1).to_numpy()
    noisy = pd.DataFrame(signal[:, None] + np.random.default_rng(1).normal(0, 0.2, (len(frame), width)))
    ranks, kind = noisy.rank(pct=True).add_prefix("made_up_target"), task.replace("multitarget", "regression")
    y = 3 + 3 * ranks if kind == "regression" else (ranks > 0.6) * 1 + (ranks > 0.3) * (kind == "multiclass")
    dataset = Dataset.read(frame.join(y), frame.iloc[:30], target=list(y), task=kind)
    metric = metrics.get("rmse" if kind == "regression" else "logloss")
    splits = Folds(3).split(dataset.target, dataset.train)
    return CompetitionData(*dataset.tables(), dataset.target, metric, splits, dataset.schema)
