"""What the planner knows about the data before it trains anything."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from stacker.automl.original_agreement import original_agrees
from stacker.core import FeatureStep, Table
from stacker.engine.competition_data import CompetitionData
from stacker.features import Embed, fit_steps
from stacker.features.importance import discrete, numeric
from stacker.features.terms import CHARS_PER_WORD, text_columns, texts_of
from stacker.forecasting.panel import Panel


def _sample_rows(table: Table) -> np.ndarray:
    return np.arange(0, len(table), 1 + len(table) // 1000)


def _texts(table: Table) -> list[str]:
    """For some rows, all their free text."""
    sample = table.take(_sample_rows(table))
    columns = [texts_of(sample.frame[name]).to_pylist() for name in text_columns(table, None)]
    return [" ".join(row) + " " for row in zip(*columns, strict=True)]


def _n_counts(table: Table) -> int:
    values = table.values[_sample_rows(table)]
    is_count = (values == np.abs(np.rint(values))).all(axis=0) & ((values == 0).mean(axis=0) > 0.3)
    is_count &= (values.max(axis=0) > 1) & [not column.is_coded for column in table.columns]
    return int(is_count.sum())


@dataclass(frozen=True)
class DatasetStats:
    """Sizes, and counts of columns by type.

    rows : the mean number of training rows in a fold
    repeating : numeric columns whose values repeat enough to serve as categories
    levels : each category's number of levels
    large : the categories with too many levels for one-hot columns
    words : the length of all of a row's free text, in words of `CHARS_PER_WORD` characters
    outputs : the numbers predicted for a row, and so the trees that a booster grows in a round
    skewed : whether the target is positive with a long right tail
    n_counts, are_counts : how many columns are counts that are often zero, and whether most of many are
    first_fold : the first fold's training rows, as a share of `rows`; it is small under time folds
    dropped : the original columns that the user's steps remove, wholly or in part
    original_rows : the rows of the original data
    original_agrees : whether its target follows the features as train's does
    is_all_text : whether every column is free text, or cut from it
    has_spaces : whether the text's script puts spaces between words
    all_rows : the rows of train and test together
    seconds : the run's budget
    panel : how the rows form series, if they are a forecast and the user's steps keep its columns
    covariates : for a forecast, how many columns change within series, besides the time
    embed : the step that embeds the free text, if the user named a text model
    """

    rows: float
    test_rows: int
    folds: int
    columns: int
    numeric: int
    repeating: int
    levels: tuple[int, ...]
    large: tuple[str, ...]
    words: float
    outputs: int
    skewed: bool
    is_sparse: bool = False
    n_counts: int = 0
    are_counts: bool = False
    first_fold: float = 1.0
    dropped: frozenset[str] = frozenset()
    original_rows: int = 0
    original_agrees: bool = False
    is_regression: bool = False
    is_all_text: bool = False
    has_spaces: bool = True
    all_rows: int = 1
    seconds: float = math.inf
    panel: Panel | None = None
    covariates: int = 0
    embed: Embed | None = None

    @classmethod
    def of(cls, data: CompetitionData, steps: Sequence[FeatureStep] = ()) -> "DatasetStats":
        """Describe the data as it is after `steps`, which are tried on at most 1,000 rows to see their columns."""
        table, target, sizes = data.train, data.fit_target, [len(train) for train, _ in data.splits.pairs]
        for n_steps in range(len(steps), 0, -1):
            # A step may need more rows, so those before it are tried. If it is broken, the jobs record its traceback.
            with suppress(Exception):
                table = fit_steps(steps[:n_steps], table.take(rows := _sample_rows(table)), target.take(rows), 0)[0]
                break
        y, numbers = target.values, {table.columns[i].name for i in numeric(table)}
        kept, texts, text_names = set(table.names), _texts(table), text_columns(table, None)
        skew = (((y - y.mean(axis=0)) / (y.std(axis=0) + 1e-300)) ** 3).mean()
        panel = data.train.panel
        panel = panel if panel and panel.can_read(table) else None
        return cls(
            rows=float(np.mean(sizes)),
            test_rows=len(data.test),
            folds=len(sizes),
            columns=len(table.columns),
            numeric=len(numbers),
            repeating=sum(data.train.columns[i].name in numbers for i in discrete(data.train)),
            levels=tuple(column.levels for column in table.columns if column.is_coded),
            large=tuple(column.name for column in table.columns if column.levels > 24),
            words=sum(map(len, texts)) / max(len(texts), 1) / CHARS_PER_WORD,
            outputs=target.task.n_outputs,
            skewed=bool(target.task.is_regression and y.min() > 0 and skew > 1),
            is_sparse=table.sparse is not None,
            n_counts=(n_counts := _n_counts(table)),
            are_counts=n_counts >= max(10, 0.7 * len(table.columns)),
            first_fold=sizes[0] / float(np.mean(sizes)),
            dropped=frozenset(c.source or c.name for c in data.train.columns if c.name not in kept),
            original_rows=len(data.original or ()),
            original_agrees=original_agrees(data),
            is_regression=target.task.is_regression,
            is_all_text=all((column.source or column.name) in text_names for column in table.columns),
            has_spaces=sum(len(text) - 12 * text.count(" ") for text in texts) <= 0,
            all_rows=len(data.train) + len(data.test),
            panel=panel,
            covariates=len(kept & {*panel.covariates}) if panel else 0,
        )

    @property
    def discrete(self) -> int:
        return self.repeating + len(self.levels)

    @property
    def is_large(self) -> bool:
        """Whether jobs should share their cores rather than run side by side, to save memory."""
        return self.rows * self.columns > 2e7

    @property
    def n_predicted(self) -> float:
        """The rows that all folds of one candidate predict."""
        return (self.rows / max(self.folds - 1, 1) + self.test_rows) * self.folds

    @property
    def width(self) -> int:
        """About how many inputs a dense learner gets."""
        return self.columns + self.numeric + sum(min(levels, 24) - 1 for levels in self.levels)
