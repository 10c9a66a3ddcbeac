"""Folds as explicit rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Sorted integer positions: a fold's train rows, and its valid rows.
Pair = tuple[np.ndarray, np.ndarray]


def valid_rows(pairs: Iterable[Pair]) -> np.ndarray:
    """The rows that some pair validates, in order."""
    return np.flatnonzero(np.bincount(np.concatenate([valid for _, valid in pairs])))


@dataclass(frozen=True, eq=False)
class Splits:
    """The folds of one competition.

    pairs : what models are cross-fitted on. With repeats a row is validated several times, and its OOF
        prediction is the mean.
    blend_pairs : what blends and decision rules are cross-fitted on, and every candidate is scored on. They validate
        a row at most once, and their train rows are covered. The earliest time fold only serves to fit them.
    ordered : whether each fold is fitted on earlier rows only
    """

    n_rows: int
    pairs: tuple[Pair, ...]
    blend_pairs: tuple[Pair, ...]
    ordered: bool = False

    @cached_property
    def covered(self) -> np.ndarray:
        """The positions of the rows that get an OOF prediction."""
        return valid_rows(self.pairs)

    @cached_property
    def scored(self) -> np.ndarray:
        """The covered rows that every score is over."""
        return valid_rows(self.blend_pairs)

    @cached_property
    def needs_refit(self) -> bool:
        """Whether test rows need a model fitted on all rows, because the folds' models miss the latest ones."""
        if self.ordered or len(self.pairs) == 1:
            return self.ordered
        return not np.bincount(np.concatenate([train for train, _ in self.pairs]), minlength=self.n_rows).all()

    def gather(self, valid: dict[int, np.ndarray]) -> np.ndarray:
        """Each fold's values for its valid rows, as one `(n_rows, width)` array: the mean of repeats, NaN if none."""
        total, times = np.zeros((self.n_rows, next(iter(valid.values())).shape[1])), np.zeros((self.n_rows, 1))
        for fold in sorted(valid):
            total[self.pairs[fold][1]] += valid[fold]
            times[self.pairs[fold][1]] += 1
        return total / np.where(times > 0, times, np.nan)
