"""What the planner knows about the data before it trains anything."""

from dataclasses import dataclass

import numpy as np

from stacker.core import Table
from stacker.engine.competition_data import CompetitionData
from stacker.features.importance import discrete, numeric


def _words(table: Table, name: str) -> float:
    texts = table.take(np.arange(0, len(table), 1 + len(table) // 1000)).frame[name]
    return 1 + sum(text.count(" ") for text in texts.dropna()) / len(texts)


@dataclass(frozen=True)
class DatasetStats:
    """Sizes, and counts of columns by type.

    rows : the fit rows of one fold
    repeating : numeric columns whose values repeat enough to serve as categories
    levels : each category's number of levels
    large : the categories with too many levels for one-hot columns
    words : how many a row holds, in all its free text
    trees : how many trees a booster grows in a round
    skewed : whether the target is positive with a long right tail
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
    trees: int
    skewed: bool

    @classmethod
    def of(cls, data: CompetitionData) -> "DatasetStats":
        table, target, pairs = data.train, data.fit_target, data.splits.pairs
        numbers, y = numeric(table), target.values
        skew = (((y - y.mean(axis=0)) / (y.std(axis=0) + 1e-300)) ** 3).mean()
        return cls(
            rows=float(np.mean([len(fit) for fit, _ in pairs])),
            test_rows=len(data.test),
            folds=len(pairs),
            columns=len(table.columns),
            numeric=len(numbers),
            repeating=len(set(numbers) & set(discrete(table))),
            levels=tuple(column.levels for column in table.columns if column.is_coded),
            large=tuple(column.name for column in table.columns if column.levels > 24),
            words=sum(_words(table, column.name) for column in table.columns if column.kind == "text"),
            trees=target.task.n_outputs,
            skewed=bool(target.task.is_regression and y.min() > 0 and skew > 1),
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
