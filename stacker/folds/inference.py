"""How test differs from train, and the folds that imitate that difference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import log
from stacker.data import Dataset, read_frame
from stacker.data.duplicates import row_codes
from stacker.folds.splitting import Folds

# A number is taken for a time only if a word of its name says so, since ids rise from train to test too.
_TIME_WORDS = re.compile(
    r"(date|time)(time|stamp)?|(day|week|month|quarter|year|hour|period|step|season)s?|era|dt|ts|t|yr"
)
_PERIOD = r"\d{4}\D{0,2}\d{1,2}"
_FILLERS = [0, -1, -99, -999, -9999]
_MIN_TIME_FOLDS, _MIN_GROUPS, _SAMPLE_ROWS = 3, 3, 20_000


@dataclass(frozen=True)
class InferredFolds:
    """Folds, the reason for them, and the columns that their `group` or `time` was made from."""

    folds: Folds
    reason: str = ""
    names: dict[str, str] = field(default_factory=dict)


def imitate_test(dataset: Dataset, plain: Folds, is_n_fixed: bool) -> InferredFolds:
    """Time folds if test is later, group folds if it holds other entities or none of train's copies, else `plain`.

    Unless `is_n_fixed`, there may be fewer folds than `plain.n`.
    """
    if len(dataset.test) < 3:
        return InferredFolds(plain)
    for name, train, test in _times(dataset):
        if _is_later(train, test):
            folds = horizon_folds(plain, train, test, is_n_fixed)
            return InferredFolds(folds, f"test is later than train in {name!r}", {"time": name})
    if group := _entity(dataset.train, dataset.test):
        n_groups, why = dataset.train[group].nunique(), f"test holds other values of {group!r} than train"
        return InferredFolds(
            replace(plain, n=_possible(plain.n, n_groups, is_n_fixed), group=group), why, {"group": group}
        )
    codes, test_codes = map(pd.Series, row_codes(dataset.train, dataset.test))
    if _is_new(codes, test_codes, min_repeated=0.01) and codes.nunique() >= plain.n:
        why = f"{codes.duplicated().sum():,} rows of train are copies, which test does not share"
        return InferredFolds(replace(plain, group=codes.to_numpy()), why, {"copies": "together"})
    return InferredFolds(plain)


def _possible(n: int, max_n: int, is_n_fixed: bool) -> int:
    if is_n_fixed and n > max_n:
        log.warning("Only %d of the %d folds asked for can imitate the test split.", max_n, n)
    return min(n, max_n)


def time_folds(dataset: Dataset, folds: Folds, is_n_fixed: bool) -> Folds:
    """Folds by a column that the user named, with test's horizon if test is later in it."""
    for name, train, test in _times(dataset, folds.time):
        if name == folds.time and not np.isnan(train).any() and _is_later(train, test):
            return replace(horizon_folds(folds, train, test, is_n_fixed), time=name)
    return folds


