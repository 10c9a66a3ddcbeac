"""How test differs from train, and the folds that imitate that difference."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import log
from stacker.data import Dataset, read_frame
from stacker.data.duplicates import row_codes
from stacker.folds.splitting import Folds
from stacker.folds.time_columns import ColumnPairs, find_times, is_time_name, name_words
from stacker.forecasting.panel import infer_panel
from stacker.forecasting.timeline import YEAR

_ENTITY_WORDS = {"id", "group", "subject", "patient", "user", "customer"}
_FILLERS = [0, -1, -99, -999, -9999]
_MIN_TIME_FOLDS, _MIN_GROUPS, _SAMPLE_ROWS = 3, 3, 20_000
_MIN_YEARS, _MANY_ROWS = 1.4, 500_000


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
    columns, n_train = _columns(dataset), len(dataset.train)
    for name, why, times in _later_times(columns, n_train):
        folds = horizon_folds(plain, times[:n_train], times[n_train:], is_n_fixed, _years(dataset, name, plain))
        return InferredFolds(folds, why, {"time": name})
    for name, why, groups in _entities(columns, dataset):
        n = _possible(plain.n, groups.nunique(), is_n_fixed)
        return InferredFolds(replace(plain, n=n, group=groups), why, {"group": name})
    # A name or a second id would hide the copies.
    shared = [name for name, column in dataset.train.items() if not _is_serial(column)]
    codes, test_codes = map(pd.Series, row_codes(dataset.train[shared], dataset.test[shared]))
    if _is_new(codes, test_codes, min_repeated=0.01) and codes.nunique() >= plain.n:
        why = f"{codes.duplicated().sum():,} rows of train are copies, which test does not share"
        return InferredFolds(replace(plain, group=codes.to_numpy()), why, {"copies": "together"})
    return InferredFolds(plain)


def _is_serial(column: pd.Series) -> bool:
    return column.dtype.kind in "iuO" and column.head(2000).is_unique and column.is_unique


def _columns(dataset: Dataset, named: str | None = None) -> ColumnPairs:
    """The features, an id that may be a time, and the ends of an id such as `P12_3`."""
    columns, name = {str(name): (dataset.train[name], dataset.test[name]) for name in dataset.train}, dataset.id_name
    n_train, from_id = len(dataset.train), {}
    some = pd.Series(dataset.train_ids[:: 1 + len(dataset.train) // 20], dtype=str)
    if name and not dataset.key and (name == named or is_time_name(name) or not some.str.isdigit().all()):
        ids = pd.Series(np.concatenate([dataset.train_ids, dataset.test_ids]), dtype=str)
        if some.str.contains(r"\w[_|]\w").all():
            cuts = {"start": r"[_|].*", "stem": r"[_|][^_|]*$", "end": r".*[_|]"}
            from_id = {f"{end} of {name}": ids.str.replace(cut, "", regex=True) for end, cut in cuts.items()}
        elif name == named or is_time_name(name) or some.str.contains(r"\d[-/.]\w{1,3}[-/.]\d\d").all():
            from_id = {name: typed_ids(ids)}
    return columns | {name: (both.iloc[:n_train], both.iloc[n_train:]) for name, both in from_id.items()}


def _possible(n: int, max_n: int, is_n_fixed: bool) -> int:
    if is_n_fixed and n > max_n:
        log.warning("Only %d of the %d folds asked for can imitate the test split.", max_n, n)
    return min(n, max_n)


def time_folds(dataset: Dataset, folds: Folds, is_n_fixed: bool) -> Folds:
    """Folds by a column that the user named, with test's horizon if test is later in it."""
    n_train, name = len(dataset.train), str(folds.time)
    times = dict(find_times(_columns(dataset, name), name)).get(name)
    if times is not None and not np.isnan(times[:n_train]).any() and _is_later(times[:n_train], times[n_train:]):
        years = _years(dataset, name, folds)
        return replace(horizon_folds(folds, times[:n_train], times[n_train:], is_n_fixed, years), time=name)
    return folds


def _years(dataset: Dataset, time: str, folds: Folds) -> float | None:
    """How many years train spans, if the data is a forecast of series."""
    panel = infer_panel(dataset, time, folds.series)
    if panel is None or panel.timeline.year is None:
        return None
    return float(np.nanmax(panel.timeline.steps(dataset.train)) + 1) * panel.timeline.step / YEAR


