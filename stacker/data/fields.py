"""The type of one column: inferred from train, then applied to any other rows."""

from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data import arrow_columns as arrow
from stacker.data import dates
from stacker.data.arrow_columns import ArrowColumn, as_text, count, drop_missing, is_numeric, is_text, matching
from stacker.data.numbers import DURATION, decimal_mark, parse_numbers
from stacker.data.raw_table import RawTable, listed, rows

# "labels" are plain strings; "categorical" is a column that came with pandas' category dtype.
# "text" is strings that the user says are free text.
Type = Literal["bool", "int64", "float64", "date", "labels", "text", "categorical", "empty"]
_TYPES: dict[str, Type] = {"bool": "bool", "int64": "int64", "double": "float64", "timestamp[us]": "date"}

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
        """Convert the table's column of this name to this type. Integers widen to floats where they must."""
        column, where = raw.columns[self.name], raw.where(self.name)
        if self.type == "empty":
            return pa.nulls(len(column), pa.float64())
        if self.type in ("labels", "text", "categorical"):
            return _categorical(column, self.categories) if self.type == "categorical" else as_text(column)
        if pa.types.is_timestamp(column.type) if self.type == "date" else is_numeric(column):
            return self._finish(column, where, notes)
        text = column if is_text(column) else as_text(column)
        if self.type == "date":
            text = as_text(text if self.placeholders is None else dates.without_placeholders(text))
            text = pc.replace_substring_regex(text, r"^([12]\d{3})(\d\d)(\d\d)$", r"\1-\2-\3")
            parsed = dates.parse_dates(text, dates.day_comes_first(text, self.day_first, where))
        else:
            parsed = parse_numbers(text, raw.decimal or self.decimal, where)
        strays = find_strays(text, parsed)
        if len(pc.unique(strays)) > 1 and len(strays) > 0.1 * len(text):
            raise StackerError(
                f"{where} holds {listed(pc.unique(strays)[:3].to_pylist())}, where train has "
                f"{'dates' if self.type == 'date' else 'numbers'}. Write the column the same way in both."
            )
        _note_unparsed(text, parsed, where, notes)
        return self._finish(parsed, where, notes)

    def widened(self, column: ArrowColumn) -> "Field":
        """This field, with its dtype widened to hold another table's converted column too."""
        if self.type == "categorical":
            return replace(self, categories=tuple(column.dictionary.to_pylist()))
        is_too_narrow = self.type in ("bool", "int64") and _type_of(column) != self.type
        return replace(self, type="float64") if is_too_narrow else self

    def _finish(self, column: ArrowColumn, where: str, notes: list[str]) -> ArrowColumn:
        """Make placeholder dates and infinite numbers null, and cast numbers to this type if none is lost."""
        if self.type == "date":
            return column if self.placeholders is None else dates.without_placeholders(column, self.placeholders)
        if pa.types.is_floating(column.type) and not pc.all(pc.less(size := pc.abs(column), 3e38), min_count=0).as_py():
            infinite = pc.is_inf(column)
            if self.placeholders is not None:
                is_max = pc.less(pc.abs(pc.subtract(size, _FLOAT32_MAX)), 1e-5 * _FLOAT32_MAX)
                infinite = pc.or_(is_max, pc.greater(size, _FLOAT64_HUGE))
            if n_infinite := pc.sum(infinite).as_py():
                notes.append(f"{where} is infinite in {rows(n_infinite)}, read as missing.")
            column = pc.if_else(pc.or_(infinite, pc.is_nan(column)), None, column)
        floats = column.cast(pa.float64(), safe=False)
        if self.type == "float64" or column.null_count:
            return floats
        narrow = column.cast(self.type, safe=False)
        return narrow if narrow.cast(pa.float64(), safe=False).equals(floats) else floats


