"""Dates from text. Times with an offset become UTC."""

import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.arrow_columns import ArrowColumn, by_value, count, matching

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(,?[ T]\d{1,2}:\d\d.*)?$"
_YEAR_FIRST = rf"^[12]\d{{3}}([-/.]\d\d?[-/.]\d\d?{_TIME}|\d{{4}}T\d{{4}}.*|-\d\d$)"
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.]([12]\d{{3}}){_TIME}"
_NAMED_MONTH = rf"(?i)^([a-z]+,? )?(\d\d?[-/ ]{_MONTH}[-/ ,]+(\d\d)?\d\d|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}){_TIME}"
_SHORT_YEAR = r"^(\d\d?/\d\d?/|\d\d\.\d\d\.)({})($| \d)"


def looks_like_dates(text: ArrowColumn) -> bool:
    """Whether most cells have the shape of a date."""
    shapes = "|".join(f"(?:{shape})" for shape in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH))
    return 2 * count(matching(_with_century(text), shapes)) > count(text)


def day_comes_first(text: ArrowColumn, known: bool | None, where: str) -> bool | None:
    """How to read `01/02/2024` in this column; `None` if nothing is spelled so. It must not contradict `known`."""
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
    """Timestamps; null where a cell is no date."""
    return by_value(text, lambda values: _parse(values, day_first))


def _parse(text: pa.Array, day_first: bool | None) -> pa.Array:
    order = r"\3-\1-\2\4" if day_first is False else r"\3-\2-\1\4"
    text = pc.replace_substring_regex(_with_century(text), _YEAR_LAST, order)
    year_first = matching(text, _YEAR_FIRST)
    dates = _to_datetime(year_first, "ISO8601")
    # The slow parser would swap a month above 12 with the day, so it gets only month names and 12-hour times.
    wordy = matching(text, rf"(?:{_NAMED_MONTH})|(?i:^\d{{4}}[-/.](0?\d|1[0-2])[-/.].*:.*([ap]m|utc|gmt)$)")
    return pc.coalesce(dates, _to_datetime(wordy, "mixed")) if count(wordy) else dates


def _to_datetime(text: pa.Array, layout: str) -> pa.Array:
    # pandas 2 lends a value's offset to the values after it that have none, so the two are parsed apart.
    has_offset = pc.match_substring_regex(text, r"\d[ T]\d.*(Z|[-+]\d\d(:?\d\d)?)$")
    halves = []
    for wanted in (has_offset, pc.invert(has_offset)):
        values = pc.if_else(wanted, text, pa.scalar(None, pa.string())).to_numpy(zero_copy_only=False)
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(values, format=layout, utc=True, errors="coerce", cache=False)
        halves.append(pa.array(parsed.tz_localize(None)).cast(pa.timestamp("us"), safe=False))
    return pc.coalesce(*halves)


def _with_century(text: ArrowColumn) -> ArrowColumn:
    """Two-digit years as POSIX reads them: 69 is 1969 and 68 is 2068."""
    for years, century in ((r"69|[7-9]\d", "19"), (r"\d\d", "20")):
        text = pc.replace_substring_regex(text, _SHORT_YEAR.format(years), rf"\1{century}\2\3")
    return text
