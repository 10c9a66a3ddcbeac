"""Columns as Arrow arrays: to and from pandas, and as text."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray

# The words for a missing number or date, in lower case. Among labels they are labels. Only `NA_WORDS` get no note.
NA_WORDS = ["na", "n/a", "nan", "nat", "null", "none", "<na>"]
_MISSING_WORDS = [*NA_WORDS, "?", "-", "--", ".", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "missing"]


def from_series(series: pd.Series) -> ArrowColumn:
    """Convert to strings, categories of strings, booleans, int64, float64 or UTC timestamps. Durations are seconds."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        labels = as_text(from_series(series.cat.categories.to_series()))
        return pc.dictionary_encode(labels.take(pa.array(codes, mask=codes < 0)))
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.array(series, from_pandas=True)
        kind = column.type
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return column.cast(pa.timestamp("us"), safe=False)
        if pa.types.is_duration(kind):
            return from_series(column.to_pandas().dt.total_seconds())
        if pa.types.is_integer(kind):
            return column.cast(pa.int64())
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
            return column.cast(pa.float64())
        if pa.types.is_boolean(kind):
            return column
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            return column.cast(pa.string())
    return pa.array(series.astype(object).map(str, na_action="ignore").to_numpy(object), pa.string(), from_pandas=True)


def to_frame(columns: Mapping[str, ArrowColumn], n_rows: int) -> pd.DataFrame:
    """Make a frame with a RangeIndex, in which missing text is NaN in every version of pandas."""
    if not columns:
        return pd.DataFrame(index=pd.RangeIndex(n_rows))
    frame = pa.table(dict(columns)).to_pandas()
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = frame[name].where(frame[name].notna(), np.nan)
    return frame


def to_floats(column: ArrowColumn) -> np.ndarray:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def is_text(column: ArrowColumn) -> bool:
    return bool(pa.types.is_string(column.type))


def is_numeric(column: ArrowColumn) -> bool:
    return column.type in (pa.bool_(), pa.int64(), pa.float64())


def as_text(column: ArrowColumn) -> ArrowColumn:
    """Convert to trimmed text, as a file would spell the values. Blank values become null."""
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    if pa.types.is_floating(column.type):
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        column = pc.if_else(whole, column.cast(pa.int64(), safe=False).cast(pa.string()), column.cast(pa.string()))
    if pa.types.is_timestamp(column.type):
        at_midnight = pc.all(pc.equal(pc.floor_temporal(column, unit="day"), column)).as_py()
        return pc.replace_substring_regex(column.cast(pa.string()), " .*" if at_midnight else r"\.0+$", "")
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def is_missing_word(text: ArrowColumn, words: list[str] = _MISSING_WORDS) -> ArrowColumn:
    """A mask of the values such as `NA` and `?`, in any letter case."""
    return pc.is_in(pc.utf8_lower(text), pa.array(words))


def drop_missing(text: ArrowColumn, words: list[str] = _MISSING_WORDS) -> ArrowColumn:
    """Drop nulls, and words such as `NA` and `?`."""
    return text.filter(pc.invert(is_missing_word(text, words))).drop_null()


def unique_text(column: ArrowColumn) -> pa.Array:
    """The distinct values as text, without null."""
    return pc.unique(as_text(pc.unique(column))).drop_null()


def matching(text: ArrowColumn, pattern: str) -> ArrowColumn:
    """Set the values that do not match the pattern to null."""
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def count(column: ArrowColumn) -> int:
    """The number of values that are not null."""
    return int(len(column) - column.null_count)


def distinct(column: ArrowColumn) -> tuple[pa.Array, pa.Array]:
    """The distinct values, and each row's position among them (null for null)."""
    coded = pc.dictionary_encode(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
    return coded.dictionary, coded.indices
