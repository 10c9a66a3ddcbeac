"""Columns cut from dates and strings: each depends on its own row alone, and on no target."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import (
    MISSING,
    PLACEHOLDERS,
    ArrowColumn,
    count,
    distinct,
    matching,
    null_where,
    without,
)
from stacker.data.numbers import decimal_mark, parse_numbers

DATE_PARTS = {
    "month": pc.month,
    "day": pc.day,
    "weekday": pc.day_of_week,
    "day_of_year": pc.day_of_year,
    "hour": pc.hour,
}
_NUMBER = r"^-?\d{1,15}(\.\d+)?$"
_WORDS = {
    "first_word": r"^(?P<part>[^\s,]+)",
    "second_word": r"^\S+\s+(?P<part>\S+)\s",
    "last_word": r"(?P<part>\S+)$",
}
_CODE = {"letters": r"^(?P<part>\pL+)", "number": r"(?P<part>\d+(?:\.\d+)?)\D*$"}


@dataclass(frozen=True)
class Subfield:
    """A date part by `name`, a string's "length", or what `pattern` captures: a number, or one of `levels`.

    With a `decimal` mark, it is the number that the whole string spells.
    """

    name: str
    pattern: str | None = None
    levels: tuple[str, ...] | None = None
    decimal: str | None = None

    def cut(self, values: pa.Array) -> pa.Array:
        """Numbers, or positions in `levels`."""
        if self.decimal is not None:
            numbers = parse_numbers(values, self.decimal, self.name).cast(pa.float64(), safe=False)
            return null_where(pc.invert(pc.is_finite(numbers)), numbers)
        if self.pattern is None:
            return pc.utf8_length(values) if self.name == "length" else DATE_PARTS[self.name](values)
        pieces = _extract(values, self.pattern)
        if self.levels is None:
            return matching(pieces, _NUMBER).cast(pa.float64())
        return pc.index_in(pieces, pa.array(self.levels, pa.string()))


def date_subfields(values: pa.Array) -> tuple[Subfield, ...]:
    """Those that vary among these distinct dates."""
    return tuple(part for part in map(Subfield, DATE_PARTS) if _varies(part.cut(values)))


def text_subfields(values: pa.Array, positions: pa.Array) -> tuple[Subfield, ...]:
    """The parts worth having, for distinct strings and each row's position among them."""
    if len(values) <= 10:
        return ()
    uses = np.bincount(positions.drop_null().to_numpy(), minlength=len(values))
    sample = values.sort()[:: max(1, len(values) // 2000)]
    wordy = 2 * count(matching(sample, r"\s")) >= len(sample)
    patterns = _pieces(sample) or (_WORDS if wordy else _CODE if _are_codes(sample) else {})
    parts = [part for name, pattern in patterns.items() if (part := _fit(name, pattern, values, uses))]
    if wordy and _varies(pc.utf8_length(values)):
        parts.append(Subfield("length"))
    return tuple(parts)


def value_subfield(text: ArrowColumn) -> Subfield | None:
    """The part that gives strings their order, if nearly all spell numbers. A few codes such as `007` need none."""
    values = without(pc.unique(text), MISSING, PLACEHOLDERS)[:2000]
    if len(values) < 2 or (len(values) <= 10 and count(matching(values, r"^0\d"))):
        return None
    part = Subfield("value", decimal=decimal_mark(values) or ".")
    return part if count(part.cut(values)) >= 0.8 * len(values) else None


def _pieces(sample: pa.Array) -> dict[str, str]:
    """A pattern for each piece, if nearly all values have the same few pieces between one separator."""
    for separator in "/_-|:;":
        n_marks = pc.count_substring(sample, separator).to_numpy()
        usual = int(np.median(n_marks))
        if 1 <= usual <= 5 and np.mean(n_marks == usual) >= 0.95:
            result = rf"[^\{separator}]*"
            return {str(i + 1): rf"^(?:{result}\{separator}){{{i}}}(?P<part>{result})" for i in range(usual + 1)}
    return {}


def _are_codes(sample: pa.Array) -> bool:
    """Whether most values are like `C85`: one number with at most a word or two around it."""
    return count(matching(sample, r"^(.*\s)?\D*\d+(\.\d+)?\D*$")) >= 0.8 * len(sample)


def _fit(name: str, pattern: str, values: pa.Array, uses: np.ndarray) -> Subfield | None:
    """A number that varies, or a category that joins different values and covers a good share of the rows."""
    pieces = _extract(values, pattern)
    if not _varies(pieces):
        return None
    if count(matching(pieces, _NUMBER)) >= 0.95 * count(pieces):
        return Subfield(name, pattern)
    levels, positions = distinct(pieces)
    rows = np.bincount(positions.drop_null().to_numpy(), uses[np.asarray(pc.is_valid(pieces))])
    if len(levels) > 0.9 * count(pieces) or rows[rows > 1].sum() < 0.2 * uses.sum():
        return None
    return Subfield(name, pattern, tuple(levels.filter(rows > 1).sort().to_pylist()))


def _extract(values: pa.Array, pattern: str) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.struct_field(pc.extract_regex(values, pattern), "part"))


def _varies(cells: ArrowColumn) -> bool:
    return bool(pc.count_distinct(cells).as_py() > 1)
