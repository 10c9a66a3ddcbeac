"""The figures behind the report, each worked out once and on request."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stacker import diagnostics, metrics
from stacker.blends.blend_data import thin
from stacker.core import Splits, StackerError, Target, suggest
from stacker.diagnostics.drift import column_drift
from stacker.engine.competition_data import CompetitionData
from stacker.leaderboard.entries import best_first, current
from stacker.leaderboard.gaps import Comparison, GapTest, standard_error
from stacker.report.weights import typical_weights
from stacker.store import Record, Store

MAX_MEMBERS = 12
_MAX_PREDICTIONS = 30_000


@dataclass(frozen=True, eq=False)
class Evidence:
    """The report's figures about its subject: `candidate`, or else the recommended one.

    A figure that does not apply raises `StackerError` with the reason.
    """

    data: CompetitionData
    store: Store
    rows: list[dict[str, Any]]
    candidate: str | None = None

    @cached_property
    def records(self) -> dict[str, Record]:
        """The candidates that have a score, best first."""
        ranked = best_first(current(self.store), self.store)
        return {name: record for name, record in ranked.items() if record.score is not None}

    def __post_init__(self) -> None:
        if not self.records:
            raise StackerError("There is no finished candidate to report on. Train or add one first.")
        if self.name not in self.records:
            raise StackerError(f"There is no finished candidate {self.name!r}. {suggest(self.name, self.records)}")

    @cached_property
    def name(self) -> str:
        recommended = (row["name"] for row in self.rows if row["recommended"])
        return self.candidate or next(recommended, next(iter(self.records)))

    @property
    def record(self) -> Record:
        return self.records[self.name]

    @property
    def sign(self) -> int:
        return 1 if self.data.metric.greater_is_better else -1

    def score(self, name: str) -> float:
        score = self.records[name].score
        assert score is not None
        return score

    @property
    def error(self) -> float:
        """The standard error of the subject's own score."""
        return standard_error(self.record.block_scores or self.record.fold_scores)

    @cached_property
    def gaps(self) -> dict[str, Comparison]:
        """Each candidate compared with the subject."""
        test = GapTest(self.records, self.data.metric.greater_is_better)
        return {name: test.compare((name, self.name), record, self.record) for name, record in self.records.items()}

    def verdict(self, name: str) -> str:
        """How a candidate stands to the subject: "better", "worse", or "level" if the gap is not clear."""
        return "level" if not (gap := self.gaps[name]).is_clear else "better" if gap.ahead == name else "worse"

    @cached_property
    def blends(self) -> dict[str, Record]:
        """The blends: the subject first if it is one, then best first."""
        names = [self.name] if self.candidate and self.record.members else [self.name, *self.records]
        return {name: self.records[name] for name in names if self.records[name].members}

    def members(self, blend: Record) -> dict[str, float]:
        """The members that count, with their weights: heaviest first, and best first among equals."""
        ranks = {record.key: rank for rank, record in enumerate(self.records.values())}
        weights = {name: weight for name, weight in typical_weights(blend).items() if weight}
        order = sorted(weights, key=lambda name: (-abs(weights[name]), ranks.get(blend.members[name], len(ranks))))
        return {name: weights[name] for name in order}

    def cost(self, record: Record) -> float:
        """Seconds to make it from nothing: for a blend, with every member under it."""
        seen, waiting = {record.key: record.seconds}, list(record.members.values())
        while waiting:
            if (key := waiting.pop()) not in seen and (member := self.store.record(key)):
                seen[key] = member.seconds
                waiting += member.members.values()
        return sum(seen.values())

    @cached_property
    def team(self) -> dict[str, str]:
        """The keys of the members to analyse: the blend's heaviest, made up with the best single candidates."""
        blend = next(iter(self.blends.values()), None)
        team = {name: blend.members[name] for name in self.members(blend)} if blend else {}
        singles = {name: record.key for name, record in self.records.items() if not record.members and not record.flags}
        if self.candidate and blend:
            singles = {name: key for name, key in singles.items() if key in blend.members.values()}
        # The best single candidate is kept even if many members are heavier.
        team = dict(list(team.items())[: MAX_MEMBERS - 1])
        for name, key in singles.items():
            if key not in team.values():
                team.setdefault(name, key)
        if len(team) < 2:
            raise StackerError("It takes two models to compare members. Train another.")
        return dict(list(team.items())[:MAX_MEMBERS])

    def _sample(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Target]:
        """Some of these rows, the team's `(n_rows, n_members, n_outputs)` predictions of them, and their target."""
        rows = thin(rows, max(3000, _MAX_PREDICTIONS // self.data.target.task.n_outputs))
        stack = np.stack([self.store.predictions(key, "oof")[rows] for key in self.team.values()], axis=1)
        return rows, stack, self.data.target.take(rows)

    def _in_space(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        _, stack, target = self._sample(self.data.splits.scored)
        return self.data.metric.to_space(stack), self.data.metric.to_space(target.matrix), target.weight

    @cached_property
    def covariance(self) -> diagnostics.ErrorCovariance:
        return diagnostics.error_covariance(*self._in_space())

    @cached_property
    def ambiguity(self) -> diagnostics.Ambiguity:
        stack, truth, weight = self._in_space()
        return diagnostics.ambiguity(stack, truth, sample_weight=weight)

    @cached_property
    def smooth_metric(self) -> metrics.Metric:
        """The metric; or the task's loss where a count of labels would be too coarse, or it is the user's own."""
        metric = self.data.metric
        if metric.function is None and metric.form in ("values", "probabilities"):
            return metric
        return metrics.get("rmse" if self.data.target.task.is_regression else "logloss")

    @cached_property
    def contributions(self) -> pd.Series:
        """What each member adds to a linear blend of the team, largest first."""
        rows, stack, target = self._sample((splits := self.data.splits).covered)
        pairs = [(np.flatnonzero(np.isin(rows, a)), np.flatnonzero(np.isin(rows, b))) for a, b in splits.blend_pairs]
        everything = (rows[:0], np.arange(len(rows)))
        folds = Splits(len(rows), (everything,), tuple(pair for pair in pairs if len(pair[1])), splits.ordered)
        found = diagnostics.contributions(
            stack, target.values, metric=self.smooth_metric, folds=folds, sample_weight=target.weight
        )
        return found.set_axis(list(self.team)).sort_values(ascending=False)

    @cached_property
    def drift(self) -> pd.DataFrame:
        if not len(self.data.test):
            raise StackerError("There are no test rows to compare with the training rows.")
        return column_drift(self.data.train, self.data.test)

    @cached_property
    def public(self) -> pd.DataFrame:
        """The `score` and `public_score` of the candidates that have both."""
        known = [row for row in self.rows if row["score"] is not None and row["public_score"] is not None]
        if not known:
            raise StackerError("No candidate has a public score yet. Note one with `stacker record-lb NAME SCORE`.")
        return pd.DataFrame(known).set_index("name")[["score", "public_score"]]
