"""One schema, learnt from train, types every frame and encodes it as numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import Column, StackerError, Table, log
from stacker.data.arrow_columns import ArrowColumn, count, distinct, from_series, matching, to_floats, to_frame
from stacker.data.fields import Field
from stacker.data.raw_table import RawTable, Source, listed, read_raw_table
from stacker.data.subfields import Subfield, date_subfields, text_subfields

_MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Feature:
    """How a column of the frame is encoded: itself, then its subfields, which are stored as `parts`."""

    field: Field
    kind: Literal["number", "date", "category", "text"] = "number"
    levels: tuple[str, ...] = ()
    parts: tuple[Subfield, ...] = ()

    @classmethod
    def learn(cls, field: Field, column: ArrowColumn) -> "Feature":
        """Learn a column's kind, levels and subfields from its training values."""
        if field.type == "date":
            return cls(field, "date", parts=date_subfields(distinct(column)[0]))
        if field.type not in ("labels", "text", "categorical"):
            return cls(field)
        values, positions = distinct(_canonical(column))
        subfields = text_subfields(values, positions)
        if field.type == "categorical" or (field.type == "labels" and not is_free_text(values, count(column))):
            return cls(field, "category", tuple(values.sort().to_pylist()), subfields)
        # A text seen once says nothing as a level, and keeping every one would make the schema as large as train.
        repeated = np.bincount(positions.drop_null().to_numpy()) > 1
        return cls(field, "text", tuple(values.filter(repeated).sort().to_pylist()), subfields)

    def encode(self, column: ArrowColumn) -> Iterator[np.ndarray]:
        if self.kind == "number":
            yield to_floats(column)
            return
        if self.kind == "date":
            values, positions = distinct(column)
            yield to_floats(column.cast(pa.int64())) / _MICROSECONDS_A_DAY
        else:
            values, positions = distinct(_canonical(column))
            yield to_floats(pc.index_in(values, pa.array(self.levels, pa.string())).take(positions))
        for subfield in self.parts:
            yield to_floats(subfield.extract(values).take(positions))


@dataclass(frozen=True)
class Schema:
    """The feature columns, in order. A row's encoding depends on that row and the schema alone."""

    features: tuple[Feature, ...]

    @property
    def names(self) -> list[str]:
        """The columns of the frame."""
        return [feature.field.name for feature in self.features]

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The columns of the table. A subfield's name gains a prime if a column has it already."""
        columns, used = [], set(self.names)
        for feature in self.features:
            source = feature.field.name
            levels = max(1, len(feature.levels)) if feature.kind in ("category", "text") else 0
            columns.append(Column(source, feature.kind, levels))
            for subfield in feature.parts:
                name = f"{source}.{subfield.name}"
                while name in used:
                    name += "'"
                used.add(name)
                levels = len(subfield.levels or ())
                columns.append(Column(name, "category" if levels else "number", levels, source))
        return tuple(columns)

    def convert(self, raw: RawTable, notes: list[str] | None = None) -> dict[str, ArrowColumn]:
        """Convert the feature columns to train's types. What is read as missing goes to `notes`, or else to the log."""
        raw = raw.spelled_as(self.names)
        if missing := [name for name in self.names if name not in raw.columns]:
            raise StackerError(
                f"The feature columns {listed(missing)} are not in {raw.label}. Add them, empty if need be."
            )
        warnings: list[str] = []
        columns = {f.field.name: f.field.convert(raw, warnings if notes is None else notes) for f in self.features}
        for warning in warnings:
            log.warning(warning)
        return columns

    def encode(self, frame: Source) -> Table:
        """Encode rows as models see them. They may be raw or already typed; other columns than features are ignored."""
        columns = self.convert(raw := read_raw_table(frame, role="the rows"))
        return replace(self._table(columns, to_frame(columns, raw.n_rows)), sparse=raw.sparse)

    def encode_typed(self, frame: pd.DataFrame) -> Table:
        """As `encode`, for a frame that this schema has typed. The table shares it rather than holding a copy."""
        return self._table({name: from_series(frame[name]) for name in self.names}, frame)

    def _table(self, columns: Mapping[str, ArrowColumn], original: pd.DataFrame) -> Table:
        values = np.empty((len(self.columns), len(original)))
        encoded = (array for feature in self.features for array in feature.encode(columns[feature.field.name]))
        for position, array in enumerate(encoded):
            values[position] = array
        return Table(_transposed(values), self.columns, original=original)

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(feature) for feature in self.features]

    @classmethod
    def from_json(cls, features: Sequence[Mapping[str, Any]]) -> "Schema":
        """The inverse of `to_json`, once JSON's lists are tuples again."""

        def feature(field: dict[str, Any], parts: Sequence[dict[str, Any]], **others: Any) -> Feature:
            return Feature(Field(**field), parts=tuple(Subfield(**each) for each in parts), **others)

        return cls(tuple(feature(**each) for each in features))


def _canonical(column: ArrowColumn) -> ArrowColumn:
    """Normalise Unicode, so that an accented letter or a space has one spelling, whichever system wrote it."""
    text = column.cast(pa.string())
    return text if pc.all(pc.string_is_ascii(text), min_count=0).as_py() else pc.utf8_normalize(text, "NFKD")


def is_free_text(values: pa.Array, n_rows: int) -> bool:
    """Whether these distinct values are sentences, or phrases that seldom repeat."""
    if len(values) < 20:
        return False
    # Some scripts put no spaces between words, which there take about two letters each.
    unspaced = pc.mean(pc.count_substring_regex(values[:1000], r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")).as_py()
    words = pc.mean(pc.count_substring(values, " ")).as_py() + 1 + unspaced / 2
    has_letters = 2 * count(matching(values[:1000], r"\pL\pL")) > min(len(values), 1000)
    return has_letters and bool(words >= 8 or (words >= 3 and len(values) >= 0.3 * n_rows))


def _transposed(values: np.ndarray) -> np.ndarray:
    """A row-major transpose, made in blocks that stay in the cache."""
    rows = np.empty(values.shape[::-1])
    for start in range(0, len(rows), 1024):
        rows[start : start + 1024] = values[:, start : start + 1024].T
    return rows
