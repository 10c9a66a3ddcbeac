"""How one table hangs on another, and following those links from some rows to all that they can see."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import ArrowColumn
from stacker.data.key_codes import find_rows, match_keys, pick
from stacker.joins.aggregates import Aggregates, LazyColumns, LookedUp, Measure, Records
from stacker.joins.clocks import TimeColumn
from stacker.joins.keyed_table import KeyedTable
from stacker.joins.running_totals import Viewers
from stacker.joins.slots import Slots, melt

Tables = Mapping[str, KeyedTable]


@dataclass(frozen=True)
class Timing:
    """How a dated table is held to the past, under time folds.

    stamps : the columns that date a record: the latest of them an event, and the earliest a row that is looked up
    others : further dates of a looked-up row, each hidden until it has passed
    sees_same_time : whether a record of the row's very time reaches it
    delay : how long before the row's time a record must lie
    window : how far back a record is recent
    """

    stamps: tuple[TimeColumn, ...] = ()
    others: tuple[TimeColumn, ...] = ()
    sees_same_time: bool = True
    delay: float = 0.0
    window: float = 0.0


@dataclass(frozen=True)
class TableLink:
    """A table that is joined where its columns `right` equal its parent's `left`, or else the parent's `slots`.

    name : starts the names of the columns that it gives
    kind : a "lookup" has at most one row for each of the parent's. "many" and "slots" are aggregated. A "summary" has
        several rows for a record of an aggregated table, and gives that record their count and means. "counts" are
        looked up in a table that was made from train and test.
    columns : those that it offers as features
    """

    name: str
    kind: Literal["lookup", "many", "slots", "summary", "counts"]
    table: str = ""
    left: tuple[str, ...] = ()
    right: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    slots: Slots = field(default_factory=dict)
    timing: Timing = Timing()
    children: tuple["TableLink", ...] = ()

    def with_descendants(self) -> Iterator["TableLink"]:
        yield self
        for child in self.children:
            yield from child.with_descendants()

    def origin(self, column: str) -> str:
        """The name of the link that a column of this one's records comes from."""
        names = [each.name for each in self.with_descendants() if column.startswith(f"{each.name}.")]
        return self.name if column in self.columns else max(names, key=len, default=self.name)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "TableLink":
        timing = saved["timing"] | {n: tuple(TimeColumn(**c) for c in saved["timing"][n]) for n in ("stamps", "others")}
        saved = saved | {"timing": Timing(**timing), "children": tuple(map(cls.from_json, saved["children"]))}
        return cls(**saved)


def follow(
    links: Sequence[TableLink], rows: KeyedTable, times: np.ndarray | None, tables: Tables
) -> Iterator[tuple[TableLink, LookedUp | Aggregates]]:
    """Each link, with what it offers these rows. Nothing that is dated after a row's time reaches that row."""
    now = np.full(len(rows), np.nan) if times is None else times
    for link in links:
        if link.kind in ("lookup", "counts"):
            found = look_up(link, rows, tables[link.table], now)
            yield link, LookedUp({name: partial(_known_by, found, name, link.timing, now) for name in link.columns})
            yield from follow(link.children, found, times, tables)
            continue
        if link.kind == "slots":
            (table, groups), viewing = melt(rows, link.slots), np.arange(len(rows))
        else:
            table = tables[link.table]
            viewing, groups = match_keys(rows.keys(link.left), table.keys(link.right))
        viewers = Viewers(viewing, now - link.timing.delay, link.timing.sees_same_time)
        yield from _gather(link, table, groups, None, viewers, tables)


def look_up(link: TableLink, rows: KeyedTable, table: KeyedTable, times: np.ndarray | None = None) -> KeyedTable:
    """The table's row for each of `rows`. With `times`, it is empty if it did not exist by then."""
    found = find_rows(rows.keys(link.left), table.keys(link.right))
    if link.timing.stamps and times is not None:
        since = np.fmin.reduce([clock.read(table) for clock in link.timing.stamps])
        found = np.where(pick(since, found, np.nan) <= times, found, -1)
    return table.take(found)


def _known_by(found: KeyedTable, name: str, timing: Timing, times: np.ndarray) -> ArrowColumn:
    for clock in (*timing.stamps, *timing.others):
        if clock.column == name:
            return pc.if_else(pa.array(clock.read(found) <= times), found[name], None)
    return found[name]


def _gather(
    link: TableLink, table: KeyedTable, groups: np.ndarray, times: np.ndarray | None, viewers: Viewers, tables: Tables
) -> Iterator[tuple[TableLink, Aggregates]]:
    """Aggregate a table whose records have these groups, and are no earlier than `times`. Then those under it."""
    stamps = [clock.read(table) for clock in link.timing.stamps]
    if stamps:
        times = np.fmax.reduce(stamps) if times is None else np.maximum(times, np.fmax.reduce(stamps))
    elif times is None and link.kind != "slots":
        times = _inherited_times(link, table, tables)
    kept = np.flatnonzero((groups >= 0) if times is None else (groups >= 0) & ~np.isnan(times))
    table, groups, times = table.take(kept), groups[kept], None if times is None else times[kept]
    own = {name: partial(table.__getitem__, name) for name in link.columns}
    # Slots are as old as their row.
    then = viewers.times[groups] if link.kind == "slots" and viewers.times is not None else times
    looked_up = _further_columns([child for child in link.children if child.kind != "many"], table, then, tables)
    yield link, Aggregates(Records(own, looked_up, groups, times), viewers, link.timing.window)
    for child in link.children:
        if child.kind == "many":
            parents = find_rows(tables[child.table].keys(child.right), table.keys(child.left))
            since = None if times is None else pick(times, parents, np.nan)
            yield from _gather(child, tables[child.table], pick(groups, parents, -1), since, viewers, tables)


def _inherited_times(link: TableLink, table: KeyedTable, tables: Tables) -> np.ndarray | None:
    """The times of undated records that belong to something dated, as an order's lines do."""
    for child in link.children:
        if child.kind == "lookup" and child.timing.stamps:
            found = look_up(child, table, tables[child.table])
            return np.asarray(np.fmin.reduce([clock.read(found) for clock in child.timing.stamps]))
    return None


def _further_columns(
    links: Sequence[TableLink], table: KeyedTable, times: np.ndarray | None, tables: Tables
) -> LazyColumns:
    """The columns that lookups and summaries add to each record."""
    columns: dict[str, Callable[[], ArrowColumn]] = {}
    for link, source in follow(links, table, times, tables):
        if isinstance(source, LookedUp):
            measures = list(source.propose())
        else:
            measures = [Measure("count"), *(Measure("mean", name) for name in link.columns)]
        columns |= {f"{link.name}.{measure}": partial(source.compute, measure) for measure in measures}
    return columns
