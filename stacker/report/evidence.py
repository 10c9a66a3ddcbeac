"""The figures behind the report, each worked out once and on request."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stacker import diagnostics, metrics
from stacker.analysis import permutation, segments
from stacker.blends.blend_data import thin
from stacker.core import Splits, StackerError, Target, suggest
from stacker.diagnostics.drift import column_drift
from stacker.engine.competition_data import CompetitionData
from stacker.leaderboard import history
from stacker.leaderboard.blend_weights import BlendResolver
from stacker.leaderboard.entries import best_first, current
from stacker.leaderboard.gaps import Comparison, GapTest, standard_error
from stacker.report import drawing
from stacker.report.shortening import shorten
from stacker.store import Record, Store

MAX_MEMBERS = 12
_MAX_BLENDED, _MAX_PREDICTIONS = 40, 30_000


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
            raise StackerError(f"There is no scored candidate {self.name!r}. {suggest(self.name, self.records)}")

    @cached_property
    def name(self) -> str:
        recommended = (row["name"] for row in self.rows if row["recommended"])
        return self.candidate or next(recommended, next(iter(self.records)))

    @property
    def record(self) -> Record:
        return self.records[self.name]

    @cached_property
    def oof(self) -> np.ndarray:
        return self.store.predictions(self.record.key, "oof")

    @cached_property
    def resolver(self) -> BlendResolver:
        return BlendResolver(self.store)

    @cached_property
    def _short_names(self) -> dict[str, str]:
        return shorten(self.store.aliases())

    def short(self, name: str) -> str:
        """A candidate's name as all plots show it, distinct from every other's."""
        return self._short_names.get(name, name)

    def label(self, name: str) -> str:
        """The short name, as text for matplotlib."""
        return drawing.label(short := self.short(name), len(short))

    @property
    def sign(self) -> int:
        return self.data.metric.sign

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
        """How a candidate stands to the subject: "better", "worse", "level" if the gap is not clear, or "flagged"."""
        if self.records[name].flags:
            return "flagged"
        return "level" if not (gap := self.gaps[name]).is_clear else "better" if gap.ahead == name else "worse"

    @cached_property
    def blends(self) -> dict[str, Record]:
        """The blends: the subject first if it is one, then the unflagged ones, best first."""
        others = [name for name, record in self.records.items() if not record.flags]
        names = [self.name] if self.candidate and self.record.members else [self.name, *others]
        return {name: self.records[name] for name in names if self.records[name].members}

    def by_weight(self, weights: dict[str, float]) -> dict[str, float]:
        """Weights by key, without the zeros: heaviest first, and best first among equals."""
        ranks = {record.key: rank for rank, record in enumerate(self.records.values())}
        order = sorted(weights, key=lambda key: (-abs(weights[key]), ranks.get(key, len(ranks))))
        return {key: weights[key] for key in order if weights[key]}

    def cost(self, record: Record) -> float:
        """Seconds to make it from nothing: for a blend, with every member under it."""
        seen, waiting = {record.key: record.seconds}, list(record.members.values())
        while waiting:
            if (key := waiting.pop()) not in seen and (member := self.store.record(key)):
                seen[key] = member.seconds
                waiting += member.members.values()
        return sum(seen.values())

    @cached_property
    def _models(self) -> dict[str, str]:
        """Keys by name: the models under the blend, heaviest first, and then the best other single candidates."""
        blend = next(iter(self.blends.values()), None)
        shares = self.resolver.shares(blend) if blend else {}
        singles = [record.key for record in self.records.values() if not record.members and not record.flags]
        singles = [key for key in singles if key in shares] if self.candidate and blend else singles
        heaviest = list(self.by_weight(shares))
        # The best single candidate is in the team even if many models are heavier.
        keys = [*heaviest[: MAX_MEMBERS - 1], *singles[:1], *heaviest, *singles]
        if len(set(keys)) < 2:
            raise StackerError("It takes two models to compare members. Train another.")
        return {self.resolver.name(key): key for key in keys}

    @property
    def team(self) -> list[str]:
        """The names of the models to analyse."""
        return list(self._models)[:MAX_MEMBERS]

    def _sample(self, rows: np.ndarray, n_models: int = MAX_MEMBERS) -> tuple[np.ndarray, np.ndarray, Target]:
        """Some of these rows, the first models' `(n_rows, n_models, n_outputs)` predictions, and their target."""
        rows = thin(rows, max(3000, _MAX_PREDICTIONS // self.data.target.task.n_outputs))
        keys = list(self._models.values())[:n_models]
        stack = np.stack([self.store.predictions(key, "oof")[rows] for key in keys], axis=1)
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
        """What each of the team adds to a linear blend of the models, largest first."""
        rows, stack, target = self._sample((splits := self.data.splits).covered, _MAX_BLENDED)
        pairs = [(np.flatnonzero(np.isin(rows, a)), np.flatnonzero(np.isin(rows, b))) for a, b in splits.blend_pairs]
        everything = (rows[:0], np.arange(len(rows)))
        folds = Splits(len(rows), (everything,), tuple(pair for pair in pairs if len(pair[1])), splits.ordered)
        options = {"folds": folds, "sample_weight": target.weight}
        found = diagnostics.contributions(stack, target.values, None, self.smooth_metric, len(self.team), **options)
        return found.set_axis(self.team).sort_values(ascending=False)

    @cached_property
    def importance(self) -> tuple[pd.DataFrame, bool]:
        """Each column's `importance` and its `error`, and whether they are the subject's own or a stand-in's."""
        return permutation.for_report(self.data, self.store, self.record)

    @cached_property
    def useful_columns(self) -> list[str]:
        """The columns whose importance is beyond two standard errors, the most important first."""
        return list(self.importance[0].query("importance > 2 * error").index)

    @cached_property
    def segments(self) -> pd.DataFrame:
        return segments.worst_segments(self.data, self.oof, self.record.decision)

    @cached_property
    def submissions(self) -> list[history.Submission]:
        return history.submissions(self.store)

    @cached_property
    def drift(self) -> pd.DataFrame:
        if not len(self.data.test):
            raise StackerError("There are no test rows to compare with the training rows.")
        return column_drift(self.data.train, self.data.test)

    @cached_property
    def public(self) -> pd.DataFrame:
        """The `score` and `public_score` of the candidates that have both, on the leaderboard or not."""
        known = [row for row in self.submissions if row["score"] is not None and row["public_score"] is not None]
        if not known:
            raise StackerError("No candidate has a public score yet. Note one with stacker record-lb FILE SCORE.")
        return pd.DataFrame(known).drop_duplicates("key").set_index("name")[["score", "public_score"]]