def horizon_folds(plain: Folds, train: np.ndarray, test: np.ndarray, is_n_fixed: bool, years: float | None) -> Folds:
    """Folds that start as long after their train rows as test does, and last as long, as far as history allows.

    years : how many train spans, for a forecast with a yearly season
    """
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
    if years and (season := round(len(times) / years)) > 1 and usable >= _MIN_YEARS * season:
        return _backtests(replace(plain, time=filled, gap=gap, horizon=horizon, season=season), usable, is_n_fixed)
    # The first fold trains on at least one horizon.
    n = plain.n if is_n_fixed else int(np.clip(usable / (0.95 * horizon) - 1, _MIN_TIME_FOLDS, Folds.n))
    n = _possible(n, usable - 1, is_n_fixed)
    horizon = max(1, min(horizon, usable // (n + 1)))
    return replace(plain, n=n, time=filled, gap=gap, horizon=horizon)


def _backtests(folds: Folds, n_times: int, is_n_fixed: bool) -> Folds:
    """Folds that all train on a year or more, since a member that needs last year cannot be judged on less.

    There are as many as fit after two years, within limits. If not even two fit after one year, they are shortened.
    """
    assert folds.season and folds.horizon and folds.time is not None
    spare, n = n_times - folds.season, folds.n
    if not is_n_fixed:
        max_n = Folds.n if np.size(folds.time) < _MANY_ROWS else _MIN_TIME_FOLDS
        n = int(np.clip((spare - folds.season) // folds.horizon, _MIN_TIME_FOLDS, max_n))
        n = 2 if spare // folds.horizon == 2 else n
    n = _possible(n, max(2, spare), is_n_fixed)
    return replace(folds, n=n, horizon=max(1, min(folds.horizon, spare // n)))


def _later_times(columns: ColumnPairs, n_train: int) -> Iterator[tuple[str, str, np.ndarray]]:
    """The name, reason and values of each time in which test is later: overall, or else within each series."""
    found = list(find_times(columns))
    for name, times in found:
        if _is_later(times[:n_train], times[n_train:]):
            yield name, f"test is later than train in {name!r}", times
    for name, times in found[:1]:
        for series, pair in columns.items():
            if series == name or _is_measure(pair[0]) or pair[0].head(_SAMPLE_ROWS).is_unique:
                continue
            codes = pd.factorize(pd.concat(pair))[0]
            since_end = times - pd.Series(times[:n_train]).groupby(codes[:n_train]).max().reindex(codes).to_numpy()
            is_after = len(times) - n_train >= 20 and (since_end[n_train:] > 0).mean() >= 0.9
            if is_after and _is_later(since_end[:n_train], since_end[n_train:]):
                yield name, f"test is later than train in {name!r} for each {series!r}", since_end


def typed_ids(ids: Any) -> pd.Series:
    """Ids as dates or numbers, if they all are."""
    typed = read_frame(pd.DataFrame({"id": np.asarray(ids)}))["id"]
    numbers = typed if typed.dtype.kind == "M" else pd.to_numeric(typed, errors="coerce")
    return numbers if numbers.notna().all() else typed


def _is_later(train: np.ndarray, test: np.ndarray) -> bool:
    """Whether test starts about where train ends, or after. A few stray times do not count."""
    known, new = train[~np.isnan(train)], test[~np.isnan(test)]
    if len(known) < 0.8 * len(train) or len(new) < max(3, 0.8 * len(test)) or len(pd.unique(known)) < 2:
        return False
    end = np.quantile(known, 0.99, method="higher")
    return bool((new >= end).mean() >= 0.9 and (new > end).mean() >= 0.5)


def _is_measure(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool(np.any(column.head(_SAMPLE_ROWS).to_numpy(float, na_value=0) % 1 > 0))


def _entities(columns: ColumnPairs, dataset: Dataset) -> Iterator[tuple[str, str, pd.Series]]:
    """The name, reason and values of each column to group by. The most surely new is first, and then the coarsest."""
    found, n_train = {}, len(dataset.train)
    for name, (train, test) in columns.items():
        if _is_measure(train):
            continue
        if _are_in(test.iloc[:: 1 + len(test) // 300], train.iloc[:: 1 + n_train // _SAMPLE_ROWS]).mean() > 0.5:
            continue
        known, new = _plainly(train), _plainly(test)
        sizes = known.value_counts()
        is_usable = len(sizes) >= _MIN_GROUPS and sizes.iloc[0] < 0.7 * n_train and len(known) > 0.5 * n_train
        if is_usable and _is_new(known, new, min_repeated=0.5):
            found[name] = round(float(_are_in(new, known).mean()), 1), len(sizes)
    for name in sorted(found, key=found.__getitem__):
        yield name, f"test holds other values of {name!r} than train", columns[name][0]
    # Test cannot show whether it shares an entity that it does not name, so the stricter folds are taken.
    for name in dataset.train_only:
        column = dataset.train_only[name]
        if (
            _ENTITY_WORDS & {*name_words(name)}
            and column.nunique() >= 10
            and column.dropna().duplicated().sum() > n_train / 2
        ):
            yield name, f"only train has {name!r}, whose values repeat", column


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

    Test may hold nothing there, a filler, or values for its first rows only, as a lag does.
    """
    if len(test) < 5:
        return []
    in_train, in_test = train.notna().mean(), test.notna().mean()
    is_sure = (1 - in_train) ** len(test) < 1e-5
    is_empty = (is_sure & (in_test == 0)) | ((in_train - in_test > 0.5) & (len(test) >= 20))
    return [name for name in train if is_empty[name] or (len(test) >= 20 and _is_filled_in(train[name], test[name]))]


def _is_filled_in(train: pd.Series, test: pd.Series) -> bool:
    """Whether test holds little but a filler: a marker, train's mean or median, or a text that train lacks."""
    is_last = (test == (filler := test.iloc[-1])) if pd.notna(test.iloc[-1]) else np.zeros(1, dtype=bool)
    if is_last.sum() < 0.9 * len(test) or (train == filler).sum() > 0.4 * len(train):
        return False
    if train.dtype.kind not in "iuf":
        return train.dtype.kind == "O" and not (train == filler).any() and not is_time_name(str(train.name))
    is_centre = min(abs(filler - train.mean()), abs(filler - train.median())) < 0.05 * train.std()
    return bool(train.nunique() > 31 and (filler in _FILLERS or is_centre))