def infer_field(raw: RawTable, name: str, notes: list[str], is_string: bool = False) -> tuple[Field, ArrowColumn]:
    """Infer a column's field and convert the column. If it `is_string`, it may hold dates but no numbers."""
    column, where = raw.columns[name], raw.where(name)
    field = Field(name, "empty", raw.decimal or ".", placeholders=())
    if pa.types.is_dictionary(column.type):
        column = _categorical(column, ())
        return replace(field, type="categorical", categories=tuple(column.dictionary.to_pylist())), column
    if is_text(column):
        parsed, day_first = _parse(column, raw.decimal, where, is_string)
        if parsed is None:
            column = as_text(column)
        else:
            _note_unparsed(column, parsed, where, notes)
            column, field = parsed, replace(field, day_first=day_first)
    if pa.types.is_timestamp(column.type):
        field = replace(field, placeholders=dates.find_placeholders(column))
        real = dates.without_placeholders(column, field.placeholders or ())
        if n_placeholders := count(column) - count(real):
            notes.append(f"{where} has placeholder dates in {rows(n_placeholders)}, read as missing.")
        column = real
    if is_numeric(column):
        column = replace(field, type=_type_of(column))._finish(column, where, notes)
        if _rounding_merges(raw.columns[name], column):
            column = as_text(raw.columns[name])
    if not count(column):
        return field, pa.nulls(len(column), pa.float64())
    return replace(field, type=_type_of(column)), column


def find_strays(text: ArrowColumn, parsed: ArrowColumn) -> ArrowColumn:
    """The values that could not be parsed, other than words such as `NA`."""
    return drop_missing(_unparsed(text, parsed))


def _unparsed(text: ArrowColumn, parsed: ArrowColumn) -> ArrowColumn:
    return as_text(text.filter(pc.is_null(parsed)) if parsed.null_count > text.null_count else text[:0])


def _type_of(column: ArrowColumn) -> Type:
    return _TYPES.get(str(column.type), "labels")


def _categorical(column: ArrowColumn, known: tuple[str, ...]) -> pa.Array:
    """Encode as categories. New ones follow the `known`, whose codes so stay the same in every frame."""
    values, positions = arrow.distinct(as_text(column))
    levels = pc.unique(pa.concat_arrays([pa.array(known, pa.string()), values.sort()]))
    return pa.DictionaryArray.from_arrays(pc.index_in(values, levels).take(positions), levels)


def _parse(
    text: ArrowColumn, decimal: str | None, where: str, is_string: bool
) -> tuple[ArrowColumn | None, bool | None]:
    """The column as numbers or dates, or `None`; and whether the day comes first. A sample is tried first."""
    step = max(1, len(text) // 1000)
    probe = drop_missing(as_text(pc.unique(text.take(pa.array(range(0, len(text), step), pa.int64())))), arrow.NA_WORDS)
    if 5 * count(parse_numbers(probe, decimal or decimal_mark(probe) or ".", where)) >= len(probe):
        numbers = parse_numbers(matching(text, DURATION) if is_string else text, decimal, where)
        if _parsed_enough(text, numbers):
            return numbers, None
    probe = dates.without_placeholders(probe).drop_null()
    if not len(probe) or dates.looks_like_dates(drop_missing(probe)):
        text = as_text(dates.without_placeholders(text))
        for order in (True, False):
            if _parsed_enough(text, parsed := dates.parse_dates(text, order)):
                day_first = dates.day_comes_first(text, None, where)
                return dates.parse_dates(text, day_first) if order != (day_first is not False) else parsed, day_first
    return None, None


def _parsed_enough(text: ArrowColumn, parsed: ArrowColumn) -> bool:
    """Whether what failed to parse is a few typos, or a few words such as `unknown` among many different values."""
    strays, n_read = find_strays(text, parsed), count(parsed)
    if len(strays) <= max(0.02 * n_read, n_read >= 5):
        return n_read > 0
    return len(pc.unique(strays)) <= 3 and len(pc.unique(parsed)) > 20


def _note_unparsed(text: ArrowColumn, parsed: ArrowColumn, where: str, notes: list[str]) -> None:
    if len(words := drop_missing(_unparsed(text, parsed), arrow.NA_WORDS)):
        notes.append(f"{where} has {listed(pc.unique(words).to_pylist(), 3)} in {rows(len(words))}, read as missing.")


def _rounding_merges(written: ArrowColumn, numbers: ArrowColumn) -> bool:
    """Whether these are long codes, such as 19-digit user ids, of which floats would make different ones equal."""
    if all(abs(end or 0) < 2**53 for end in pc.min_max(numbers).as_py().values()):
        return False
    floats = numbers.cast(pa.float64(), safe=False)
    codes = matching(as_text(written), r"^-?\d{16,}$")
    is_code = pc.and_(pc.is_valid(floats), pc.is_valid(codes))
    return len(pc.unique(floats.filter(is_code))) < len(pc.unique(codes.filter(is_code)))
