"""Combiners of classifiers' votes and profiles: `Vote`, `BKS` and `DecisionTemplate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker.blends.arrays import read_shares
from stacker.blends.blend import Blend
from stacker.blends.blend_data import (
    BlendData,
    BlendInputs,
    Fitter,
    Rule,
    SubfoldIds,
    WeightedSum,
    by_class,
    of_classes,
)
from stacker.core import Task


@dataclass(frozen=True)
class _OfClasses(Blend):
    def check(self, task: Task, n_members: int) -> None:
        super().check(task, n_members)
        self._needs_classes(task)


def _votes(inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
    """Each member's likeliest class, the first if tied: `(n_members, n_rows)`."""
    return np.hstack([by_class(inputs.block(chunk)).argmax(axis=1).astype(np.uint16) for chunk in inputs.chunks(rows)])


def _tally(task: Task, votes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each class's share of the votes, `(n_classes, n_rows)`; rounded so that ties are exact."""
    tally, rows = np.zeros((len(task.classes), votes.shape[1])), np.arange(votes.shape[1])
    for said, weight in zip(votes, weights, strict=True):
        tally[said, rows] += weight
    return tally.round(12)


@dataclass(frozen=True)
class Vote(_OfClasses):
    """Predicts each class's share of the votes, so the likeliest class is the winner; a tie goes to the first class.

    rule : "plurality"; "majority", which rejects a row where no class has more than half; or "soft"
    weights : one for each member, or "accuracy" for the log odds of each one's accuracy on the fit rows
    fallback : what a rejected row gets: the "soft" vote, the "best" member's prediction, or the class shares ("prior")
    """

    rule: str = "plurality"
    weights: Sequence[float] | str | None = None
    fallback: str = "soft"

    def __post_init__(self) -> None:
        self._one_of("rule", ("plurality", "majority", "soft"))
        self._one_of("fallback", ("soft", "best", "prior"))
        if isinstance(self.weights, str):
            self._one_of("weights", ("accuracy",))

    def prepare(self, data: BlendData) -> Fitter:
        task, count = data.task, data.n_members

        def fit(subfolds: SubfoldIds) -> Rule:
            rows = data.rows(subfolds)
            target, weight, votes = data.target.take(rows), data.weight(rows), _votes(data.inputs, rows)
            accuracy = np.array([(said == target.codes) @ weight for said in votes]) / weight.sum()
            shares = read_shares(
                _log_odds(accuracy, len(rows), task) if isinstance(self.weights, str) else self.weights, count
            )
            if self.rule != "majority":
                return (WeightedSum if self.rule == "soft" else _Plurality)(task, shares)
            rejected = np.average(_tally(task, votes, shares).max(axis=0) <= 0.5, weights=weight)
            backup = WeightedSum(task, shares if self.fallback == "soft" else np.eye(count)[accuracy.argmax()])
            return _Majority(task, shares, target.mean if self.fallback == "prior" else backup, float(rejected))

        return fit


def _log_odds(accuracy: np.ndarray, n_rows: int, task: Task) -> np.ndarray | None:
    """The best weights for independent voters. One no better than chance gets none."""
    right = (accuracy * n_rows + 0.5) / (n_rows + 1)
    weights = np.maximum(np.log(right / (1 - right) * (len(task.classes) - 1)), 0)
    return weights if weights.any() else None


@dataclass(frozen=True, eq=False)
class _Plurality(Rule):
    task: Task
    shares: np.ndarray

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return {"weight": self.shares}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        return of_classes(self.task, _tally(self.task, _votes(inputs, rows), self.shares))


@dataclass(frozen=True, eq=False)
class _Majority(_Plurality):
    fallback: Rule | np.ndarray
    reject_rate: float

    @property
    def details(self) -> dict[str, Any]:
        return {"reject_rate": self.reject_rate}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        tally = _tally(self.task, _votes(inputs, rows), self.shares)
        fallback = self.fallback.predict(inputs, rows) if isinstance(self.fallback, Rule) else self.fallback
        return np.where(tally.max(axis=0)[:, None] > 0.5, of_classes(self.task, tally), fallback)


@dataclass(frozen=True)
class BKS(_OfClasses):
    """Behaviour knowledge space: the class shares among the fit rows on which the members voted just so.

    The plurality vote counts as one more row, and stands alone for a pattern seen fewer than `min_rows` times.
    """

    min_rows: int = 5

    def __post_init__(self) -> None:
        self._within("min_rows", 1)

    def prepare(self, data: BlendData) -> Fitter:
        def fit(subfolds: SubfoldIds) -> Rule:
            rows = data.rows(subfolds)
            rows = rows[data.weight(rows) > 0]
            patterns, which, seen = np.unique(
                _patterns(_votes(data.inputs, rows)), return_inverse=True, return_counts=True
            )
            counts, weight = np.zeros((len(patterns), len(data.task.classes))), data.weight(rows)
            np.add.at(counts, (which, data.target.codes[rows]), weight / weight.mean())
            return _VoteTable(data.task, patterns[seen >= self.min_rows], counts[seen >= self.min_rows])

        return fit


def _patterns(votes: np.ndarray) -> np.ndarray:
    """Each row's votes as one sortable value."""
    return np.ascontiguousarray(votes.T).view(f"V{votes.itemsize * len(votes)}")[:, 0]


@dataclass(frozen=True, eq=False)
class _VoteTable(Rule):
    task: Task
    patterns: np.ndarray
    counts: np.ndarray

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        votes = _votes(inputs, rows)
        supports, asked = _tally(self.task, votes, np.full(len(votes), 1 / len(votes))), _patterns(votes)
        places = self.patterns.searchsorted(asked)
        known = self.patterns.searchsorted(asked, "right") > places
        supports[:, known] = 0.999 * supports[:, known] + self.counts[places[known]].T
        return of_classes(self.task, supports)


@dataclass(frozen=True)
class DecisionTemplate(_OfClasses):
    """Each class's template is its rows' mean members x classes profile.

    A row's support for the class is one less its mean squared distance from the template: a ranking, not a chance.
    """

    def prepare(self, data: BlendData) -> Fitter:
        classes = np.arange(len(data.task.classes))

        def fit(subfolds: SubfoldIds) -> Rule:
            sums, totals = np.zeros((data.n_members, len(classes), len(classes))), np.zeros(len(classes))
            for rows in data.inputs.chunks(data.rows(subfolds)):
                belongs = (data.target.codes[rows, None] == classes) * data.weight(rows)[:, None]
                sums += by_class(data.inputs.block(rows)) @ belongs
                totals += belongs.sum(axis=0)
            return _Templates(data.task, sums.reshape(-1, len(classes)).T / np.where(totals, totals, 1)[:, None])

        return fit


@dataclass(frozen=True, eq=False)
class _Templates(Rule):
    """A class without fit rows has a template of zeros, and gets no support."""

    task: Task
    templates: np.ndarray

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        profiles = by_class(inputs.block(rows).astype(np.float64)).reshape(-1, len(rows))
        sizes = np.square(self.templates).sum(axis=1, keepdims=True)
        distances = sizes - 2 * self.templates @ profiles + np.square(profiles).sum(axis=0)
        return of_classes(self.task, (1 - distances / len(profiles)) * (sizes > 0))
