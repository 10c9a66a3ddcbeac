"""Evidence for choosing between candidates, beyond the leaderboard."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stacker import metrics, models
from stacker.core import Context, FoldData, StackerError, Table, Target, Task
from stacker.engine.competition_data import CompetitionData
from stacker.folds import inner_ids, pairs_of

_BLOCKS = 50
_MAX_ROWS = 20_000


@dataclass(frozen=True)
class Comparison:
    """`difference` is the first candidate's score less the second's, and `error` its paired standard error."""

    difference: float
    error: float
    ahead: str

    @property
    def is_clear(self) -> bool:
        return abs(self.difference) > 2 * self.error

    def __str__(self) -> str:
        verdict = "more than noise" if self.is_clear else "within noise"
        return f"{self.ahead} is ahead by {abs(self.difference):.3g} ± {self.error:.2g}, which is {verdict}"


def compare(data: CompetitionData, names: tuple[str, str], oofs: list[np.ndarray]) -> Comparison:
    """The error is a jackknife over blocks of rows, which keep groups and stretches of time together."""
    metric, target, pairs = data.metric, data.target, data.splits.blend_pairs
    rows = np.concatenate([valid for _, valid in pairs])

    def answers(oof: np.ndarray) -> np.ndarray:
        rules = (metric.fit_decision(target.take(fit), oof[fit]) for fit, _ in pairs)
        return np.concatenate([metric.decide(target.task, oof[p[1]], r) for p, r in zip(pairs, rules, strict=True)])

    first, second = map(answers, oofs)

    def gap(kept: np.ndarray) -> float:
        truth = target.take(rows[kept])
        return metric.score_answers(truth, first[kept]) - metric.score_answers(truth, second[kept])

    blocks = inner_ids(data.train.take(rows), _BLOCKS, seed=0)
    gaps = np.array([gap(rest) for rest, _ in pairs_of(blocks)])
    gaps, difference = gaps[np.isfinite(gaps)], gap(np.arange(len(rows)))
    error = math.sqrt((len(gaps) - 1) * gaps.var()) if len(gaps) > 1 else math.inf
    return Comparison(difference, error, names[0] if (difference >= 0) == metric.greater_is_better else names[1])


@dataclass(frozen=True, eq=False)
class Drift:
    """How well a model tells test rows from training rows (0.5: not at all), and each column's share in that."""

    auc: float
    importance: pd.Series

    def __str__(self) -> str:
        columns = ", ".join(f"{name} ({share:.0%})" for name, share in self.importance.head(5).items())
        return f"Test rows are told from training rows with AUC {self.auc:.3f}; most by {columns or 'nothing'}"


def adversarial(data: CompetitionData, threads: int) -> Drift:
    """Cross-fit LightGBM on a sample of train's and test's rows."""
    if min(len(data.train), len(data.test)) < 10:
        raise StackerError("Adversarial validation needs at least 10 training and 10 test rows. Give a test set.")
    rng = np.random.default_rng(0)
    halves = [table.values[rng.permutation(len(table))[:_MAX_ROWS]] for table in (data.train, data.test)]
    table = Table(np.vstack(halves), data.train.columns)
    target = Target(Task("binary", (0, 1)), np.repeat([0.0, 1.0], list(map(len, halves)))[:, None])
    pairs = pairs_of(np.arange(len(table)) % 3)
    parts = [FoldData(table.take(fit), target.take(fit), table.take(valid), target.take(valid)) for fit, valid in pairs]
    fit = models.LightGBM(learning_rate=0.1).fit(parts, Context(threads=threads))
    scores = [
        metrics.get("auc").score(target.take(valid), model.predict(table.take(valid)))
        for model, (_, valid) in zip(fit.predictors, pairs, strict=True)
    ]
    importance = pd.Series(fit.importance, dtype=float).sort_values(ascending=False)
    return Drift(float(np.mean(scores)), importance / (importance.sum() or 1))
