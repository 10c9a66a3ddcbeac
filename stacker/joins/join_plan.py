"""`Joins`: the links, the columns that they give and the side files, which together can widen any rows."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stacker.core import StackerError, suggest, write_atomically
from stacker.data.arrow_columns import ArrowColumn, as_text
from stacker.data.dataset import with_tuples
from stacker.data.fields import Field
from stacker.data.raw_table import RawTable, Source, listed, read_raw_table
from stacker.joins.aggregates import Measure
from stacker.joins.clocks import TimeColumn
from stacker.joins.keyed_table import IS_TRAIN, KeyedTable
from stacker.joins.links import TableLink, Tables, follow
from stacker.joins.side_table import SideFile, is_label, stack, stem_of


class JoinedColumn(NamedTuple):
    """A feature that the link of this name gives."""

    name: str
    link: str
    measure: Measure


@dataclass(frozen=True, eq=False)
class Joins:
    """All that is needed to give raw rows their joined columns. A row's values depend on that row alone.

    inputs : the main table's columns that the links read
    clock : the one of them that holds a row's time, under time folds
    files : by table, the files that it is stacked from
    ignored : by name, why a file that was read is not joined
    key : a digest of all that it was planned from
    is_newer : whether some of the files have been replaced since
    """

    links: tuple[TableLink, ...]
    columns: tuple[JoinedColumn, ...]
    inputs: tuple[Field, ...]
    clock: TimeColumn | None
    files: Mapping[str, tuple[SideFile, ...]]
    ignored: Mapping[str, str]
    key: str = ""
    is_newer: bool = False

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def all_links(self) -> Iterator[TableLink]:
        return (each for link in self.links for each in link.with_descendants())

    @cached_property
    def _tables(self) -> Tables:
        return {name: stack(files) for name, files in self.files.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def attach(self, raw: RawTable, wanted: Collection[str]) -> RawTable:
        """The rows with their joined columns. Rows that have those `wanted` already, as a dataset's do, keep theirs."""
        if not any(name in wanted and (self.is_newer or name not in raw.columns) for name in self.names):
            return raw
        raw = raw.spelled_as(field.name for field in self.inputs)
        if missing := [field.name for field in self.inputs if field.name not in raw.columns]:
            raise StackerError(f"{raw.label} lacks {listed(missing)}, by which side tables are joined. Add them.")
        columns = {field.name: field.convert(raw, []) for field in self.inputs}
        rows = KeyedTable(columns | {IS_TRAIN: pa.array(np.zeros(raw.n_rows, np.int64))})
        made: dict[str, ArrowColumn] = {}
        for link, source in follow(self.links, rows, self.clock.read(rows) if self.clock else None, self._tables):
            made |= {each.name: source.compute(each.measure) for each in self.columns if each.link == link.name}
        return replace(raw, columns=raw.columns | {name: as_feature(made[name]) for name in self.names})

    def with_tables(self, newer: Mapping[str, Source], encoding: str = "utf-8") -> "Joins":
        """The same joins on newer rows for some of the files, each named as the file was or without its suffixes."""
        own, replaced = [file for files in self.files.values() for file in files if file.fields], {}
        for name, source in newer.items():
            stem = stem_of(Path(name).name).lower()
            if (file := next((file for file in own if file.stem.lower() == stem), None)) is None:
                raise StackerError(f"No side table {name!r} is joined. {suggest(name, [file.name for file in own])}")
            replaced[file.name] = file.newer(read_raw_table(source, encoding, name))
        files = {table: tuple(replaced.get(file.name, file) for file in each) for table, each in self.files.items()}
        return replace(self, files=files, is_newer=True)

    def save(self, folder: Path) -> None:
        """Write `joins.json`, and each side file as Arrow."""
        tables: dict[str, list[dict[str, Any]]] = {table: [] for table in self.files}
        for number, (table, file) in enumerate((table, file) for table, files in self.files.items() for file in files):
            with write_atomically(Path(folder, f"side-{number}.arrow")) as scratch:
                scratch.write_bytes(file.packed())
            tables[table].append({"name": file.name, "fields": file.fields, "number": number})
        with write_atomically(Path(folder, "joins.json")) as scratch:
            scratch.write_text(json.dumps(self.__getstate__() | {"files": tables}, default=asdict))

    @classmethod
    def load(cls, folder: Path) -> "Joins | None":
        """Read what `save` wrote, if it did. The side files stay compressed until rows are joined."""
        if not Path(folder, "joins.json").exists():
            return None
        saved = with_tuples(json.loads(Path(folder, "joins.json").read_bytes()))

        def side_file(name: str, fields: list[dict[str, Any]], number: int) -> SideFile:
            return SideFile(
                name, tuple(Field(**each) for each in fields), Path(folder, f"side-{int(number)}.arrow").read_bytes()
            )

        return cls(
            links=tuple(map(TableLink.from_json, saved["links"])),
            columns=tuple(JoinedColumn(name, link, Measure(**measure)) for name, link, measure in saved["columns"]),
            inputs=tuple(Field(**each) for each in saved["inputs"]),
            clock=saved["clock"] and TimeColumn(**saved["clock"]),
            files={table: tuple(side_file(**each) for each in files) for table, files in saved["files"].items()},
            ignored=saved["ignored"],
            key=saved["key"],
        )


def as_feature(column: ArrowColumn) -> ArrowColumn:
    """A joined column as a file's would be: labels as plain text."""
    return as_text(column) if is_label(column) else column
