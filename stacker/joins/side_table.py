"""A side file as typed columns in a canonical row order, and several files stacked as one table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.arrow_columns import NA_WORDS, ArrowColumn, as_text, distinct, is_missing_word, is_numeric, to_floats
from stacker.data.fields import Field, infer_field
from stacker.data.key_codes import as_codes, pick, take_rows
from stacker.data.raw_table import RawTable, is_saved_index, listed
from stacker.joins.column_names import is_key_name, plain
from stacker.joins.keyed_table import IS_TRAIN, KeyedTable

_ROLE = re.compile(r"(?<![a-z])(train|test)(?:ing)?(?![a-z])")


@dataclass(frozen=True, eq=False)
class SideFile:
    """A side file's `name`, the types of its columns, and its rows as compressed Arrow or as a table.

    The rows are sorted by a hash of their values, so nothing that is made from them depends on the file's order.
    """

    name: str
    fields: tuple[Field, ...]
    content: bytes | pa.Table

    @classmethod
    def infer(cls, name: str, raw: RawTable) -> "SideFile":
        names = [name for name, column in raw.columns.items() if not is_saved_index(name, column)]
        if not raw.n_rows or not names:
            raise StackerError("It has no rows, or no named columns.")
        typed = {name: infer_field(raw, name, [], name in raw.strings) for name in names}
        columns = {name: column for name, (_, column) in typed.items()}
        return cls(name, tuple(field for field, _ in typed.values()), _canonical(columns))

    def newer(self, raw: RawTable) -> "SideFile":
        """This file with other rows, which are typed as its own were."""
        found = {plain(name): name for name in raw.columns} | {name: name for name in raw.columns}
        names = {field.name: found.get(field.name) or found.get(plain(field.name)) for field in self.fields}
        if missing := [name for name, own in names.items() if own is None]:
            raise StackerError(
                f"{raw.label} lacks {listed(missing)}, which {self.name} had. Add them, empty if need be."
            )
        renamed = RawTable(raw.label, {n: raw.columns[str(own)] for n, own in names.items()}, raw.n_rows, raw.decimal)
        return SideFile(self.name, self.fields, _canonical({f.name: f.convert(renamed, []) for f in self.fields}))

    @property
    def stem(self) -> str:
        return stem_of(self.name)

    @property
    def role(self) -> str | None:
        """ "train" or "test", if the name says that it belongs to one of them."""
        return found[1] if (found := _ROLE.search(self.stem.lower())) else None

    @property
    def family(self) -> str:
        """The name without role and numbers: `events` for `train_events` and for `events_2019`."""
        return re.sub(r"\d+", "", _ROLE.sub("", self.stem.lower())).strip("_-. ")

    @cached_property
    def table(self) -> KeyedTable:
        table = pa.ipc.open_file(self.content).read_all() if isinstance(self.content, bytes) else self.content
        return KeyedTable({name: table[name].combine_chunks() for name in table.column_names})

    def packed(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_file(sink, self.content.schema, options=options) as writer:
            writer.write_table(self.content)
        return bytes(sink.getvalue())

    def __reduce__(self) -> tuple[Any, ...]:
        return SideFile, (self.name, self.fields, self.packed())


def stem_of(name: str) -> str:
    """A file's name without its suffixes."""
    return re.sub(r"(\.[a-z][a-z\d]{1,6}){1,2}$", "", name, flags=re.IGNORECASE)


def is_label(column: ArrowColumn) -> bool:
    return bool(pa.types.is_dictionary(column.type) or pa.types.is_string(column.type))


def is_serial(name: str, column: ArrowColumn) -> bool:
    """Whether these are whole numbers that only number the rows. As features, they would reveal the rows' order."""
    if column.type != pa.int64() or len(column) < 3 or len(pc.unique(column[:1000])) < len(column[:1000]):
        return False
    steps = np.diff(np.sort(column.drop_null().to_numpy()))
    return bool((steps == 1).all() or (is_key_name(name) and steps.all()))


def as_labels(column: ArrowColumn) -> pa.Array:
    """Encode as sorted labels. `NA` and the like are missing, unless no value repeats, as in a list of countries."""
    values, positions = distinct(column)
    text = as_text(values)
    if len(values) < len(column):
        text = pc.if_else(is_missing_word(text, NA_WORDS), None, text)
    levels = pc.unique(text).drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(text, levels).take(positions), levels)


def _canonical(columns: dict[str, ArrowColumn]) -> pa.Table:
    """Sort the rows by a hash of their values. A list of unique ids loses the few rows that repeat another whole."""
    table = pa.table({name: as_labels(column) if is_label(column) else column for name, column in columns.items()})
    hashes, serials = np.zeros(len(table), np.uint64), {n for n, c in columns.items() if is_serial(n, c)}
    for name in sorted(set(columns) - serials):
        hashes = hashes * np.uint64(1_000_003) + _hashes(table[name].combine_chunks())
    order = np.argsort(hashes)
    is_new = np.r_[True, np.diff(hashes[order]) > 0][: len(order)]
    if not serials and 0.95 * len(order) < is_new.sum() == pc.count_distinct(distinct(table[0])[1]).as_py() < len(
        order
    ):
        order = order[is_new]
    return table.take(order)


def _hashes(column: pa.Array) -> np.ndarray:
    if is_label(column):
        return pick(pd.util.hash_array(column.dictionary.to_numpy(zero_copy_only=False)), as_codes(column.indices), 0)
    return pd.util.hash_array(to_floats(column if is_numeric(column) else column.cast(pa.int64())))


def stack(files: Sequence[SideFile]) -> KeyedTable:
    """The files' rows as one table, with the columns of all. Files that list different things say which they are."""
    if len(files) == 1:
        return files[0].table
    sizes, names = [len(file.table) for file in files], dict[str, str]()
    parts = [{names.setdefault(plain(name), name): file.table[name] for name in file.table.names} for file in files]
    columns = {name: concatenate([part.get(name) for part in parts], sizes) for name in names.values()}
    positions = np.repeat(np.arange(len(files)), sizes)
    if all(file.role for file in files):
        columns[IS_TRAIN] = take_rows(pa.array([int(file.role == "train") for file in files]), positions)
    elif len({file.family for file in files}) > 1:
        columns.setdefault("file", as_labels(take_rows(pa.array([file.stem for file in files]), positions)))
    return KeyedTable(columns)


def concatenate(parts: Sequence[ArrowColumn | None], sizes: Sequence[int]) -> pa.Array:
    """One column from parts of these sizes, in a type that holds them all. A missing part is null."""
    filled = [None if part is None or part.null_count == len(part) else part for part in parts]
    present = [part for part in filled if part is not None]
    types = {part.type for part in present}
    if all(map(is_numeric, present)):
        kind = types.pop() if len(types) == 1 else pa.float64()
    else:
        kind = types.pop() if all(map(pa.types.is_timestamp, types)) else pa.string()

    def converted(part: ArrowColumn | None, size: int) -> ArrowColumn:
        if part is None:
            return pa.nulls(size, kind)
        return as_text(part) if kind == pa.string() else part.cast(kind, safe=False)

    column = pa.chunked_array(map(converted, filled, sizes), kind).combine_chunks()
    return as_labels(column) if kind == pa.string() else column
