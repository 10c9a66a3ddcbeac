"""Thresholds, class offsets and cut points.

The best rule on a sample is partly luck. So a rule is the median choice over bootstrap samples, and it replaces a
plainer one only when its gain is larger than the noise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stacker.core import Target, Task
from stacker.metrics import confusion

Decision = dict[str, Any]

_GROUPS = 24
_DRAWS = 41
# With more classes than this, one number for each would only fit noise.
_MAX_FREE = 12
# Gains in standard errors: to take a rule that theory expects to help, and one that it does not.
_LIKELY, _CLEAR = 0.5, 3.0


def labels(task: Task, predictions: np.ndarray, decision: Decision | None) -> np.ndarray:
    """Apply a rule: `(n_rows, n_targets)` positions in `task.classes`, or the ordinal levels of a regression task."""
    decision, predictions = decision or {}, predictions.astype(np.float64)
    if "cuts" in decision:
        columns = zip(decision["levels"], decision["cuts"], _expected(task, predictions).T, strict=True)
        return np.column_stack([np.take(levels, np.searchsorted(cuts, values)) for levels, cuts, values in columns])
    if task.is_regression:
        return predictions.round()
    if task.kind == "multiclass":
        return (predictions * np.exp(decision.get("offsets", 0.0))).argmax(axis=1, keepdims=True)
    return (predictions > np.asarray(decision.get("thresholds", 0.5))).astype(np.intp)


def fit(formula: confusion.Formula, target: Target, predictions: np.ndarray) -> Decision:
    """Fit the decision rule that maximises `formula` on these rows."""
    task, predictions = target.task, predictions.astype(np.float64)
    columns = [target.column(i) for i in range(len(task.names))]
    if task.kind in ("binary", "multilabel"):
        return {"thresholds": [_threshold(formula, *pair) for pair in zip(columns, predictions.T, strict=True)]}
    if formula is not confusion.qwk:
        return {"offsets": _offsets(formula, target, predictions).tolist()}
    rules = [_cuts(*pair) for pair in zip(columns, _expected(task, predictions).T, strict=True)]
    return {"levels": [levels.tolist() for levels, _ in rules], "cuts": [cuts.tolist() for _, cuts in rules]}


def _expected(task: Task, predictions: np.ndarray) -> np.ndarray:
    """Each row's expected level."""
    return predictions if task.is_regression else predictions @ np.arange(task.n_outputs)[:, None]


@dataclass(frozen=True)
class _DecisionScorer:
    """Compares rules on bootstrap samples. It resamples random groups of rows, which is cheap."""

    formula: confusion.Formula
    truth: np.ndarray
    weight: np.ndarray | None
    size: int

    @cached_property
    def _groups(self) -> np.ndarray:
        return np.random.default_rng(0).integers(_GROUPS, size=len(self.truth))

    def _count(self, predicted: np.ndarray, bins: np.ndarray | int = 0, n_bins: int = 1) -> np.ndarray:
        """Confusion matrices, `(groups, n_bins, size, size)`."""
        flat = ((self._groups * n_bins + bins) * self.size + self.truth) * self.size + predicted
        return np.bincount(flat, self.weight, _GROUPS * n_bins * self.size**2).reshape(_GROUPS, n_bins, self.size, -1)

    def _pick(self, counts: np.ndarray, current: int, min_z: float) -> int:
        """The position of the best rule, if it beats the current one by `min_z` standard errors."""
        draws = np.random.default_rng(0).exponential(size=(_DRAWS, _GROUPS))
        scores = self.formula(np.tensordot(draws, counts, 1))
        best = int(np.median(scores.argmax(axis=1)))
        gains = scores[:, best] - scores[:, current]
        return best if gains.mean() > min_z * gains.std() + 1e-12 else current

    def choose(self, answers: list[np.ndarray], current: int, min_z: float) -> int:
        """The position of the best of an ordered family of rules, given each one's labels."""
        return self._pick(np.concatenate([self._count(predicted) for predicted in answers], axis=1), current, min_z)

    def slide(self, values: np.ndarray, sides: tuple[np.ndarray, np.ndarray], current: float, min_z: float) -> float:
        """The best cut, where a row is labelled `sides[0]` up to the cut and `sides[1]` above it."""
        quantiles = [np.array([current])]
        for side in sides:
            if len(own := np.sort(values[(self.truth == side) & (sides[0] != sides[1])])):
                quantiles.append(own[np.linspace(0, len(own) - 1, 8 + 400 // self.size**2).astype(int)])
        points = np.unique(np.concatenate(quantiles))
        cuts = np.union1d((points[1:] + points[:-1]) / 2, current)
        bins = cuts.searchsorted(values)
        low, high = (self._count(side, bins, len(cuts) + 1).cumsum(axis=1) for side in sides)
        counts = (low + high[:, -1:] - high)[:, :-1]
        return float(cuts[self._pick(counts, int(cuts.searchsorted(current)), min_z)])


def _threshold(formula: confusion.Formula, target: Target, proba: np.ndarray) -> float:
    scorer = _DecisionScorer(formula, target.codes, target.weight, 2)
    sides = np.zeros_like(target.codes), np.ones_like(target.codes)
    return scorer.slide(proba, sides, 0.5, _CLEAR if formula is confusion.accuracy else _LIKELY)


def _offsets(formula: confusion.Formula, target: Target, proba: np.ndarray) -> np.ndarray:
    """Offsets to the log probabilities: a power of the class shares, then each class's own if it clearly helps."""
    size = target.task.n_outputs
    scorer, margins = _DecisionScorer(formula, target.codes, target.weight, size), target.task.link(proba)
    offsets = np.zeros(size)
    if formula is not confusion.accuracy:
        shares = np.where(target.mean > 0, target.mean, target.mean.max())
        family = np.linspace(0, 1.25, 6)[:, None] * np.log(shares.max() / shares)
        offsets = family[scorer.choose([(margins + shift).argmax(axis=1) for shift in family], 0, _LIKELY)]
    for k in range(size if size <= _MAX_FREE else 0):
        others = margins + np.where(np.arange(size) == k, -np.inf, offsets)
        rival = others.argmax(axis=1)
        lead = margins[:, k] - others[np.arange(len(rival)), rival]
        offsets[k] = 0.0 - scorer.slide(lead, (rival, np.full_like(rival, k)), -offsets[k], _CLEAR)
    return offsets


def _cuts(target: Target, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levels and the cuts between them: the midpoints drawn towards the mean, then each moved if it clearly helps.

    For calibrated predictions the first step is the optimum: kappa rewards spreading them by 1 / kappa.
    """
    truth = target.values[:, 0]
    levels = np.unique(truth) if target.task.is_regression else np.arange(target.task.n_outputs)
    scorer = _DecisionScorer(confusion.qwk, levels.searchsorted(truth), target.weight, len(levels))
    pair = np.array([truth, values])
    means = np.average(pair, axis=1, weights=target.weight)
    spreads = np.average(np.square(pair - means[:, None]), axis=1, weights=target.weight) ** 0.5
    middles = ((levels[1:] + levels[:-1]) / 2 - means[0]) * spreads[1] / (spreads[0] or 1)
    family = means[1] + np.linspace(0.7, 1.1, 9)[:, None] * middles
    cuts = family[scorer.choose([np.searchsorted(cuts, values) for cuts in family], 5, _LIKELY)]
    for k in range(len(cuts) if len(levels) <= _MAX_FREE else 0):
        level = cuts.searchsorted(values)
        cuts[k] = scorer.slide(values, (level - (level == k + 1), level + (level == k)), cuts[k], _CLEAR)
    return levels, np.sort(cuts)
