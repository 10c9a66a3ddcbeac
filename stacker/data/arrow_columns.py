"""Columns as Arrow arrays: to and from pandas, and as text."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray

# What stands for "no value" among numbers and dates, in lower case. Among labels these are labels.
MISSING = pa.array(["na", "n/a", "nan", "nat", "null", "none", "<na>"])
PLACEHOLDERS = pa.array(["?", "-", "--", ".", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "missing"])


def from_series(series: pd.Series) -> ArrowColumn:
    """Strings, categories of strings, booleans, int64, float64 or timestamps in UTC. Durations are seconds."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        labels = as_text(from_series(series.cat.categories.to_series()))
        return pc.dictionary_encode(labels.take(pa.array(codes, mask=codes < 0)))
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    with suppress(pa.ArrowException, OverflowError, TypeError):
        cells = pa.array(series, from_pandas=True)
        kind = cells.type
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return cells.cast(pa.timestamp("us"), safe=False)
        if pa.types.is_duration(kind):
            return from_series(cells.to_pandas())
        if pa.types.is_integer(kind):
            return cells.cast(pa.int64())
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
            return cells.cast(pa.float64())
        if pa.types.is_boolean(kind):
            return cells
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            return cells.cast(pa.string())
    return pa.array(series.astype(object).map(str, na_action="ignore").to_numpy(object), pa.string(), from_pandas=True)


def to_frame(columns: Mapping[str, ArrowColumn], n_rows: int) -> pd.DataFrame:
    """With a RangeIndex, and NaN for missing text in every version of pandas."""
    if not columns:
        return pd.DataFrame(index=pd.RangeIndex(n_rows))
    frame = pa.table(dict(columns)).to_pandas()
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = frame[name].where(frame[name].notna(), np.nan)
    return frame


def to_floats(cells: ArrowColumn) -> np.ndarray:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def is_text(cells: ArrowColumn) -> bool:
    return bool(pa.types.is_string(cells.type))


def is_numeric(cells: ArrowColumn) -> bool:
    return cells.type in (pa.bool_(), pa.int64(), pa.float64())


def as_text(cells: ArrowColumn) -> ArrowColumn:
    """Each cell as a file would spell it, trimmed; blank cells are null."""
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_floating(cells.type):
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        cells = pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), cells.cast(pa.string()))
    if pa.types.is_timestamp(cells.type):
        at_midnight = pc.all(pc.equal(pc.floor_temporal(cells, unit="day"), cells)).as_py()
        return pc.replace_substring_regex(cells.cast(pa.string()), " .*" if at_midnight else r"\.0+$", "")
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), pa.scalar(None, pa.string()), text)


def without(text: ArrowColumn, *tokens: pa.Array) -> ArrowColumn:
    """The cells that are neither null nor, in any letter case, among the tokens."""
    text = text.drop_null()
    return text.filter(pc.invert(pc.is_in(pc.utf8_lower(text), pa.concat_arrays(tokens))))


def matching(text: ArrowColumn, pattern: str) -> ArrowColumn:
    """The cells with those that do not match the pattern set to null."""
    return pc.if_else(pc.match_substring_regex(text, pattern), text, pa.scalar(None, pa.string()))


def null_where(mask: ArrowColumn, cells: ArrowColumn) -> ArrowColumn:
    """The cells with those under the mask set to null."""
    return pc.if_else(mask, pa.scalar(None, cells.type), cells)


def count(cells: ArrowColumn) -> int:
    """How many are not null."""
    return int(len(cells) - cells.null_count)


def distinct(cells: ArrowColumn) -> tuple[pa.Array, pa.Array]:
    """The distinct values, and each cell's position among them (null for null)."""
    coded = pc.dictionary_encode(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    return coded.dictionary, coded.indices


def by_value(cells: ArrowColumn, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Convert each distinct value once."""
    values, positions = distinct(cells)
    return convert(values).take(positions)
