"""The classic combiners of the members' votes and supports: `Vote`, `BKS`, `Algebraic` and `DecisionTemplate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker.blends.arrays import read_shares
from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Rule, WeightedSum, by_class, of_classes
from stacker.core import Task
from stacker.core.task import TINY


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
class Vote(Blend):
    """Predict each class's share of the members' votes. A tie goes to the first class.

    Parameters
    ----------
    rule : {"plurality", "majority", "soft"}, default "plurality"
        "majority" rejects a row where no class has more than half of the votes. "soft" averages probabilities.
    weights : list of float or "accuracy", optional
        One for each member, or the log odds of each one's accuracy on the train rows; equal by default.
    fallback : {"soft", "best", "prior"}, default "soft"
        What a rejected row gets: the soft vote, the most accurate member's prediction, or the class shares.
    """

    rule: str = "plurality"
    weights: Sequence[float] | str | None = None
    fallback: str = "soft"

    needs_classes = True

    def __post_init__(self) -> None:
        self._one_of("rule", ("plurality", "majority", "soft"))
        self._one_of("fallback", ("soft", "best", "prior"))
        if isinstance(self.weights, str):
            self._one_of("weights", ("accuracy",))

    def _fit_rule(self, data: BlendData, rows: np.ndarray) -> Rule:
        task, count = data.task, data.n_members
        target, weight, votes = data.target.take(rows), data.weight(rows), _votes(data.inputs, rows)
        accuracy = np.array([(said == target.codes) @ weight for said in votes]) / weight.sum()
        weights = _log_odds(accuracy, len(rows), task) if isinstance(self.weights, str) else self.weights
        shares = read_shares(weights, count)
        if self.rule != "majority":
            return (WeightedSum if self.rule == "soft" else _Plurality)(task, shares)
        rejected = np.average(_tally(task, votes, shares).max(axis=0) <= 0.5, weights=weight)
        backup = WeightedSum(task, shares if self.fallback == "soft" else np.eye(count)[accuracy.argmax()])
        return _Majority(task, shares, target.mean if self.fallback == "prior" else backup, float(rejected))


def _log_odds(accuracy: np.ndarray, n_rows: int, task: Task) -> np.ndarray | None:
    """The best weights for independent voters. One no better than guessing gets none."""
    right = (accuracy * n_rows + 0.5) / (n_rows + 1)
    weights = np.maximum(np.log(right / (1 - right) * (len(task.classes) - 1)), 0)
    return weights if weights.any() else None


@dataclass(frozen=True, eq=False)
class _Plurality(Rule):
    """Each class's share of the weighted votes."""

    task: Task
    shares: np.ndarray

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return {"weight": self.shares}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        return of_classes(self.task, _tally(self.task, _votes(inputs, rows), self.shares))


@dataclass(frozen=True, eq=False)
class _Majority(_Plurality):
    """The vote where one class has more than half of it, and else the fallback."""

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
class BKS(Blend):
    """Behaviour knowledge space: the class shares among the train rows that have the same pattern of votes.

    Parameters
    ----------
    min_rows : int, default 5
        A pattern seen less often gets the plurality vote. For the others, that vote counts as one more row.
    """

    min_rows: int = 5

    needs_classes = True

    def __post_init__(self) -> None:
        self._within("min_rows", 1)

    def _fit_rule(self, data: BlendData, rows: np.ndarray) -> Rule:
        rows = rows[data.weight(rows) > 0]
        patterns, which, seen = np.unique(_patterns(_votes(data.inputs, rows)), return_inverse=True, return_counts=True)
        counts, weight = np.zeros((len(patterns), len(data.task.classes))), data.weight(rows)
        np.add.at(counts, (which, data.target.codes[rows]), weight / weight.mean())
        return _VoteTable(data.task, patterns[seen >= self.min_rows], counts[seen >= self.min_rows])


def _patterns(votes: np.ndarray) -> np.ndarray:
    """Each row's votes as one sortable value."""
    return np.ascontiguousarray(votes.T).view(f"V{votes.itemsize * len(votes)}")[:, 0]


@dataclass(frozen=True, eq=False)
class _VoteTable(Rule):
    """The class counts for each pattern of votes that was seen often enough. The patterns are sorted."""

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
class Algebraic(Blend):
    """A fixed function of the members' values, or of their probabilities for each class, renormalised.

    Parameters
    ----------
    rule : {"median", "min", "max", "sum", "product"}, default "median"
        For regression, "sum" is the mean and "product" is refused.
    """

    rule: str = "median"

    def __post_init__(self) -> None:
        self._one_of("rule", ("min", "max", "median", "product", "sum"))

    @property
    def needs_classes(self) -> bool:
        return self.rule == "product"

    def prepare(self, data: BlendData) -> Fitter:
        return lambda subfolds: _Reduced(data.task, self.rule)


@dataclass(frozen=True)
class _Reduced(Rule):
    """An `Algebraic` rule."""

    task: Task
    rule: str

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        block = inputs.block(rows).astype(np.float64)
        if self.rule == "product":
            logs = np.log(np.maximum(by_class(block), TINY)).sum(axis=0)
            return of_classes(self.task, np.exp(logs - logs.max(axis=0)))
        reduce = getattr(np, "mean" if self.rule == "sum" else self.rule)
        return reduce(block, 0).T if self.task.is_regression else of_classes(self.task, reduce(by_class(block), 0))


@dataclass(frozen=True)
class DecisionTemplate(Blend):
    """Score each class by how near a row's members x classes profile is to that class's mean profile.

    The score is one less the mean squared distance, renormalised: a ranking, and not a calibrated probability.
    """

    needs_classes = True

    def _fit_rule(self, data: BlendData, rows: np.ndarray) -> Rule:
        classes = np.arange(len(data.task.classes))
        sums, totals = np.zeros((data.n_members, len(classes), len(classes))), np.zeros(len(classes))
        for chunk in data.inputs.chunks(rows):
            belongs = (data.target.codes[chunk, None] == classes) * data.weight(chunk)[:, None]
            sums += by_class(data.inputs.block(chunk)) @ belongs
            totals += belongs.sum(axis=0)
        return _Templates(data.task, sums.reshape(-1, len(classes)).T / np.where(totals, totals, 1)[:, None])


@dataclass(frozen=True, eq=False)
class _Templates(Rule):
    """Each class's mean profile. A class without train rows has a template of zeros, and gets no support."""

    task: Task
    templates: np.ndarray

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        profiles = by_class(inputs.block(rows).astype(np.float64)).reshape(-1, len(rows))
        sizes = np.square(self.templates).sum(axis=1, keepdims=True)
        distances = sizes - 2 * self.templates @ profiles + np.square(profiles).sum(axis=0)
        return of_classes(self.task, (1 - distances / len(profiles)) * (sizes > 0))
