"""Dates that databases write for "never" or "not known", such as 9999-12-31."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import ArrowColumn, is_text, null_where

_YEAR = r"(000[01]|2999|4712|8888|[3-9](000|999))"
_WRITTEN = rf"^\s*({_YEAR}[-/.]\d\d?[-/.]\d\d?|(\d\d?|\pL{{3,9}})[-/. ](\d\d?|\pL{{3,9}}),?[-/. ]{_YEAR})\s*($|[ T])"
_FIRST, _LAST = datetime(1000, 1, 2), datetime(2999, 1, 1)
# The ends of the calendars of pandas, SQL Server, Excel and Unix, and round ends. These may be real dates too.
_USUAL = np.array(
    ["1677-09-21", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01", "1970-01-01"]
    + [f"{year}-{day}" for year in (2099, 2100, 2199, 2200) for day in ("01-01", "12-31")]
    + ["2079-06-06", "2262-04-11"],
    dtype="datetime64[D]",
)
_FAR = np.timedelta64(20 * 365, "D")


def find_placeholders(dates: ArrowColumn) -> tuple[str, ...]:
    """The usual placeholder days that lie over 20 years outside all the other dates."""
    days = np.asarray(pc.unique(without_placeholders(dates).cast(pa.date32(), safe=False)).drop_null())
    usual, real = np.intersect1d(days, _USUAL), np.setdiff1d(days, _USUAL)
    if not len(real):
        return ()
    return tuple(str(day) for day in usual if not real[0] - _FAR <= day <= real[-1] + _FAR)


def without_placeholders(cells: ArrowColumn, days: Sequence[str] = ()) -> ArrowColumn:
    """Text or timestamps, null for dates in impossible years; timestamps also on these `days`."""
    if is_text(cells):
        return null_where(pc.match_substring_regex(cells, _WRITTEN), cells)
    named = pc.is_in(cells.cast(pa.date32(), safe=False), pa.array(days, pa.string()).cast(pa.date32()))
    return null_where(pc.or_(named, pc.or_(pc.less(cells, _FIRST), pc.greater_equal(cells, _LAST))), cells)
