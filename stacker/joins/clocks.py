"""When a row or an event happened, on a scale that the main table and its side tables share."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from stacker.data.arrow_columns import ArrowColumn, count, is_numeric, to_floats
from stacker.folds.time_columns import is_time_name, name_words
from stacker.joins.keyed_table import KeyedTable

Unit = Literal["date", "yyyymmdd", "seconds", "milliseconds", "number"]
_PER_DAY = {"date": 86_400e6, "seconds": 86_400, "milliseconds": 86_400e3}
_RANGES: dict[Unit, tuple[float, float]] = {
    "yyyymmdd": (19000101, 21001231),
    "seconds": (5e8, 4e9),
    "milliseconds": (5e11, 4e12),
}
_ANY_UNIT = {"time", "timestamp", "datetime", "ts", "t", "dt", "date"}


@dataclass(frozen=True)
class TimeColumn:
    """A column of times, and how it spells them. All but plain numbers are read as days since 1970."""

    column: str
    unit: Unit

    @classmethod
    def of(cls, name: str, column: ArrowColumn) -> "TimeColumn | None":
        if pa.types.is_timestamp(column.type):
            return cls(name, "date")
        if not is_numeric(column) or not count(column):
            return None
        low, high = np.nanmin(values := to_floats(column)), np.nanmax(values)
        return cls(name, next((unit for unit, (a, b) in _RANGES.items() if a <= low and high <= b), "number"))

    def read(self, table: KeyedTable) -> np.ndarray:
        """Each row's time; NaN if it has none."""
        column = table[self.column]
        values = to_floats(column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column)
        if self.unit == "yyyymmdd":
            codes, days = pd.factorize(values, use_na_sentinel=False)
            dates = pd.to_datetime([f"{day:.0f}" for day in days], format="%Y%m%d", errors="coerce")
            return ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float)[codes]
        return values / _PER_DAY.get(self.unit, 1)


@dataclass(frozen=True, eq=False)
class RowTimes:
    """The main table's time under time folds: the `names` of the columns that it is made of, and each row's.

    `clock` is `None`, and the times are NaN, if no one column holds it.
    """

    names: tuple[str, ...]
    clock: TimeColumn | None
    times: np.ndarray
    n_train: int

    def clocks_of(self, table: KeyedTable, key: Collection[str]) -> tuple[list[TimeColumn], list[str]]:
        """A side table's time columns: those that compare with the main table's, and the names of the others."""
        comparable, others = [], []
        for name in table.names:
            is_date = pa.types.is_timestamp(table.columns[name].type)
            if is_date or (name not in key and (name in self.names or _time_words(name))):
                if (clock := TimeColumn.of(name, table[name])) and self._compares_with(clock, table):
                    comparable.append(clock)
                elif count(table[name]):
                    others.append(name)
        return comparable, others

    def _compares_with(self, other: TimeColumn, table: KeyedTable) -> bool:
        if self.clock is None or (self.clock.unit == "number") != (other.unit == "number"):
            return False
        if other.unit != "number" or other.column == self.clock.column:
            return True
        own, theirs = _time_words(self.clock.column), _time_words(other.column)
        first, last = np.nanmin(self.times), np.nanmax(self.times)
        is_near = 2 * first - last <= np.nanmedian(other.read(table)) <= 2 * last - first
        return bool(is_near and (own & theirs or (own | theirs) & _ANY_UNIT))


def _time_words(name: str) -> set[str]:
    """The words that name a point in time. Plurals such as `days` name a duration."""
    return {word for word in name_words(name) if is_time_name(word) and (word == "ts" or not word.endswith("s"))}
