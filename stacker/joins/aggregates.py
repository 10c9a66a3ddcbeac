"""The columns that a joined table can give: its own after a lookup, and statistics of a row's records otherwise."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import ArrowColumn, count, is_numeric, matching, to_floats
from stacker.data.key_codes import as_codes, pick
from stacker.data.schema import is_free_text
from stacker.joins.column_names import is_key_name
from stacker.joins.running_totals import Positions, RunningTotals, Viewers
from stacker.joins.side_table import as_labels, is_label

_MAX_LEVELS, _MAX_WEIGHTS = 200, 2
_MAX_TEXTS, _MAX_CHARS, _MAX_TEXT_VIEWERS = 20, 3000, 100_000
_NUMBERED = r"^\D*(?P<number>\d{1,15})\D*$"
_STATISTICS = ("sum", "mean", "min", "max", "std")

# Columns by name, each read only when it is needed.
LazyColumns = Mapping[str, Callable[[], ArrowColumn]]


@dataclass(frozen=True)
class Measure:
    """A `statistic` of a `column`: over the records with one `level` of it, or times a `weight`, if those are given."""

    statistic: str
    column: str = ""
    level: str | None = None
    weight: str | None = None

    def __str__(self) -> str:
        if self.statistic == "value" or not self.column:
            return self.column or self.statistic
        if self.level is None:
            return f"{self.statistic}({self.column}{f' * {self.weight}' if self.weight else ''})"
        return f"{self.statistic}({f'{self.weight} where ' if self.weight else ''}{self.column}={self.level})"


@dataclass(frozen=True, eq=False)
class LookedUp:
    """The columns of a table that has at most one row for each of ours."""

    columns: LazyColumns

    def propose(self) -> Iterator[Measure]:
        return (Measure("value", name) for name in self.columns)

    def compute(self, measure: Measure) -> ArrowColumn:
        return self.columns[measure.column]()


@dataclass(frozen=True, eq=False)
class Records:
    """The records of a one-to-many table, with their groups and times.

    own : its own columns
    looked_up : those that further tables add
    """

    own: LazyColumns
    looked_up: LazyColumns
    groups: np.ndarray
    times: np.ndarray | None


class Aggregates:
    """Statistics of the records that each viewer sees. Those that are `recent` lie within the last `window`."""

    def __init__(self, records: Records, viewers: Viewers, window: float = 0.0) -> None:
        self.records, self.viewers, self.window = records, viewers, window
        self._numbering, positions = Positions.of(records.groups, records.times)
        self._order = np.argsort(positions, kind="stable")
        self._positions = positions[self._order]
        # Viewers that see the same are computed once, and sorted limits are found faster.
        self._limits, self._rows = np.unique(self._numbering.limits(viewers), return_inverse=True)
        self._history = RunningTotals(self._positions, self._numbering.span, self._limits)
        self._column, self._labels = lru_cache(3)(self._read_column), lru_cache(1)(self._read_labels)
        self._numbers, self._total = lru_cache(2)(self._read_numbers), lru_cache(6)(self._column_total)

    def propose(self) -> Iterator[Measure]:
        """Every measure that suits the columns. Those of one column follow each other."""
        is_timed = self.records.times is not None
        yield from map(Measure, ["count", *["recent count", "since first", "since last"] * is_timed])
        weights = [name for name in self.records.own if self._is_amount(name)][:_MAX_WEIGHTS]
        for name in (*self.records.own, *self.records.looked_up):
            if self._is_label(name):
                yield from self._propose_for_labels(name, weights)
            elif pa.types.is_timestamp(self._column(name).type):
                yield from (Measure(statistic, name) for statistic in ("min", "max", "std") if not is_timed)
            else:
                yield from (Measure(each, name) for each in (*_STATISTICS, *["latest", "recent sum"] * is_timed))
                yield from (Measure("sum", name, weight=each) for each in weights if name in self.records.looked_up)

    def _propose_for_labels(self, name: str, weights: list[str]) -> Iterator[Measure]:
        yield Measure("distinct", name)
        levels, rows_of = self._labels(name)
        is_affordable = name in self.records.own and len(self._rows) <= _MAX_TEXT_VIEWERS
        if is_affordable and is_free_text(levels, len(self._order)):
            yield Measure("text", name)
        if len(levels) > 2 and count(matching(levels, _NUMBERED)) >= 0.9 * len(levels):
            yield from (Measure(statistic, name) for statistic in _STATISTICS[1:])
        sizes = np.array([len(rows) for rows in rows_of])
        # A level that one record has, as each free text does, teaches a model nothing.
        for code in np.argsort(-sizes, kind="stable")[: min(_MAX_LEVELS, np.count_nonzero(sizes > 1))]:
            level, positions = levels[code].as_py(), self._positions[rows_of[code]]
            yield from (Measure("sum", name, level, weight) for weight in weights)
            # Where a level seldom occurs twice in a group, its amount tells its count too.
            n_repeats = np.count_nonzero(np.diff(positions // self._numbering.span) == 0)
            if not weights or n_repeats > 0.1 * len(positions):
                yield Measure("count", name, level)

    def compute(self, measure: Measure) -> ArrowColumn:
        if measure.statistic == "text":
            return self._text(measure.column).take(self._rows)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            if measure.level is not None:
                values = self._of_level(measure)[self._rows]
            else:
                values = self._of_column(measure) if measure.column else self._of_records(measure.statistic)
        return pa.array(values, mask=~np.isfinite(values))

    def _of_records(self, statistic: str) -> np.ndarray:
        ones = np.ones(len(self._order))
        if statistic.endswith("count"):
            return self._history.total(ones)[self._rows] if statistic == "count" else self._recent(ones)
        assert self.records.times is not None and self.viewers.times is not None
        then = self._history.total(self.records.times[self._order], "min" if statistic == "since first" else "max")
        return np.asarray(self.viewers.times - then[self._rows])

    def _of_column(self, measure: Measure) -> np.ndarray:
        name, statistic = measure.column, measure.statistic
        if statistic == "recent sum":
            return self._recent(self._numbers(name))
        if statistic == "distinct":
            values = self._history.total(self._is_first_of_level(name))
        elif statistic == "latest":
            values = self._history.latest(self._numbers(name))
        elif statistic in ("min", "max"):
            values = self._total(name, statistic)
        elif measure.weight:
            values = self._history.total(self._numbers(name) * self._numbers(measure.weight))
        else:
            values = self._moment(name, statistic)
        return values[self._rows]

    def _moment(self, name: str, statistic: str) -> np.ndarray:
        n, total = self._total(name, "count"), self._total(name, "sum")
        if statistic != "std":
            return np.where(n > 0, total, np.nan) / (n if statistic == "mean" else 1)
        variance = np.maximum(self._total(name, "squares") / n - (total / n) ** 2, 0)
        return np.where(self._total(name, "min") == self._total(name, "max"), 0, np.sqrt(variance))

    def _of_level(self, measure: Measure) -> np.ndarray:
        levels, rows_of = self._labels(measure.column)
        code = pc.index(levels, measure.level).as_py()
        rows = rows_of[code] if code >= 0 else np.arange(0)
        amounts = self._numbers(measure.weight)[rows] if measure.weight else np.ones(len(rows))
        return RunningTotals(self._positions[rows], self._numbering.span, self._limits).total(amounts)

    def _text(self, name: str) -> pa.Array:
        """For each limit, the texts of the last few records that it sees, as one."""
        ends = np.searchsorted(self._positions, self._limits, "right")
        starts = np.searchsorted(self._positions, self._limits - self._limits % self._numbering.span)
        latest = ends[:, None] - 1 - np.arange(_MAX_TEXTS)
        is_seen = latest >= starts[:, None]
        texts = as_labels(self._column(name)).take(self._order[latest[is_seen]]).cast(pa.large_string()).fill_null("")
        lists = pa.LargeListArray.from_arrays(np.r_[0, is_seen.sum(axis=1).cumsum()], texts)
        joined = pc.utf8_trim_whitespace(pc.binary_join(lists, pa.scalar(" ", pa.large_string())))
        joined = pc.utf8_slice_codeunits(joined, 0, _MAX_CHARS).cast(pa.string())
        return pc.if_else(pc.equal(joined, ""), None, joined)

    def _recent(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._history.total(values)[self._rows] - self._before_window.total(values))

    @cached_property
    def _before_window(self) -> RunningTotals:
        return RunningTotals(self._positions, self._numbering.span, self._numbering.limits(self.viewers, self.window))

    def _is_first_of_level(self, name: str) -> np.ndarray:
        """A mask of the records that bring a level new to their group."""
        rows_of, is_first = self._labels(name)[1], np.zeros(len(self._order), dtype=bool)
        rows = np.concatenate([np.arange(0), *rows_of])
        codes = np.repeat(np.arange(len(rows_of)), [len(each) for each in rows_of])
        is_first[rows] = (np.diff(self._positions[rows] // self._numbering.span, prepend=-1) != 0) | (
            np.diff(codes, prepend=-1) != 0
        )
        return is_first

    def _column_total(self, name: str, how: str) -> np.ndarray:
        values = self._numbers(name)
        if how in ("min", "max"):
            return self._history.total(values, "min" if how == "min" else "max")
        return self._history.total(~np.isnan(values) if how == "count" else values**2 if how == "squares" else values)

    def _is_label(self, name: str) -> bool:
        return is_label(column := self._column(name)) or (is_numeric(column) and is_key_name(name.rpartition(".")[2]))

    def _is_amount(self, name: str) -> bool:
        is_number = self._column(name).type in (pa.int64(), pa.float64()) and not self._is_label(name)
        return is_number and (pc.min(self._column(name)).as_py() or 0) >= 0 < count(self._column(name))

    def _read_column(self, name: str) -> ArrowColumn:
        return (self.records.own.get(name) or self.records.looked_up[name])()

    def _read_labels(self, name: str) -> tuple[pa.Array, list[np.ndarray]]:
        """A column's levels, and for each the sorted records that have it."""
        labels = as_labels(self._column(name))
        codes, levels = as_codes(labels.indices)[self._order] + 1, labels.dictionary
        rows = np.argsort(codes.astype(np.min_scalar_type(len(levels))), kind="stable")
        return levels, np.split(rows, np.bincount(codes, minlength=len(levels) + 1).cumsum()[:-1])[1:]

    def _read_numbers(self, name: str) -> np.ndarray:
        """A column as numbers: dates as days, and labels such as `feature 68` by their number."""
        column = self._column(name)
        if is_label(column):
            labels = as_labels(column)
            numbers = pc.struct_field(pc.extract_regex(labels.dictionary, _NUMBERED), "number")
            return pick(to_floats(numbers), as_codes(labels.indices)[self._order], np.nan)
        if pa.types.is_timestamp(column.type):
            return to_floats(column.cast(pa.int64()))[self._order] / 86_400e6
        return to_floats(column)[self._order]
