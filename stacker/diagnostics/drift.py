"""How test rows differ from training rows: to a model (adversarial validation), and column by column."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stacker import metrics, models
from stacker.blends.blend_data import thin
from stacker.core import Context, FoldData, StackerError, Table, Target, Task
from stacker.folds import pairs_of

_MAX_ROWS, _BINS, _SHUFFLES = 20_000, 10, 200


@dataclass(frozen=True, eq=False)
class Drift:
    """The result of adversarial validation.

    Attributes
    ----------
    auc : float
        How well a model tells test rows from training rows; 0.5 is not at all.
    importance : Series
        Each column's share of that model's importance, largest first.
    """

    auc: float
    importance: pd.Series

    def __str__(self) -> str:
        columns = ", ".join(f"{name} ({share:.0%})" for name, share in self.importance.head(5).items())
        return f"Test rows are told from training rows with AUC {self.auc:.3f}; most by {columns or 'nothing'}"


def adversarial(train: Table, test: Table, threads: int) -> Drift:
    """Cross-validate LightGBM on telling a sample of test's rows from a sample of train's."""
    if min(len(train), len(test)) < 10:
        raise StackerError("Adversarial validation needs at least 10 training and 10 test rows. Give a test set.")
    rng = np.random.default_rng(0)
    halves = [table.values[rng.permutation(len(table))[:_MAX_ROWS]] for table in (train, test)]
    table = Table(np.vstack(halves), train.columns)
    target = Target(Task("binary", (0, 1)), np.repeat([0.0, 1.0], list(map(len, halves)))[:, None])
    pairs = pairs_of(np.arange(len(table)) % 3)
    folds = [FoldData(table.take(rest), target.take(rest), table.take(v), target.take(v)) for rest, v in pairs]
    fit = models.LightGBM(learning_rate=0.1).fit(folds, Context(threads=threads))
    predictors = zip(fit.predictors, pairs, strict=True)
    scores = [metrics.get("auc").score(target.take(v), model.predict(table.take(v))) for model, (_, v) in predictors]
    importance = pd.Series(fit.importance, dtype=float).sort_values(ascending=False)
    return Drift(float(np.mean(scores)), importance / (importance.sum() or 1))


def column_drift(train: Table, test: Table) -> pd.DataFrame:
    """Measure the drift of each column that varies and is not free text, the clearest first.

    distance : the share of test rows that would have to change bins for test to look like train
    noise : the 99.5th percentile of that share, were both drawn from the same rows
    """
    rng, found = np.random.default_rng(0), {}
    rows = [thin(np.arange(len(table)), _MAX_ROWS) for table in (train, test)]
    for i, column in enumerate(train.columns):
        if column.kind == "text":
            continue
        bins = _bins(train.values[rows[0], i], test.values[rows[1], i], column.is_coded)
        counts = [np.bincount(side, minlength=bins.max() + 1) for side in np.split(bins, [len(rows[0])])]
        shuffled = rng.multivariate_hypergeometric(total := counts[0] + counts[1], len(rows[1]), _SHUFFLES)
        found[column.name] = _distance(*counts), np.quantile(_distance(total - shuffled, shuffled), 0.995)
    frame = pd.DataFrame.from_dict(found, "index", float, ["distance", "noise"])
    frame = frame[frame["noise"] > 0]
    excess = (frame["distance"] - frame["noise"]).clip(lower=0)
    return frame.iloc[np.lexsort([-frame["distance"] / frame["noise"], -excess])]


def _bins(train: np.ndarray, test: np.ndarray, is_coded: bool) -> np.ndarray:
    """Each value's bin: a decile, or a common level. Bin 0 is for missing values and rare levels."""
    values = np.concatenate([train, test])
    known = values[~np.isnan(values)]
    if is_coded:
        levels, counts = np.unique(known, return_counts=True)
        common = levels[counts >= max(10, len(values) / 100)]
        return np.where(np.isin(values, common), 1 + np.searchsorted(common, values), 0)
    edges = np.unique(np.quantile(known, np.arange(1, _BINS) / _BINS)) if len(known) else known
    # A value that is itself an edge gets a bin of its own, so that a column of mostly one value is still divided.
    return np.where(np.isnan(values), 0, 1 + edges.searchsorted(values) + edges.searchsorted(values, "right"))


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shares = [counts / counts.sum(axis=-1, keepdims=True) for counts in (first, second)]
    return np.abs(shares[0] - shares[1]).sum(axis=-1) / 2
