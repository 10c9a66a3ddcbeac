"""Dates from text, and placeholders such as 9999-12-31. pandas parses them; the patterns decide what it is given.

Left to itself, pandas reads codes such as `1.2.10` as dates, and swaps day and month from one row to the next.
Its `guess_datetime_format` knows neither two-digit years nor all 12-hour times.
"""

import warnings
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.arrow_columns import ArrowColumn, count, distinct, is_text, matching

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(,?[ T]\d{1,2}:\d\d.*)?$"
_YEAR_FIRST = rf"^[12]\d{{3}}([-/.]\d\d?[-/.]\d\d?{_TIME}|\d{{4}}T\d{{4}}.*|-\d\d$)"
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.]([12]\d{{3}}){_TIME}"
_NAMED_MONTH = rf"(?i)^([a-z]+,? )?(\d\d?[-/ ]{_MONTH}[-/ ,]+(\d\d)?\d\d|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}){_TIME}"
_SHORT_YEAR = r"^(\d\d?/\d\d?/|\d\d\.\d\d\.)({})($| \d)"

_NEVER = r"(000[01]|2999|4712|8888|[3-9](000|999))"
# Not `\pL`, which takes milliseconds to compile for each column.
_WORD = r"[^\d\s./-]{3,9}"
_NO_DATE = rf"^\s*({_NEVER}[-/.]\d\d?[-/.]\d\d?|(\d\d?|{_WORD})[-/. ](\d\d?|{_WORD}),?[-/. ]{_NEVER})\s*($|[ T])"
_FIRST, _LAST = datetime(1000, 1, 2), datetime(2999, 1, 1)
# The ends of the calendars of pandas, SQL Server, Excel and Unix, and round ends. These may be real dates too.
_CALENDAR_ENDS = np.array(
    ["1677-09-21", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01", "1970-01-01"]
    + [f"{year}-{day}" for year in (2099, 2100, 2199, 2200) for day in ("01-01", "12-31")]
    + ["2079-06-06", "2262-04-11"],
    dtype="datetime64[D]",
)
_FAR = np.timedelta64(20 * 365, "D")


def looks_like_dates(text: ArrowColumn) -> bool:
    """Whether most values are spelled like dates."""
    shapes = "|".join(f"(?:{shape})" for shape in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH))
    return 2 * count(matching(_with_century(text), shapes)) > count(text)


def day_comes_first(text: ArrowColumn, known: bool | None, where: str) -> bool | None:
    """Whether `01/02/2024` is in February here; `None` if no date is spelled so. Ambiguity is refused.

    `known` is the order that train had, if any.
    """
    text = matching(_with_century(pc.unique(text)), _YEAR_LAST).drop_null()
    first, second = (pc.replace_substring_regex(text, _YEAR_LAST, group).cast(pa.int8()) for group in (r"\1", r"\2"))
    proofs = {
        True: text.filter(pc.and_(pc.greater(first, 12), pc.less_equal(second, 12))),
        False: text.filter(pc.and_(pc.greater(second, 12), pc.less_equal(first, 12))),
    }
    orders = {order for order, proof in proofs.items() if len(proof)} | ({known} - {None})
    fix = "Write dates year first, as in 2024-02-01, or pass a frame with the column already parsed."
    if len(orders) > 1:
        example = proofs[not known][0].as_py()
        raise StackerError(f"{where} holds {example!r}, but other dates have day and month the other way round. {fix}")
    if orders:
        return orders.pop()
    # Dates with dots are written day first wherever they are in use.
    unclear = text.filter(pc.and_(pc.not_equal(first, second), pc.invert(pc.match_substring_regex(text, r"^\d+\."))))
    if len(unclear):
        raise StackerError(f"{where} holds {unclear[0].as_py()!r}, and no date tells the day from the month. {fix}")
    return True if count(matching(text, r"^\d+\.")) else None


def parse_dates(text: ArrowColumn, day_first: bool | None) -> pa.Array:
    """Parse as timestamps in UTC, with null for what is no date."""
    text, positions = distinct(text)
    order = r"\3-\1-\2\4" if day_first is False else r"\3-\2-\1\4"
    text = pc.replace_substring_regex(_with_century(text), _YEAR_LAST, order)
    dates = _to_datetime(matching(text, _YEAR_FIRST), "ISO8601")
    # The slow parser would swap a month above 12 with the day, so it gets only month names and 12-hour times.
    wordy = matching(text, rf"(?:{_NAMED_MONTH})|(?i:^\d{{4}}[-/.](0?\d|1[0-2])[-/.].*:.*([ap]m|utc|gmt)$)")
    return (pc.coalesce(dates, _to_datetime(wordy, "mixed")) if count(wordy) else dates).take(positions)


def _to_datetime(text: pa.Array, date_format: str) -> pa.Array:
    # pandas 2 lends a value's offset to the values after it that have none, so the two are parsed apart.
    has_offset = pc.match_substring_regex(text, r"\d[ T]\d.*(Z|[-+]\d\d(:?\d\d)?)$")
    halves = []
    for wanted in (has_offset, pc.invert(has_offset)):
        values = pc.if_else(wanted, text, None).to_numpy(zero_copy_only=False)
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(values, format=date_format, utc=True, errors="coerce", cache=False)
        halves.append(pa.array(parsed.tz_localize(None)).cast(pa.timestamp("us"), safe=False))
    return pc.coalesce(*halves)


def _with_century(text: ArrowColumn) -> ArrowColumn:
    """Expand two-digit years as POSIX does: 69 is 1969 and 68 is 2068."""
    for years, century in ((r"69|[7-9]\d", "19"), (r"\d\d", "20")):
        text = pc.replace_substring_regex(text, _SHORT_YEAR.format(years), rf"\1{century}\2\3")
    return text


def find_placeholders(dates: ArrowColumn) -> tuple[str, ...]:
    """The usual placeholder days that lie over 20 years outside all the other dates."""
    days = np.asarray(pc.unique(without_placeholders(dates).cast(pa.date32(), safe=False)).drop_null())
    usual, real = np.intersect1d(days, _CALENDAR_ENDS), np.setdiff1d(days, _CALENDAR_ENDS)
    if not len(real):
        return ()
    return tuple(str(day) for day in usual if not real[0] - _FAR <= day <= real[-1] + _FAR)


def without_placeholders(column: ArrowColumn, days: Sequence[str] = ()) -> ArrowColumn:
    """Set dates in impossible years to null, in text or timestamps. Timestamps also lose these `days`."""
    if is_text(column):
        return pc.if_else(pc.match_substring_regex(column, _NO_DATE), None, column)
    named = pc.is_in(column.cast(pa.date32(), safe=False), pa.array(days, pa.string()).cast(pa.date32()))
    return pc.if_else(pc.or_(named, pc.or_(pc.less(column, _FIRST), pc.greater_equal(column, _LAST))), None, column)
