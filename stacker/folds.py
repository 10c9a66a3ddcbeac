"""How rows are split, and the splits themselves."""

import warnings
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import Pair, Splits, StackerError, Table, Target, suggest
from stacker.core.splits import held_rows


@dataclass(frozen=True, eq=False)
class Folds:
    """`Folds(5, seed=42)` equals scikit-learn's shuffled `KFold` or `StratifiedKFold` row for row.

    group : a column (or its values) whose rows are never on both sides of a fold
    time : a column (or its values); each fold is fitted on earlier rows only, and equal times stay together
    gap : how many distinct times to leave out before each held-out block
    repeats : how many times to split, with different shuffles
    """

    n: int = 5
    seed: int = 42
    _: KW_ONLY
    group: Any = None
    time: Any = None
    gap: int = 0
    repeats: int = 1
    share: float | None = None
    splitter: Any = None
    column: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.n, Integral) or self.n < 2:
            raise StackerError(f"The number of folds must be 2 or more, not {self.n!r}. Or use Folds.holdout(0.2).")
        if self.share is not None and not 0 < self.share < 1:
            raise StackerError(f"A holdout's share of the rows must lie between 0 and 1, not {self.share!r}.")
        if self.repeats < 1 or self.gap < 0 or not 0 <= self.seed < 2**31:
            raise StackerError("Folds need repeats of 1 or more, a gap of 0 or more, and a seed from 0 to 2**31 - 1.")
        if self.time is not None and (self.group is not None or self.repeats > 1):
            raise StackerError("Time folds have one order, so they take neither a group nor repeats. Drop one.")
        if self.gap and self.time is None:
            raise StackerError("A gap needs time folds. Name the time column too.")

    @classmethod
    def of(cls, given: Any) -> "Folds":
        """From a `Folds`, a number of folds, or what `from_splitter` takes."""
        if isinstance(given, Folds):
            return given
        is_splitter = not np.isscalar(given)
        return cls.from_splitter(given) if is_splitter else cls(given)

    @classmethod
    def holdout(cls, share: float = 0.2, seed: int = 42, *, group: Any = None, time: Any = None) -> "Folds":
        """One split that holds out this share of the rows (of the groups; or the latest rows)."""
        return cls(seed=seed, group=group, time=time, share=share)

    @classmethod
    def from_splitter(cls, cv: Any, *, group: Any = None) -> "Folds":
        """A scikit-learn splitter, or a list of `(fit_rows, held_rows)` pairs."""
        return cls(group=group, splitter=cv if hasattr(cv, "split") else list(cv))

    @classmethod
    def from_column(cls, column: Any) -> "Folds":
        """A column (or its values) that gives each row's fold. Rows marked -1 are never held out."""
        return cls(column=column)

    def groups(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Each row's group as a code. A row without one is a group of its own."""
        if self.group is None:
            return None
        codes = pd.factorize(_values(self.group, frame, "group"), sort=True)[0]
        codes[codes < 0] = codes.max() + 1 + np.arange((codes < 0).sum())
        return codes

    def times(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Each row's time as a rank. Dates must already be dates or numbers, since text sorts otherwise."""
        if self.time is None:
            return None
        values = _values(self.time, frame, "time")
        if values.dtype.kind not in "iufMm":
            raise StackerError(f"The time column holds text such as {values.iloc[0]!r}. Give dates or numbers.")
        if values.isna().any():
            raise StackerError(f"The time column is empty in {values.isna().sum()} rows. Fill or drop those rows.")
        return pd.factorize(values, sort=True)[0]

    def split(self, target: Target, frame: pd.DataFrame) -> Splits:
        """`frame` holds the training rows' columns."""
        groups, times = self.groups(frame), self.times(frame)
        if times is not None:
            pairs = self._by_time(times)
        elif self.column is not None:
            marks = _values(self.column, frame, "fold")
            ids = pd.factorize(marks.where(marks != -1), sort=True)[0]
            pairs = pairs_of(ids)
        elif isinstance(self.splitter, list):
            pairs = self.splitter
        elif self.splitter is not None:
            pairs = list(self.splitter.split(frame, target.y, **({} if groups is None else {"groups": groups})))
        else:
            pairs = self._shuffled(target, groups)
        pairs = _checked(pairs, len(target))
        if times is None and len(pairs) > 1 and all(fit[-1] < held[0] for fit, held in pairs):
            times = np.arange(len(target))
        blend_pairs = _blend_pairs(pairs, groups, times, self.seed)
        return Splits(len(target), tuple(pairs), tuple(blend_pairs), ordered=times is not None)

    def _by_time(self, times: np.ndarray) -> list[Pair]:
        """An expanding window over `n + 1` blocks of about equal rows."""
        shares = np.linspace(0, 1, self.n + 2)[1:-1] if self.share is None else np.array([1 - self.share])
        last = int(times.max())
        if last < len(shares) + self.gap:
            raise StackerError(
                f"{len(shares)} time folds with a gap of {self.gap} need {len(shares) + self.gap + 1} distinct times, "
                f"and there are {last + 1}. Use fewer folds."
            )
        starts: list[int] = []
        for i, start in enumerate(np.quantile(times, shares, method="higher")):
            earliest = starts[-1] + 1 if starts else self.gap + 1
            starts.append(int(np.clip(start, earliest, last + 1 - len(shares) + i)))
        return [
            (np.flatnonzero(times < start - self.gap), np.flatnonzero((times >= start) & (times < end)))
            for start, end in zip(starts, [*starts[1:], last + 1], strict=True)
        ]

    def _shuffled(self, target: Target, groups: np.ndarray | None) -> list[Pair]:
        from sklearn import model_selection as cv

        units, what = (len(target), "rows") if groups is None else (groups.max() + 1, "groups")
        if units < (2 if self.share else self.n):
            raise StackerError(f"{self.n} folds need at least {self.n} {what}, and there are {units}. Use fewer folds.")
        if groups is not None and not self.share:
            seeds = range(self.seed, self.seed + self.repeats)
            return [pair for seed in seeds for pair in pairs_of(_deal_groups(groups, self.n, seed))]
        sizes = np.bincount(target.codes) if target.task.kind in ("binary", "multiclass") else np.zeros(1)
        if self.share:
            stratify = sizes.min() >= 2 and len(sizes) <= min(self.share, 1 - self.share) * units
            kind = cv.StratifiedShuffleSplit if stratify else cv.ShuffleSplit
            kind = kind if groups is None else cv.GroupShuffleSplit
            splitter = kind(1, test_size=self.share, random_state=self.seed)
        else:
            kind = cv.RepeatedStratifiedKFold if sizes.max() >= self.n else cv.RepeatedKFold
            splitter = kind(n_splits=self.n, n_repeats=self.repeats, random_state=self.seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return list(splitter.split(target.values, target.values[:, 0], groups))


def _values(column: Any, frame: pd.DataFrame, role: str) -> pd.Series:
    if isinstance(column, str):
        if column not in frame:
            raise StackerError(f"The {role} column {column!r} is not in train. {suggest(column, frame.columns)}")
        return frame[column]
    values = pd.Series(column).reset_index(drop=True)
    if len(values) != len(frame):
        raise StackerError(f"There are {len(values)} {role} values for {len(frame)} rows. Give one for each row.")
    return values


def _checked(pairs: Iterable[Any], n_rows: int) -> list[Pair]:
    checked = []
    for number, pair in enumerate(pairs):
        fit, held = (np.flatnonzero(rows) if rows.dtype == bool else np.sort(rows) for rows in map(np.asarray, pair))
        if not len(fit) or not len(held):
            raise StackerError(f"Fold {number} has no rows to fit on or none held out. Give at least two folds.")
        if min(fit[0], held[0]) < 0 or max(fit[-1], held[-1]) >= n_rows:
            raise StackerError(f"Fold {number} names rows outside 0 to {n_rows - 1}. Give positions, not index labels.")
        if np.isin(held, fit).any():
            raise StackerError(f"Fold {number} fits on rows that it holds out, which leaks. Keep them apart.")
        checked.append((fit.astype(np.intp), held.astype(np.intp)))
    if not checked:
        raise StackerError("The folds hold no rows out. Give at least one split.")
    return checked


def _deal_groups(groups: np.ndarray, n: int, seed: int) -> np.ndarray:
    """Each row's fold. Groups are dealt back and forth from the largest, so folds get about equal rows."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(-sizes * np.random.default_rng(seed).uniform(0.8, 1.2, len(sizes)))
    turn = np.argsort(order) % (2 * n)
    return np.minimum(turn, 2 * n - 1 - turn)[codes]


def _inner_ids(n_rows: int, groups: np.ndarray | None, times: np.ndarray | None, n: int, seed: int) -> np.ndarray:
    if times is not None:
        return np.unique(np.searchsorted(np.sort(times), times) * n // n_rows, return_inverse=True)[1]
    if groups is not None:
        return _deal_groups(groups, n, seed)
    return np.random.default_rng(seed).permutation(n_rows) % n


def inner_ids(table: Table, n: int, seed: int) -> np.ndarray:
    """Each row's inner fold, below `n`. Groups and equal times stay together, and time folds are in order."""
    return _inner_ids(len(table), table.groups, table.times, n, seed)


def pairs_of(ids: np.ndarray, ordered: bool = False) -> list[Pair]:
    """Each fold against the others, or against the earlier ones. Negative ids are never held out."""
    folds = np.unique(ids[ids >= 0])
    return [(np.flatnonzero(ids < k if ordered else ids != k), np.flatnonzero(ids == k)) for k in folds]


def inner_pairs(table: Table, n: int, seed: int) -> list[Pair]:
    """Folds inside a table's rows. There are none if it holds a single group or time."""
    return [pair for pair in pairs_of(inner_ids(table, n, seed), table.times is not None) if len(pair[0])]


def _blend_pairs(pairs: list[Pair], groups: np.ndarray | None, times: np.ndarray | None, seed: int) -> list[Pair]:
    """Each covered row goes to the first fold that holds it out. A holdout is split again inside."""
    covered = held_rows(pairs)
    if len(pairs) == 1:
        groups, times = (None if codes is None else codes[covered] for codes in (groups, times))
        ids = _inner_ids(len(covered), groups, times, 5, seed)
    else:
        ids = np.zeros(len(covered), dtype=np.intp)
        for number, (_, held) in reversed(list(enumerate(pairs))):
            ids[np.searchsorted(covered, held)] = number
    return [(covered[fit], covered[held]) for fit, held in pairs_of(ids, times is not None)]
