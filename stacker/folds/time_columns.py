"""Finding the columns that may hold a time, however it is written, and putting them in order."""

import calendar
import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from stacker.forecasting.timeline import LABELLED_COUNT, NUMBER_FORMATS, dates_of_numbers, dates_of_texts

# Other numbers are not taken for times, since ids rise from train to test too.
_TIME_WORDS = re.compile(
    r"(date|time)(time|stamp)?|(day|week|month|quarter|year|hour|period|step|season)s?|year(month|week)|yyyymm|era|dt|ts|t|yr"
)
_MONTHS = {name.lower(): k for names in (calendar.month_abbr, calendar.month_name) for k, name in enumerate(names) if k}
# Values that are times whatever their column is called, such as d_17, Week 3 or Jan-24.
_TIME_LABEL = re.compile(rf"(d_|(day|week|month)[_ ]?)\d+|({'|'.join(_MONTHS)})-\d\d", re.IGNORECASE)
_MAX_TEXT_DATES = 20_000
# By name, a column's rows in train and in test.
ColumnPairs = dict[str, tuple[pd.Series, pd.Series]]


def name_words(name: str) -> list[str]:
    """The words of a name such as `WEEK_NUM` or `TransactionDT`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)]


def is_time_name(name: str) -> bool:
    return any(map(_TIME_WORDS.fullmatch, name_words(name)))


def find_times(columns: ColumnPairs, named: str | None = None) -> Iterator[tuple[str, np.ndarray]]:
    """Each column that may be a time, and each year with its month, week or quarter, as numbers. The finest is first.

    The numbers cover train's rows and then test's.

    named : a column that the user says is a time
    """
    times: dict[str, np.ndarray] = {}
    for name, pair in columns.items():
        is_named_time = name == named or is_time_name(name) or bool(_TIME_LABEL.fullmatch(str(pair[0].iloc[0])))
        has_year = re.search(r"(?<![\d.])(19|20)\d\d(\d{4})?(?!\d)", str(pair[0].iloc[0]))
        if is_named_time or has_year or pair[0].dtype.kind == "M":
            numbers = _as_numbers(pd.concat(pair, ignore_index=True), is_named_time)
            times |= {} if numbers is None else {name: numbers}
    by_words = {tuple(name_words(name)): name for name in times}
    for words in [words for words in by_words if "year" in words]:
        for units in (["month", "day"], ["month"], ["week"], ["quarter"]):
            others = [tuple(unit if word == "year" else word for word in words) for unit in units]
            if all(other in by_words for other in others):
                names = [by_words[each] for each in (words, *others)]
                ranks = pd.DataFrame({name: times[name] for name in names}).groupby(names).ngroup()
                times[", ".join(names)] = ranks.to_numpy(float)
    dates = {name for name, (train, _) in columns.items() if train.dtype.kind == "M"}
    yield from sorted(times.items(), key=lambda item: (item[0] not in dates, -len(pd.unique(item[1]))))


def times_written_in(frame: pd.DataFrame, name: str) -> np.ndarray | None:
    """As numbers, the times in a column of text, or in the columns of a name such as "year, month"; else `None`."""
    parts = [name] if name in frame else name.split(", ")
    if not all(part in frame for part in parts) or (name in frame and frame[name].dtype.kind != "O"):
        return None
    return dict(find_times({part: (frame[part], frame[part].iloc[:0]) for part in parts}, name)).get(name)


def _as_numbers(column: pd.Series, is_named_time: bool) -> np.ndarray | None:
    """A time column as numbers in its order and at its spacing; `None` for any other column."""
    if column.dtype.kind == "M":
        return ((column - column.min()) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    if column.dtype.kind in "iuf":
        for spelling, (low, high) in NUMBER_FORMATS.items():
            if (is_named_time or spelling == "%Y%m%d") and column.dropna().between(low, high).all():
                dates = dates_of_numbers(column, spelling)
                if dates.count() == column.count():
                    return _as_numbers(dates, True)
        return column.to_numpy(float, na_value=np.nan) if is_named_time else None
    codes, values = pd.factorize(column)
    order = _order_of_texts(pd.Series(values.astype(str), dtype=object), is_named_time)
    return None if order is None else np.append(order, np.nan)[codes]


def _order_of_texts(texts: pd.Series, is_named_time: bool) -> np.ndarray | None:
    """Numbers for the names of months, periods such as 2021-W07 or d_7, or dates that the schema left as text."""
    if not 0 < len(texts) <= _MAX_TEXT_DATES:
        return None
    if texts.str.lower().isin(_MONTHS).all():
        return texts.str.lower().map(_MONTHS).to_numpy(float)
    periods = texts.str.extract(r"^(\d{4})\D{1,2}(\d{1,2})$").astype(float)
    if is_named_time and periods.notna().all(axis=None):
        return periods.groupby([0, 1]).ngroup().to_numpy(float)
    words, counts = (part for _, part in texts.str.extract(LABELLED_COUNT).items())
    if is_named_time and words.nunique(dropna=False) == 1 and counts.notna().all():
        return counts.to_numpy(float)
    if texts.str.isdigit().all():
        return _as_numbers(texts.astype(float), is_named_time)
    with warnings.catch_warnings(action="ignore"):
        # A few first, since parsing each text on its own is slow.
        for some in (texts.head(5), texts):
            if (dates := dates_of_texts(some)).hasnans:
                return None
    return _as_numbers(dates, True)
