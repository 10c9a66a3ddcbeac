"""A file or a frame as named columns whose text is still as it was written."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError, suggest
from stacker.data import limits
from stacker.data.arrow_columns import ArrowColumn, as_text, count, from_series, matching
from stacker.data.delimited import read_delimited
from stacker.data.files import File
from stacker.data.numbers import decimal_mark


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A frame, and a CSR matrix of further features for the same rows."""

    frame: pd.DataFrame
    matrix: Any

    def __len__(self) -> int:
        return len(self.frame)


class FrameLike(Protocol):
    """A pandas, Polars or Arrow table. A protocol, since type checkers take a frame for `Any` without pandas' stubs."""

    @property
    def columns(self) -> object: ...


Source: TypeAlias = FrameLike | SparseRows | File | str | os.PathLike[str]

_READERS: dict[str, Callable[[io.BytesIO], pd.DataFrame]] = {
    **dict.fromkeys((".feather", ".arrow", ".ftr"), pd.read_feather),
    **dict.fromkeys((".jsonl", ".ndjson"), lambda file: pd.DataFrame([*map(json.loads, filter(bytes.strip, file))])),
    ".json": lambda file: pd.DataFrame(json.load(file)),
}


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table's columns before they are typed.

    label : names the source in messages
    decimal : a file's decimal mark, where its values show it
    strings : the columns that a frame or a typed file holds as text
    headers : pairs of a name and how a file writes it, where that has spaces around it
    positions : each row's position in the source, if some rows were left out
    sparse : the matrix of `SparseRows`
    """

    label: str
    columns: dict[str, ArrowColumn]
    n_rows: int
    decimal: str | None = None
    strings: frozenset[str] = frozenset()
    headers: tuple[tuple[str, str], ...] = ()
    positions: np.ndarray | None = None
    sparse: Any = None

    @property
    def row_numbers(self) -> np.ndarray:
        """Each row's position in the source, from 0."""
        return np.arange(self.n_rows) if self.positions is None else self.positions

    @property
    def last_column(self) -> ArrowColumn:
        """In a sample submission, a column of predictions."""
        return [*self.columns.values()][-1]

    def where(self, name: str) -> str:
        return f"Column {name!r} of {self.label}"

    def find(self, name: object) -> str | None:
        """The column of this name, up to letter case and spacing."""
        return match_names([str(name)], self.columns).get(str(name))

    def need(self, name: object, role: str) -> str:
        """As `find`, but a missing column is refused."""
        if (found := self.find(name)) is None:
            raise StackerError(f"There is no {role} column {name!r} in {self.label}. {suggest(name, self.columns)}")
        return found

    def spelled_as(self, names: Iterable[str]) -> "RawTable":
        """Rename the columns that differ from these names only in letter case or spacing."""
        renamed = {found: name for name, found in match_names(names, self.columns).items()}
        return replace(self, columns={renamed.get(name, name): column for name, column in self.columns.items()})

    def keep(self, names: Iterable[str]) -> "RawTable":
        return replace(self, columns={name: self.columns[name] for name in names})

    def filter(self, mask: np.ndarray) -> "RawTable":
        """The rows where `mask` is true."""
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        sparse = None if self.sparse is None else self.sparse[mask]
        return replace(self, columns=columns, n_rows=int(mask.sum()), positions=self.row_numbers[mask], sparse=sparse)


def name_key(name: str) -> str:
    """A column's name without letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name.casefold())


def match_names(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """Each wanted name's column: the same name, or else the only one that differs in just case or spacing."""
    wanted, present = list(wanted), set(present)
    found = {name: name for name in wanted if name in present}
    missing, spare = [name for name in wanted if name not in found], present.difference(found)
    uses = Counter(name_key(name) for name in [*missing, *spare]) if missing else Counter()
    by_key = {name_key(name): name for name in spare}
    return found | {name: by_key[key] for name in missing if (key := name_key(name)) in by_key and uses[key] == 2}


def listed(names: Iterable[object], max_shown: int = 6) -> str:
    """Quote the first few names for a message."""
    names = list(names)
    more = f" and {len(names) - max_shown} more" if len(names) > max_shown else ""
    return ", ".join(map(repr, names[:max_shown])) + more


def rows(n: int) -> str:
    return "1 row" if n == 1 else f"{n:,} rows"


