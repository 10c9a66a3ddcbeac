"""Everything that training needs to know about a competition."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import Splits, StackerError, Table, Target, log
from stacker.data import Schema
from stacker.data.original import Original
from stacker.engine.block_scores import score_blocks, split_blocks
from stacker.metrics import Metric, cross_score
from stacker.store import Outcome, Record, keys


@dataclass(frozen=True, eq=False)
class CompetitionData:
    """A competition's encoded rows, target, metric and folds."""

    train: Table
    test: Table
    target: Target
    metric: Metric
    splits: Splits
    schema: Schema
    original: Original | None = None

    @cached_property
    def fit_target(self) -> Target:
        """The target in the space that models train in."""
        return self.metric.target_in_space(self.target)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """Each original column's digests, in train and in test."""
        frames = [pd.DataFrame() if t.original is None else t.original for t in (self.train, self.test)]
        text = [feature.field.name for feature in self.schema.features if feature.field.type == "text"]
        return keys.column_keys(frames[0], frames[1], text)

    @cached_property
    def original_key(self) -> str:
        """A digest of the original data as it was read; empty without any."""
        return keys.original_key(self.original)

    @cached_property
    def original_table(self) -> Table | None:
        """The original data as models see it. If a feature function fails on it, the derived columns are empty."""
        if (original := self.original) is None:
            return None
        try:
            table = self.schema.encode(original.frame)
        except StackerError as error:
            log.warning("The original data gets no derived columns. %s", error)
            table = Schema(self.schema.features).encode(original.frame.reindex(columns=self.schema.names))
        return replace(table, groups=original.groups, times=original.times, is_original=np.ones(len(table), dtype=bool))

    @cached_property
    def identity(self) -> str:
        """A digest of the folds and of the target that models are fitted to."""
        return keys.teacher_key(self.splits, self.fit_target)

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The blocks of validation rows on which candidates are compared."""
        return split_blocks(self.train, self.splits)

    @property
    def is_large(self) -> bool:
        return self.train.n_bytes > 20_000_000

    def without(self, names: Collection[str]) -> "CompetitionData":
        """The data without these original columns, and those derived from them."""
        if not names:
            return self
        schema = replace(self.schema, features=tuple(f for f in self.schema.features if f.field.name not in names))
        return replace(self, train=self.train.select(schema.names), test=self.test.select(schema.names), schema=schema)

    def adopt(self, copy: "CompetitionData") -> None:
        """Free the tables' values, and read those of an equal copy instead: the one that the workers share."""
        for own, theirs in ((self.train, copy.train), (self.test, copy.test)):
            object.__setattr__(own, "values", theirs.values)

    def outcome(
        self, record: Record, oof: np.ndarray, test: np.ndarray, predictor: list[bytes] | None = None
    ) -> Outcome:
        """Round predictions as they will be stored, and score exactly those."""
        # Float32 would blur a target whose spread is tiny beside its size.
        fine = (np.abs(self.target.values).max(axis=0) > 1e4 * self.target.values.std(axis=0)).any()
        dtype: Any = np.float64 if fine and self.target.task.is_regression else np.float32
        oof, test = oof.astype(dtype), test.astype(dtype)
        if not (np.isfinite(oof[self.splits.covered]).all() and np.isfinite(test).all()):
            raise ArithmeticError("some predictions are missing or infinite")
        score, fold_scores, decision = cross_score(self.metric, self.target, oof, self.splits)
        by_block = score_blocks(self.metric, self.target, oof, self.blocks, decision)
        record = replace(record, score=score, fold_scores=list(fold_scores), block_scores=by_block, decision=decision)
        return Outcome(record, oof, test, predictor)
