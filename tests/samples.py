"""Small seeded competitions for tests."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stacker import Folds, metrics
from stacker.core import Context
from stacker.data import Dataset
from stacker.engine.competition_data import CompetitionData
from stacker.engine.cross_validation import ALL_ROWS, fit_folds, join_folds
from stacker.engine.nodes import unpack
from stacker.engine.spec import Spec
from stacker.folds.splitting import split_rows
from stacker.store import Record

KINDS = ["binary", "multiclass", "regression", "multilabel", "multitarget"]


def frames(kind="binary", n=300, seed=0):
    """Train, test and the test answers, with numbers, gaps, categories and a level that train lacks."""
    rng, total = np.random.default_rng(seed), n + n // 3
    frame = pd.DataFrame(
        {
            "id": np.arange(total),
            "a": rng.normal(size=total),
            "b": rng.normal(size=total).round(1),
            "tenure": rng.integers(0, 12, total),
            "city": rng.choice(["Oslo", "Århus", "Zürich", "東京"], total),
        }
    )
    signal = 1.5 * frame["a"] - frame["b"] + 1.5 * (frame["city"] == "Oslo") + rng.normal(0, 0.4, total)
    other = frame["b"] * 2 + rng.normal(0, 0.4, total)
    targets = {
        "binary": {"y": np.where(signal > 0.3, "yes", "no")},
        "multiclass": {"y": np.array(["low", "mid", "top"])[np.digitize(signal, [-0.5, 1.2])]},
        "regression": {"y": 20 + signal},
        "multilabel": {"y": (signal > 0).astype(int), "z": (other > 0).astype(int)},
        "multitarget": {"y": 20 + signal, "z": other},
    }[kind]
    frame.loc[rng.random(total) < 0.05, "b"] = np.nan
    frame.loc[total - 1, "city"] = "Lima"
    answers = pd.DataFrame(targets)
    return frame.join(answers)[:n], frame[n:], answers[n:]


def problem_of(train, test, folds=None, metric=None, **keywords):
    dataset, folds = Dataset.read(train, test, **keywords), folds or Folds(3)
    splits, groups, times = split_rows(folds, dataset.target, train)
    table = replace(dataset.schema.encode(dataset.train), groups=groups, times=times)
    metric = metrics.get(metric or ("rmse" if dataset.target.task.is_regression else "logloss"))
    return CompetitionData(table, dataset.schema.encode(dataset.test), dataset.target, metric, splits, dataset.schema)


def data(kind="binary", n=300, **keywords):
    train, test, answers = frames(kind, n)
    return problem_of(train, test, target=list(answers) if answers.shape[1] > 1 else "y", **keywords)


def cross_fit(data, model, features=(), refit=0, **context):
    """The product's loop, in this process."""
    spec = Spec.of(model, features, refit=refit)
    folds = [*range(len(data.splits.pairs)), *([ALL_ROWS] if refit else [])]
    return join_folds(data, spec, Record("key", "model", ""), [fit_folds(data, spec, folds, Context(**context))])


def with_other_targets(data, rows):
    values = data.target.values.copy()
    values[rows] = values[np.roll(rows, 1)] + 3 * data.target.task.is_regression
    return replace(data, target=replace(data.target, values=values))


def write_folder(folder, kind="binary", n=300):
    train, test, answers = frames(kind, n)
    folder.mkdir(parents=True)
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    test[["id"]].assign(**dict.fromkeys(answers, 0.5)).to_csv(folder / "sample_submission.csv", index=False)
    return answers


def node_of(outcome):
    return unpack(b"".join(outcome.predictor))