def is_saved_index(name: str, column: ArrowColumn) -> bool:
    """Whether this is the unnamed column of row numbers that pandas and R write."""
    return name.startswith("Unnamed: ") and count(matching(as_text(column), r"^\d+$")) == len(column)


def as_pandas(source: Any) -> Any:
    """Convert a Polars or Arrow frame or series to pandas, and return anything else as it is."""
    if type(source).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return source
    converted = (source.collect() if hasattr(source, "collect") else source).to_pandas()
    return converted.rename(converted.name or None) if isinstance(converted, pd.Series) else converted


def read_raw_table(source: Source, encoding: str = "utf-8", role: str = "the table") -> RawTable:
    """Read a frame or a file. `role` names a frame in messages."""
    source = as_pandas(source)
    if isinstance(source, RawTable):
        return source
    if isinstance(source, SparseRows):
        return replace(_from_frame(source.frame, role), sparse=source.matrix)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, role)
    if not isinstance(source, File | str | os.PathLike):
        raise StackerError(f"Give {role} as a pandas or Polars DataFrame or a path, not as {type(source).__name__}.")
    file = File.of(source)
    content = file.read_bytes()
    is_parquet = re.match(rb"PAR1[^0-9A-Za-z,;\t\r\n]", content)
    if reader := pd.read_parquet if is_parquet else _READERS.get(file.format):
        try:
            frame = reader(io.BytesIO(content))
        except (pa.ArrowException, OSError, ValueError, TypeError) as error:
            raise StackerError(f"Cannot read {file}: {error} Download or write it again.") from error
        return _from_frame(frame, file.name)
    names, columns, delimiter = read_delimited(content, encoding, str(file))
    raw = _from_columns(file.name, [name.strip() for name in names], _without_blank_rows(columns))
    raw = replace(raw, headers=tuple((name.strip(), name) for name in names if name != name.strip()))
    _refuse_totals(raw)
    head = pa.chunked_array([chunk for column in columns for chunk in column[:200].chunks], pa.string())
    return replace(raw, decimal=decimal_mark(head) or ("." if delimiter == "," else None))


def _from_frame(frame: pd.DataFrame, label: str) -> RawTable:
    limits.check_shape(len(frame), frame.shape[1], label)
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(level=named)
    names = [str(name) for name in frame.columns]
    raw = _from_columns(label, names, [from_series(series) for _, series in frame.items()])
    strings = frozenset(str(name) for name, series in frame.items() if pd.api.types.infer_dtype(series) == "string")
    return replace(raw, n_rows=len(frame), strings=strings)


def _from_columns(label: str, names: Sequence[str], columns: Sequence[ArrowColumn]) -> RawTable:
    n_rows = len(columns[0]) if columns else 0
    limits.check_shape(n_rows, len(columns), label)
    # Numbered afresh, since a table saved twice with its index has a blank name beside "Unnamed: 0".
    names = [f"Unnamed: {i}" if re.fullmatch(r"(Unnamed: [\d.]+)?", name) else name for i, name in enumerate(names)]
    named = list(zip(names, columns, strict=True))
    named = [(name, column) for name, column in named if not name.startswith("Unnamed: ") or count(as_text(column))]
    if twice := [name for name, uses in Counter(name for name, _ in named).items() if uses > 1]:
        raise StackerError(f"Several columns of {label} are named {listed(twice)}. Rename or delete the extra ones.")
    return RawTable(label, dict(named), n_rows)


def _refuse_totals(raw: RawTable) -> None:
    """Refuse a spreadsheet's closing row of sums, which would pass for a row of data."""
    first = next(iter(raw.columns.values()), pa.array([], pa.string()))
    total = r"(?i)^\s*((grand )?totals?|sum):?\s*$"
    if count(matching(first[-1:], total)) and count(matching(first, total)) == 1:
        raise StackerError(f"The last row of {raw.label} starts with {first[-1].as_py()!r}. Delete the row of totals.")


def _without_blank_rows(columns: list[ArrowColumn]) -> list[ArrowColumn]:
    blank = np.arange(len(columns[0]))
    for column in columns:
        blank = blank[np.asarray(pc.is_null(as_text(column.take(blank))))]
        if not len(blank):
            return columns
    kept = np.delete(np.arange(len(columns[0])), blank)
    return [column.take(kept) for column in columns]
