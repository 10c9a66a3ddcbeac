"""Numbers, booleans and durations from text, in the spellings of spreadsheets."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.arrow_columns import ArrowColumn, as_text, count, distinct, from_series, is_numeric, is_text, matching

_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
# As pandas writes them.
DURATION = r"^\s*-?\d+ days( \+?\d\d:\d\d:\d\d(\.\d+)?)?\s*$"
_BOOLEANS = pa.array(["false", "true"])
# Currency and percent signs, the typographic minus, and the two ways that accountants write negatives.
_DECORATIONS = [
    (r"\s*[\p{Sc}%]\s*", ""),
    ("\u2212", "-"),
    (r"^\(([\d.,' ]+)\)$", r"-\1"),
    (r"^([\d.,' ]+)-$", r"-\1"),
]


def decimal_mark(text: ArrowColumn) -> str | None:
    """The decimal mark that most unambiguous values use; `None` if there are no such values."""
    text = text.filter(pc.invert(pc.match_substring_regex(text, _AMBIGUOUS)))
    points = count(matching(text, r"^\s*[-+]?(\d[\d,]*)?\.\d+([eE][-+]?\d+)?\s*$"))
    commas = count(matching(text, r"^\s*[-+]?(\d[\d.\p{Zs}]*)?,\d+([eE][-+]?\d+)?\s*$"))
    return None if points == commas == 0 else "." if points >= commas else ","


def parse_numbers(text: ArrowColumn, decimal: str | None, where: str) -> ArrowColumn:
    """Parse as booleans, int64 or float64, with null for what is no number. Durations become seconds.

    If the `decimal` mark is not given, it is inferred, and ambiguous numbers are refused.
    """
    if is_numeric(text):
        return text
    if decimal == "." and is_text(text):
        with suppress(pa.ArrowInvalid):
            # A failing cast still visits every value, so a few go first.
            _cast(text[:500])
            return _cast(text)
    values, positions = distinct(text)
    return _parse(as_text(values), decimal, where).take(positions)


def _parse(text: pa.Array, decimal: str | None, where: str) -> pa.Array:
    if count(durations := matching(text, DURATION)):
        seconds = from_series(pd.to_timedelta(durations.to_pandas(), errors="coerce"))
        others = _parse(pc.if_else(pc.is_null(durations), text, None), decimal, where)
        return pc.coalesce(seconds, others.cast(pa.float64(), safe=False))
    truth = pc.index_in(pc.utf8_lower(text), _BOOLEANS)
    if count(matching(text, r"[^\x00-\x7f]")):
        text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _DECORATIONS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    decimal = decimal or decimal_mark(text)
    if decimal is None and count(unclear := matching(text, _AMBIGUOUS)):
        raise StackerError(
            f"{where} holds {unclear.drop_null()[0].as_py()!r}, which may be a decimal or have a thousands separator. "
            "Save the file with commas between columns, decimal points and no thousands separators."
        )
    group, mark = (r"[. ']", ",") if decimal == "," else (r"[, ']", r"\.")
    grouped = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+({mark}\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, group, ""), text)
    if decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    text = matching(text, _PLAIN)
    if count(truth) and not count(text):
        return truth.cast(pa.bool_())
    return _cast(pc.coalesce(text, truth.cast(pa.string())))


def _cast(text: ArrowColumn) -> ArrowColumn:
    floats = text.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        text[:500].cast(pa.int64())
        if pc.all(pc.equal(floats, pc.floor(floats))).as_py():
            return text.cast(pa.int64())
    return floats
