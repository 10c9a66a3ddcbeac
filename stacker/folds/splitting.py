"""How rows are split, and the splits themselves."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stacker.core import Pair, Splits, StackerError, Table, Target, suggest
from stacker.core.splits import valid_rows
from stacker.folds.time_columns import times_written_in

# The largest groups are placed in stratified folds one by one. The rest are small, and are dealt in turn.
_PLACED_GROUPS = 3000
# A column's name, or a value for each row.
ByRow = str | ArrayLike | None
Pairs = Iterable[tuple[ArrayLike, ArrayLike]]


@dataclass(frozen=True, eq=False)
class Folds:
    """How the training rows are split for cross-validation.

    `Folds(5, seed=42)` equals scikit-learn's shuffled `KFold`, or `StratifiedKFold` for classes, row for row.

    Parameters
    ----------
    n : int, default 5
        The number of folds.
    seed : int, default 42
        Seeds the shuffle.
    group : str or array, optional
        A column, or its values. Rows that share a value are never on both sides of a fold.
    time : str or array, optional
        A column of dates or numbers, or its values. Each fold trains on earlier rows only, and equal times stay
        together.
    gap : int, default 0
        How many distinct times to leave out between a fold's train rows and its valid rows.
    horizon : int, optional
        How many distinct times each fold validates. By default the rows make `n + 1` equal blocks.
    season : int, optional
        How many distinct times make a year. With a `horizon`, folds then start whole years before test does, as far as
        that leaves them a year to train on.
    series : str, list of str or False, optional
        The columns that name a series, for a forecast; `[]` for a single one. By default they are inferred. `False`
        says that the data is no forecast of series.
    repeats : int, default 1
        How many times to split, with different shuffles.
    share, splitter, column : optional
        Set by `holdout`, `from_splitter` and `from_column`.

    Examples
    --------
    >>> comp = stacker.Competition(train, test, folds=stacker.Folds(4, repeats=2))
    >>> [len(valid_rows) for _, valid_rows in comp.splits.pairs[:2]], len(comp.splits.pairs)
    ([100, 100], 8)
    """

    n: int = 5
    seed: int = 42
    _: KW_ONLY
    group: ByRow = None
    time: ByRow = None
    gap: int = 0
    horizon: int | None = None
    season: int | None = None
    series: str | Sequence[str] | bool | None = None
    repeats: int = 1
    share: float | None = None
    splitter: "Splitter | Pairs | None" = None
    column: ByRow = None

    def __post_init__(self) -> None:
        if not isinstance(self.n, Integral) or self.n < 2:
            raise StackerError(f"The number of folds must be 2 or more, not {self.n!r}. Or use Folds.holdout(0.2).")
        if self.share is not None and not 0 < self.share < 1:
            raise StackerError(f"A holdout's share of the rows must lie between 0 and 1, not {self.share!r}.")
        if self.repeats < 1 or self.gap < 0 or not 0 <= self.seed < 2**31:
            raise StackerError("Folds need repeats of 1 or more, a gap of 0 or more, and a seed from 0 to 2**31 - 1.")
        if self.time is not None and self.splitter is None and (self.group is not None or self.repeats > 1):
            raise StackerError("Time folds have one order, so they take neither a group nor repeats. Drop one.")
        if (self.gap or self.horizon) and self.time is None:
            raise StackerError("A gap or a horizon needs time folds. Name the time column too.")
        if self.horizon is not None and (not isinstance(self.horizon, Integral) or self.horizon < 1 or self.share):
            raise StackerError(
                f"The horizon must be a whole number of 1 or more, not {self.horizon!r}; a holdout has none."
            )
        if self.season is not None and (not isinstance(self.season, Integral) or self.season < 2 or not self.horizon):
            raise StackerError(f"The season must be a whole number of 2 or more, not {self.season!r}, with a horizon.")
        if self.series is True:
            raise StackerError("The series must be columns' names or False. Leave it out to have them inferred.")
        if self.column is not None and (self.time is not None or self.repeats > 1):
            raise StackerError("A fold column fixes the folds, so they take neither a time nor repeats. Drop one.")

    @classmethod
    def of(cls, given: "FoldsLike") -> "Folds":
        """Make `Folds` from any way of giving them.

        Parameters
        ----------
        given : Folds, int, splitter or list
            Folds, a number of shuffled folds, or what `from_splitter` takes.

        Returns
        -------
        Folds
        """
        loose: Any = given
        return given if isinstance(given, Folds) else cls(loose) if np.isscalar(given) else cls.from_splitter(loose)

    @classmethod
    def holdout(cls, share: float = 0.2, seed: int = 42, *, group: ByRow = None, time: ByRow = None) -> "Folds":
        """One split into train and valid rows.

        Parameters
        ----------
        share : float, default 0.2
            The share of the rows to validate on: of the groups with `group`, and the latest with `time`.
        seed, group, time
            As for `Folds`.

        Returns
        -------
        Folds
        """
        return cls(seed=seed, group=group, time=time, share=share)

    @classmethod
    def from_splitter(cls, cv: "Splitter | Pairs", *, group: ByRow = None, time: ByRow = None) -> "Folds":
        """Your own splits.

        Parameters
        ----------
        cv : splitter or list
            A scikit-learn splitter, or `(train_rows, valid_rows)` pairs of positions or masks.
        group : str or array, optional
            A column, or its values, to pass to the splitter as `groups`.
        time : str or array, optional
            A column, or its values. The splitter gets the rows in that order, whatever their order in the file.

        Returns
        -------
        Folds
        """
        return cls(group=group, time=time, splitter=cv if hasattr(cv, "split") else list(cv))

    @classmethod
    def from_column(cls, column: ByRow) -> "Folds":
        """Your own fold for each row.

        Parameters
        ----------
        column : str or array
            A column of fold ids, or its values. Rows marked -1 are only trained on.

        Returns
        -------
        Folds
        """
        return cls(column=column)

    def _groups(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Each row's group as a code. A row without one is a group of its own."""
        if self.group is None:
            return None
        codes = pd.factorize(_values(self.group, frame, "group"), sort=True)[0]
        codes[codes < 0] = codes.max() + 1 + np.arange((codes < 0).sum())
        return codes

    def _times(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Each row's time as a rank. Text must be readable as a time, since it sorts otherwise."""
        if self.time is None:
            return None
        # Bare values are not read, since no schema has settled whether their days come before their months.
        read = times_written_in(frame, self.time) if isinstance(self.time, str) else None
        values = _values(self.time, frame, "time") if read is None else pd.Series(read)
        if values.dtype.kind not in "iufMm":
            raise StackerError(f"The time column holds text such as {values.iloc[0]!r}. Give dates or numbers.")
        if values.isna().any():
            raise StackerError(f"The time column is empty in {values.isna().sum()} rows. Fill or drop those rows.")
        return pd.factorize(values, sort=True)[0]

    def split(self, target: Target, frame: pd.DataFrame) -> Splits:
        """Split rows. A competition does this itself.

        Parameters
        ----------
        target : Target
            The rows' target, by which classes are stratified.
        frame : DataFrame
            The rows' columns.

        Returns
        -------
        Splits
        """
        return split_rows(self, target, frame)[0]

    def _by_splitter(
        self, target: Target, frame: pd.DataFrame, groups: np.ndarray | None, times: np.ndarray | None
    ) -> list[Pair]:
        pairs: Any = self.splitter
        if hasattr(pairs, "split"):
            order = np.arange(len(target)) if times is None else np.argsort(times, kind="stable")
            rows = frame if times is None else frame.take(order).reset_index(drop=True)
            split = pairs.split(rows, target.y[order], **({} if groups is None else {"groups": groups[order]}))
            pairs = [(order[train], order[valid]) for train, valid in _checked(split, len(target))]
        if times is None:
            return pairs
        forward = []
        for number, (train, valid) in enumerate(_checked(pairs, len(target))):
            if times[train].max() > (start := times[valid].min()):
                raise StackerError(
                    f"Fold {number} trains on rows that are later than some of its valid rows. "
                    "Use a forward-only splitter such as TimeSeriesSplit, or leave time= out."
                )
            # A splitter that counts rows may cut through one time.
            forward.append((train[times[train] < start], valid))
        return forward

    def _by_time(self, times: np.ndarray) -> list[Pair]:
        """Time folds as an expanding window. Each fold validates its horizon, or up to the next fold's start."""
        starts = self._even_starts(times) if self.horizon is None else self._horizon_starts(times, self.horizon)
        ends = [start + self.horizon for start in starts] if self.horizon else [*starts[1:], times.max() + 1]
        return [
            (np.flatnonzero(times < start - self.gap), np.flatnonzero((times >= start) & (times < end)))
            for start, end in zip(starts, ends, strict=True)
        ]

    def _horizon_starts(self, times: np.ndarray, horizon: int) -> list[int]:
        n_times, needed = int(times.max()) + 1, self.n * horizon + self.gap + 1
        if n_times < needed:
            raise StackerError(
                f"{self.n} time folds with a horizon of {horizon} and a gap of {self.gap} need {needed} "
                f"distinct times, and there are {n_times}. Use fewer folds or a shorter horizon."
            )
        seasonal = self._seasonal_starts(n_times, horizon, self.season) if self.season else []
        return seasonal if len(seasonal) == self.n else list(range(n_times - self.n * horizon, n_times, horizon))

    def _seasonal_starts(self, n_times: int, horizon: int, season: int) -> list[int]:
        """Up to `n` starts that leave a year to train on: at test's season in the last three years, then the latest."""
        latest, earliest, starts = n_times - horizon, season + self.gap, list[int]()
        same_season = [n_times + self.gap - years * season for years in (1, 2, 3)]
        for start in (*same_season, *range(latest, earliest - 1, -1)):
            is_free = all(abs(start - other) >= horizon for other in starts)
            if len(starts) < self.n and earliest <= start <= latest and is_free:
                starts.append(start)
        return sorted(starts)

    def _even_starts(self, times: np.ndarray) -> list[int]:
        """The time at which each fold starts, for `n + 1` blocks of about equal rows."""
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
        return starts

    def _shuffled(self, target: Target, groups: np.ndarray | None) -> list[Pair]:
        from sklearn import model_selection as cv

        units, what = (len(target), "rows") if groups is None else (groups.max() + 1, "groups")
        if units < (2 if self.share else self.n):
            raise StackerError(f"{self.n} folds need at least {self.n} {what}, and there are {units}. Use fewer folds.")
        has_classes = target.task.kind in ("binary", "multiclass")
        if groups is not None and not self.share:
            deal = partial(_stratify_groups, target.codes) if has_classes else _deal_groups
            seeds = range(self.seed, self.seed + self.repeats)
            return [pair for seed in seeds for pair in pairs_of(deal(groups, self.n, seed))]
        sizes = np.bincount(target.codes) if has_classes else np.zeros(1)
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


class Splitter(Protocol):
    """A scikit-learn splitter."""

    def split(self, X: Any, y: Any, /) -> Iterable[Pair]: ...


FoldsLike = Folds | int | Splitter | Pairs


def split_rows(
    folds: Folds, target: Target, frame: pd.DataFrame
) -> tuple[Splits, np.ndarray | None, np.ndarray | None]:
    """The splits, with each row's group and time as a code where the folds respect one."""
    groups, times = folds._groups(frame), folds._times(frame)
    if folds.splitter is not None:
        pairs = folds._by_splitter(target, frame, groups, times)
    elif times is not None:
        pairs = folds._by_time(times)
    elif folds.column is not None:
        marks = _values(folds.column, frame, "fold")
        pairs = pairs_of(pd.factorize(marks.where(marks != -1), sort=True)[0])
    else:
        pairs = folds._shuffled(target, groups)
    pairs = _checked(pairs, len(target))
    if times is None and folds.splitter is not None:
        times = _times_behind(pairs, frame)
    return splits_of(pairs, len(target), groups, times, folds.seed), groups, times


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
        train, valid = (np.flatnonzero(rows) if rows.dtype == bool else np.sort(rows) for rows in map(np.asarray, pair))
        if not len(train) or not len(valid):
            raise StackerError(f"Fold {number} has no train rows or no valid rows. Give at least two folds.")
        if min(train[0], valid[0]) < 0 or max(train[-1], valid[-1]) >= n_rows:
            raise StackerError(f"Fold {number} names rows outside 0 to {n_rows - 1}. Give positions, not index labels.")
        if np.isin(valid, train).any():
            raise StackerError(f"Fold {number} trains on some of its valid rows, which leaks. Keep them apart.")
        checked.append((train.astype(np.intp), valid.astype(np.intp)))
    if not checked:
        raise StackerError("There are no folds. Give at least one split.")
    return checked


def _deal_groups(groups: np.ndarray, n: int, seed: int) -> np.ndarray:
    """Each row's fold. Groups are dealt back and forth from the largest, so folds get about equal rows."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(-sizes * np.random.default_rng(seed).uniform(0.8, 1.2, len(sizes)))
    turn = np.argsort(order) % (2 * n)
    return np.minimum(turn, 2 * n - 1 - turn)[codes]


def _stratify_groups(classes: np.ndarray, groups: np.ndarray, n: int, seed: int) -> np.ndarray:
    """Each row's fold, so that folds get about equal shares of each class and of the rows.

    scikit-learn's `StratifiedGroupKFold` has the same aim, but takes minutes on a few hundred thousand groups.
    """
    from scipy import sparse

    shares = sparse.csr_array((1 / np.bincount(classes)[classes], (groups, classes)))
    shares = sparse.hstack([shares, np.bincount(groups)[:, None] / len(groups)], format="csr")
    order = np.argsort(-shares.sum(axis=1) * np.random.default_rng(seed).uniform(0.8, 1.2, shares.shape[0]))
    large, small = order[:_PLACED_GROUPS], order[_PLACED_GROUPS:]
    folds, loads = np.empty(len(order), dtype=np.intp), np.zeros((n, shares.shape[1]))
    for group, share in zip(large, shares[large].toarray(), strict=True):
        folds[group] = (loads @ share).argmin()
        loads[folds[group]] += share
    main_class = np.zeros(len(order), dtype=np.intp)
    commonest_first = np.argsort(-np.bincount(classes)[classes], kind="stable")
    main_class[groups[commonest_first]] = classes[commonest_first]
    folds[small[np.argsort(main_class[small], kind="stable")]] = np.arange(len(small)) % n
    return folds[groups]


def _times_behind(pairs: list[Pair], frame: pd.DataFrame) -> np.ndarray | None:
    """Ranks in which each fold's train rows come before its valid rows: of a column, or of the rows in either order."""

    def orders() -> Iterator[pd.Series]:
        yield from (column for _, column in frame.items() if column.dtype.kind == "M")
        yield from (pd.Series(np.arange(len(frame)) * sign) for sign in (1, -1))
        yield from (column for _, column in frame.items() if column.dtype.kind in "iuf")

    for times in orders():
        if not times.hasnans and all(times.iloc[train].max() < times.iloc[valid].min() for train, valid in pairs):
            return pd.factorize(times, sort=True)[0]
    return None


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
    """Each fold as valid rows, with the others (or the earlier ones) as train rows.

    Rows with negative ids are only trained on.
    """
    folds = np.unique(ids[ids >= 0])
    return [(np.flatnonzero(ids < k if ordered else ids != k), np.flatnonzero(ids == k)) for k in folds]


def inner_pairs(table: Table, n: int, seed: int) -> list[Pair]:
    """Folds inside a table's rows. There are none if it holds a single group or time."""
    return [pair for pair in pairs_of(inner_ids(table, n, seed), table.times is not None) if len(pair[0])]


def splits_of(pairs: list[Pair], n_rows: int, groups: np.ndarray | None, times: np.ndarray | None, seed: int) -> Splits:
    """The pairs with their blend pairs. Each covered row goes to the first fold that validates it."""
    covered = valid_rows(pairs)
    if len(pairs) == 1:
        # A holdout is split again inside.
        inner_groups, inner_times = (None if codes is None else codes[covered] for codes in (groups, times))
        ids = _inner_ids(len(covered), inner_groups, inner_times, 5, seed)
    else:
        ids = np.zeros(len(covered), dtype=np.intp)
        for number, (_, valid) in reversed(list(enumerate(pairs))):
            ids[np.searchsorted(covered, valid)] = number
    blend_pairs = [(covered[train], covered[valid]) for train, valid in pairs_of(ids)]
    if times is not None:
        gap = min(times[valid].min() - times[train].max() for train, valid in pairs)
        blend_pairs = [(train[times[train] <= times[valid].min() - gap], valid) for train, valid in blend_pairs]
        # A blend cannot be fitted for the earliest rows, so no candidate is scored on them.
        blend_pairs = [pair for pair in blend_pairs if len(pair[0])] or blend_pairs
    return Splits(n_rows, tuple(pairs), tuple(blend_pairs), ordered=times is not None)
