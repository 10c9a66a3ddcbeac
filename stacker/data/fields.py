"""The type of one column: inferred from train, then applied to any other rows."""

from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.arrow_columns import (
    MISSING,
    PLACEHOLDERS,
    ArrowColumn,
    as_text,
    count,
    distinct,
    is_numeric,
    is_text,
    matching,
    null_where,
    without,
)
from stacker.data.dates import day_comes_first, looks_like_dates, parse_dates
from stacker.data.numbers import DURATION, decimal_mark, parse_numbers
from stacker.data.placeholders import find_placeholders, without_placeholders
from stacker.data.raw_table import RawTable, listed, rows

# "labels" are plain strings; "categorical" is a column that came with pandas' category dtype.
Type = Literal["bool", "int64", "float64", "date", "labels", "categorical", "empty"]

# `numpy.nan_to_num` writes the largest float32 or float64 for infinity.
_FLOAT32_MAX, _FLOAT64_HUGE = 3.4028235e38, 1.79e308


@dataclass(frozen=True)
class Field:
    """A column's type, how train spelled its numbers or dates, and the order of a categorical's categories.

    placeholders : the days that stand for "no date", besides those in impossible years. `None`, in schemas of the
        first release, takes every date and every finite number as it is.
    """

    name: str
    type: Type
    decimal: str = "."
    day_first: bool | None = None
    categories: tuple[str, ...] = ()
    placeholders: tuple[str, ...] | None = None

    def convert(self, raw: RawTable, notes: list[str]) -> ArrowColumn:
        """The sheet's column of this name, in this type. Whole numbers widen to floats where they must."""
        cells, where = raw.columns[self.name], raw.where(self.name)
        if self.type == "empty":
            return pa.nulls(len(cells), pa.float64())
        if self.type in ("labels", "categorical"):
            return as_text(cells) if self.type == "labels" else _categorical(cells, self.categories)
        if pa.types.is_timestamp(cells.type) if self.type == "date" else is_numeric(cells):
            return self._finish(cells, where, notes)
        text = cells if is_text(cells) else as_text(cells)
        if self.type == "date":
            text = as_text(text if self.placeholders is None else without_placeholders(text))
            parsed = parse_dates(text, day_comes_first(text, self.day_first, where))
        else:
            parsed = parse_numbers(text, raw.decimal or self.decimal, where)
        strays = find_strays(text, parsed)
        if len(pc.unique(strays)) > 1 and len(strays) > 0.1 * len(text):
            raise StackerError(
                f"{where} holds {listed(pc.unique(strays)[:3].to_pylist())}, where train has "
                f"{'dates' if self.type == 'date' else 'numbers'}. Write the column the same way in both."
            )
        _note_gaps(text, parsed, where, notes)
        return self._finish(parsed, where, notes)

    def widened(self, cells: ArrowColumn) -> "Field":
        """The field whose one dtype holds train's cells and these, which `convert` gave."""
        if self.type == "categorical":
            return replace(self, categories=tuple(cells.dictionary.to_pylist()))
        return (
            replace(self, type="float64") if self.type in ("bool", "int64") and _type_of(cells) != self.type else self
        )

    def _finish(self, cells: ArrowColumn, where: str, notes: list[str]) -> ArrowColumn:
        if self.type == "date":
            return cells if self.placeholders is None else without_placeholders(cells, self.placeholders)
        if pa.types.is_floating(cells.type) and not pc.all(pc.less(size := pc.abs(cells), 3e38), min_count=0).as_py():
            infinite = pc.is_inf(cells)
            if self.placeholders is not None:
                is_max = pc.less(pc.abs(pc.subtract(size, _FLOAT32_MAX)), 1e-5 * _FLOAT32_MAX)
                infinite = pc.or_(is_max, pc.greater(size, _FLOAT64_HUGE))
            if n_infinite := pc.sum(infinite).as_py():
                notes.append(f"{where} is infinite in {rows(n_infinite)}, read as missing.")
            cells = null_where(pc.or_(infinite, pc.is_nan(cells)), cells)
        floats = cells.cast(pa.float64(), safe=False)
        if self.type == "float64" or cells.null_count:
            return floats
        narrow = cells.cast(self.type, safe=False)
        return narrow if narrow.cast(pa.float64(), safe=False).equals(floats) else floats