def horizon_folds(plain: Folds, train: np.ndarray, test: np.ndarray, is_n_fixed: bool) -> Folds:
    """Folds that start as long after their train rows as test does, and last as long, as far as history allows."""
    times = np.unique(train[~np.isnan(train)])
    # Rows without a time are only trained on.
    filled = np.nan_to_num(train, nan=times[0])
    if len(times) == 2:
        _possible(plain.n, 1, is_n_fixed)
        return replace(plain, time=filled, share=float((filled == times[1]).mean()))
    step = (times[-1] - times[0]) / (len(times) - 1)
    first, last = np.nanquantile(test, [0.001, 0.999], method="nearest")
    if (n_test_times := len(np.unique(test[test > times[-1]]))) and last - times[-1] < 1.5 * n_test_times * step:
        first = times[-1] + step  # Test goes on where train ends, however unevenly times are spaced.
    gap = int(np.clip(round((first - times[-1]) / step) - 1, 0, len(times) // 8))
    horizon, usable = max(1, round((last - first) / step) + 1), len(times) - gap
    # The first fold trains on at least one horizon.
    n = plain.n if is_n_fixed else int(np.clip(usable / (0.95 * horizon) - 1, _MIN_TIME_FOLDS, Folds.n))
    n = _possible(n, usable - 1, is_n_fixed)
    horizon = max(1, min(horizon, usable // (n + 1)))
    return replace(plain, n=n, time=filled, gap=gap, horizon=horizon)


def _times(dataset: Dataset, named: Any = None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each column that may be a time, as numbers in train and in test. Dates come first, and then finer times."""
    pairs = {name: (dataset.train[name], dataset.test[name]) for name in dataset.train}
    n_train, name = len(dataset.train), dataset.id_name
    if name and (name == named or _is_time_name(name) or _has_dates(dataset.train_ids)):
        ids = typed_ids(np.concatenate([dataset.train_ids, dataset.test_ids]))
        pairs[name] = ids[:n_train], ids[n_train:]
    found, parts = [], {}
    for name, (train, test) in pairs.items():
        is_date = train.dtype.kind == "M"
        if (is_date or name == named or _is_time_name(name)) and (both := _as_numbers(train, test)) is not None:
            found.append((not is_date, name, both))
            parts[name.lower()] = name, both
    if {"year", "month"} <= parts.keys():
        used = {part: days for part, days in (("year", 372), ("month", 31), ("day", 1)) if part in parts}
        days = sum(parts[part][1] * days for part, days in used.items())
        found.append((True, ", ".join(parts[part][0] for part in used), np.asarray(days)))
    for _, name, both in sorted(found, key=lambda entry: (entry[0], -len(pd.unique(entry[2][:n_train])))):
        yield name, both[:n_train], both[n_train:]


def typed_ids(ids: Any) -> pd.Series:
    """Ids as dates or numbers, if they all are."""
    typed = read_frame(pd.DataFrame({"id": np.asarray(ids)}))["id"]
    numbers = typed if typed.dtype.kind == "M" else pd.to_numeric(typed, errors="coerce")
    return numbers if numbers.notna().all() else typed


def _has_dates(ids: np.ndarray) -> bool:
    """Judged by a sample. One whose day and month cannot be told apart holds dates too."""
    return all(re.search(r"\d\d?[-/.]\w{1,3}[-/.]\d\d", text) for text in ids[:: 1 + len(ids) // 20])


def _is_time_name(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)
    return any(_TIME_WORDS.fullmatch(word.lower()) for word in words)


def _as_numbers(train: pd.Series, test: pd.Series) -> np.ndarray | None:
    """Dates, numbers, or periods such as 2020Q3 and 2021-W07, in their order."""
    both = pd.concat([train, test], ignore_index=True)
    if both.dtype.kind == "M":
        return ((both - both.min()) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    if both.dtype.kind in "iuf":
        return both.to_numpy(float, na_value=np.nan)
    periods = [str(value) for value in both.dropna().unique()]
    if not periods or not all(re.fullmatch(_PERIOD, period) for period in periods):
        return None
    periods.sort(key=lambda period: (period[:4], int(re.sub(r"\D", "", period[4:]))))
    return both.astype(object).map({period: rank for rank, period in enumerate(periods)}).to_numpy(float)


def _is_later(train: np.ndarray, test: np.ndarray) -> bool:
    """Whether test starts about where train ends, or after. A few stray times do not count."""
    known, new = train[~np.isnan(train)], test[~np.isnan(test)]
    if len(known) < 0.8 * len(train) or len(new) < max(3, 0.8 * len(test)) or len(pd.unique(known)) < 2:
        return False
    end = np.quantile(known, 0.99, method="higher")
    return bool((new >= end).mean() >= 0.9 and (new > end).mean() >= 0.5)


def _entity(train: pd.DataFrame, test: pd.DataFrame) -> str | None:
    """The column whose values repeat in train and are most surely new in test; of nested ones, the coarsest."""
    found = {}
    some_train, some_test = train.iloc[:: 1 + len(train) // _SAMPLE_ROWS], test.iloc[:: 1 + len(test) // 300]
    for name in train:
        column = some_train[name]
        is_measure = column.dtype.kind == "f" and np.any(column.to_numpy(float, na_value=0) % 1 > 0)
        if is_measure or _are_in(some_test[name], column).mean() > 0.5:
            continue
        known, new = _plainly(train[name]), _plainly(test[name])
        sizes = known.value_counts()
        is_usable = len(sizes) >= _MIN_GROUPS and sizes.iloc[0] < 0.7 * len(train) and len(known) > 0.5 * len(train)
        if is_usable and _is_new(known, new, min_repeated=0.5):
            found[name] = round(float(_are_in(new, known).mean()), 1), len(sizes)
    return min(found, key=found.__getitem__, default=None)


def _are_in(values: pd.Series, others: pd.Series) -> np.ndarray:
    """As `values.isin(others)`, which is slow on text."""
    codes = pd.factorize(pd.concat([others, values]), use_na_sentinel=False)[0]
    return codes[len(others) :] <= codes[: len(others)].max(initial=-1)


def _plainly(column: pd.Series) -> pd.Series:
    """The filled values. Text that differs only in letter case or outer spaces names one entity."""
    column = column.dropna()
    return column.astype(str).str.strip().str.casefold() if column.dtype.kind == "O" else column


def _is_new(train: pd.Series, test: pd.Series, min_repeated: float) -> bool:
    """Whether test shares far fewer of train's values than it would after a shuffle.

    After a shuffle, a test row finds its value in train as often as a training row finds its own in the others.
    """
    from scipy.special import bdtr

    repeated, n_shared = train.duplicated(keep=False).mean(), int(_are_in(test, train).sum())
    is_fewer = repeated >= min_repeated and n_shared < 0.5 * repeated * len(test)
    return bool(is_fewer and len(test) >= 10 and bdtr(n_shared, len(test), repeated) < 1e-5)


def empty_in_test(train: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    """The columns that train fills and test does not: models would lean on what test lacks, and CV would not show it.

    Test may hold nothing there, a filler such as 0 or -999, or values for its first rows only, as a lag does.
    """
    if len(test) < 5:
        return []
    in_train, in_test = train.notna().mean(), test.notna().mean()
    is_sure = (1 - in_train) ** len(test) < 1e-5
    is_empty = (is_sure & (in_test == 0)) | ((in_train - in_test > 0.5) & (len(test) >= 20))
    numbers = test.select_dtypes("number")
    for name in numbers.columns[numbers.head(20).isin(_FILLERS).sum() == 20]:
        if (test[name] == (filler := test[name].iloc[0])).all():
            is_empty[name] |= (train[name] == filler).mean() < 0.5 and train[name].nunique() > 31
    return [name for name in train if is_empty[name]]
