"""Subfields: columns extracted from dates and strings, such as a month. Each depends on its own row alone."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import ArrowColumn, count, distinct, drop_missing, matching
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

    def extract(self, values: pa.Array) -> pa.Array:
        """The subfield of each value: a number, or a position in `levels`."""
        if self.decimal is not None:
            numbers = parse_numbers(values, self.decimal, self.name).cast(pa.float64(), safe=False)
            return pc.if_else(pc.is_finite(numbers), numbers, None)
        if self.pattern is None:
            return pc.utf8_length(values) if self.name == "length" else DATE_PARTS[self.name](values)
        tokens = _capture(values, self.pattern)
        if self.levels is None:
            return matching(tokens, _NUMBER).cast(pa.float64())
        return pc.index_in(tokens, pa.array(self.levels, pa.string()))


def date_subfields(values: pa.Array) -> tuple[Subfield, ...]:
    """The date parts that vary among these distinct dates."""
    return tuple(subfield for subfield in map(Subfield, DATE_PARTS) if _varies(subfield.extract(values)))


def text_subfields(values: pa.Array, positions: pa.Array) -> tuple[Subfield, ...]:
    """The subfields worth having, for distinct strings and each row's position among them."""
    if len(values) <= 10:
        return ()
    uses = np.bincount(positions.drop_null().to_numpy(), minlength=len(values))
    sample = values.sort()[:: max(1, len(values) // 2000)]
    wordy = 2 * count(matching(sample, r"\s")) >= len(sample)
    patterns = _token_patterns(sample) or (_WORDS if wordy else _CODE if _are_codes(sample) else {})
    subfields = [found for name, pattern in patterns.items() if (found := _fit(name, pattern, values, uses))]
    if wordy and _varies(pc.utf8_length(values)):
        subfields.append(Subfield("length"))
    return tuple(subfields)


def value_subfield(text: ArrowColumn) -> Subfield | None:
    """The subfield that gives strings their order, if nearly all spell numbers. A few codes such as `007` need none."""
    values = drop_missing(pc.unique(text))[:2000]
    if len(values) < 2 or (len(values) <= 10 and count(matching(values, r"^0\d"))):
        return None
    subfield = Subfield("value", decimal=decimal_mark(values) or ".")
    return subfield if count(subfield.extract(values)) >= 0.8 * len(values) else None


def _token_patterns(sample: pa.Array) -> dict[str, str]:
    """A pattern for each token, if nearly all values have the same few tokens between one separator."""
    for separator in "/_-|:;":
        n_marks = pc.count_substring(sample, separator).to_numpy()
        usual = int(np.median(n_marks))
        if 1 <= usual <= 5 and np.mean(n_marks == usual) >= 0.95:
            token = rf"[^\{separator}]*"
            return {str(i + 1): rf"^(?:{token}\{separator}){{{i}}}(?P<part>{token})" for i in range(usual + 1)}
    return {}


def _are_codes(sample: pa.Array) -> bool:
    """Whether most values are like `C85`: one number with at most a word or two around it."""
    return count(matching(sample, r"^(.*\s)?\D*\d+(\.\d+)?\D*$")) >= 0.8 * len(sample)


def _fit(name: str, pattern: str, values: pa.Array, uses: np.ndarray) -> Subfield | None:
    """The pattern's subfield, if it is a number that varies, or a category that groups values and covers many rows."""
    tokens = _capture(values, pattern)
    if not _varies(tokens):
        return None
    if count(matching(tokens, _NUMBER)) >= 0.95 * count(tokens):
        return Subfield(name, pattern)
    levels, positions = distinct(tokens)
    rows = np.bincount(positions.drop_null().to_numpy(), uses[np.asarray(pc.is_valid(tokens))])
    if len(levels) > 0.9 * count(tokens) or rows[rows > 1].sum() < 0.2 * uses.sum():
        return None
    return Subfield(name, pattern, tuple(levels.filter(rows > 1).sort().to_pylist()))


def _capture(values: pa.Array, pattern: str) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.struct_field(pc.extract_regex(values, pattern), "part"))


def _varies(column: ArrowColumn) -> bool:
    return bool(pc.count_distinct(column).as_py() > 1)