def infer_field(raw: RawTable, name: str, notes: list[str], is_string: bool = False) -> tuple[Field, ArrowColumn]:
    """The column's field, and its cells in that type. If it `is_string`, it may hold dates but no numbers."""
    cells, where = raw.columns[name], raw.where(name)
    field = Field(name, "empty", raw.decimal or ".", placeholders=())
    if pa.types.is_dictionary(cells.type):
        cells = _categorical(cells, ())
        return replace(field, type="categorical", categories=tuple(cells.dictionary.to_pylist())), cells
    if is_text(cells):
        parsed, day_first = _parse(cells, raw.decimal, where, is_string)
        if parsed is None:
            cells = as_text(cells)
        else:
            _note_gaps(cells, parsed, where, notes)
            cells, field = parsed, replace(field, day_first=day_first)
    if pa.types.is_timestamp(cells.type):
        field = replace(field, placeholders=find_placeholders(cells))
        real = without_placeholders(cells, field.placeholders or ())
        if n_placeholders := count(cells) - count(real):
            notes.append(f"{where} has placeholder dates in {rows(n_placeholders)}, read as missing.")
        cells = real
    if is_numeric(cells):
        cells = replace(field, type=_type_of(cells))._finish(cells, where, notes)
        if _rounding_merges(raw.columns[name], cells):
            cells = as_text(raw.columns[name])
    if not count(cells):
        return field, pa.nulls(len(cells), pa.float64())
    return replace(field, type=_type_of(cells)), cells


def find_strays(text: ArrowColumn, parsed: ArrowColumn) -> ArrowColumn:
    """The cells that were not read and that do not stand for "no value"."""
    return without(_unread(text, parsed), MISSING, PLACEHOLDERS)


def _unread(text: ArrowColumn, parsed: ArrowColumn) -> ArrowColumn:
    return as_text(text.filter(pc.is_null(parsed)) if parsed.null_count > text.null_count else text[:0])


def _type_of(cells: ArrowColumn) -> Type:
    types: dict[pa.DataType, Type] = {
        pa.bool_(): "bool",
        pa.int64(): "int64",
        pa.float64(): "float64",
        pa.timestamp("us"): "date",
    }
    return types.get(cells.type, "labels")


def _categorical(cells: ArrowColumn, known: tuple[str, ...]) -> pa.Array:
    """New categories follow the known ones, whose codes so stay the same in every frame."""
    values, positions = distinct(as_text(cells))
    levels = pc.unique(pa.concat_arrays([pa.array(known, pa.string()), values.sort()]))
    return pa.DictionaryArray.from_arrays(pc.index_in(values, levels).take(positions), levels)


def _parse(
    text: ArrowColumn, decimal: str | None, where: str, is_string: bool
) -> tuple[ArrowColumn | None, bool | None]:
    """The cells as numbers or dates if that is what they are, with the dates' order. A sample is tried first."""
    step = max(1, len(text) // 1000)
    probe = without(as_text(pc.unique(text.take(pa.array(range(0, len(text), step), pa.int64())))), MISSING)
    if 5 * count(parse_numbers(probe, decimal or decimal_mark(probe) or ".", where)) >= len(probe):
        numbers = parse_numbers(matching(text, DURATION) if is_string else text, decimal, where)
        if _nearly_all(text, numbers):
            return numbers, None
    probe = without_placeholders(probe).drop_null()
    if not len(probe) or looks_like_dates(without(probe, PLACEHOLDERS)):
        text = as_text(without_placeholders(text))
        if any(_nearly_all(text, parse_dates(text, order)) for order in (True, False)):
            day_first = day_comes_first(text, None, where)
            return parse_dates(text, day_first), day_first
    return None, None


def _nearly_all(text: ArrowColumn, parsed: ArrowColumn) -> bool:
    """Whether the strays are a few slips, or a few words such as "unknown" among many different values."""
    strays, n_read = find_strays(text, parsed), count(parsed)
    if len(strays) <= max(0.02 * n_read, n_read >= 5):
        return n_read > 0
    return len(pc.unique(strays)) <= 3 and len(pc.unique(parsed)) > 20


def _note_gaps(text: ArrowColumn, parsed: ArrowColumn, where: str, notes: list[str]) -> None:
    if len(gaps := without(_unread(text, parsed), MISSING)):
        notes.append(f"{where} has {listed(pc.unique(gaps).to_pylist(), 3)} in {rows(len(gaps))}, read as missing.")


def _rounding_merges(written: ArrowColumn, numbers: ArrowColumn) -> bool:
    """Whether these are long codes, such as 19-digit user ids, of which floats would make different ones equal."""
    if all(abs(end or 0) < 2**53 for end in pc.min_max(numbers).as_py().values()):
        return False
    floats = numbers.cast(pa.float64(), safe=False)
    codes = matching(as_text(written), r"^-?\d{16,}$")
    is_code = pc.and_(pc.is_valid(floats), pc.is_valid(codes))
    return len(pc.unique(floats.filter(is_code))) < len(pc.unique(codes.filter(is_code)))
