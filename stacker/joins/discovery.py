"""Finding how side tables hang on the main table and on each other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stacker.core import Target
from stacker.data.arrow_columns import ArrowColumn, is_numeric
from stacker.data.key_codes import match_keys
from stacker.data.raw_table import listed
from stacker.joins import guards
from stacker.joins.aggregates import Measure
from stacker.joins.clocks import RowTimes
from stacker.joins.column_names import is_key_name
from stacker.joins.guards import UnusableTableError
from stacker.joins.key_choice import JoinKey, Parent, choose_keys, given_key
from stacker.joins.links import TableLink, Tables, Timing, follow, look_up
from stacker.joins.past_only import held_to_past
from stacker.joins.side_table import is_serial
from stacker.joins.slots import Slots, find_slots, melt

MAX_HOPS = 3
_GUARD_ROWS = 5000
# By table: by its key columns, the parent's column, or `None` to find that. Empty where the key is to be found too.
GivenKeys = Mapping[str, Mapping[str, str | None]]


@dataclass(eq=False)
class _Node:
    """A joined table, as a parent for further ones. It `is_aligned` if it has one row for each of the main table's."""

    parent: Parent
    link: TableLink | None
    hops: int
    is_aligned: bool
    children: list["_Node"] = field(default_factory=list)
    keys: dict[str, list[JoinKey]] = field(default_factory=dict)

    def links(self) -> tuple[TableLink, ...]:
        found = (replace(child.link, children=child.links()) for child in self.children if child.link)
        # The main table's own slots are features already, so they count only where they lead on.
        return tuple(link for link in found if link.kind != "slots" or link.children or self.link)


class Discovery:
    """Joins one table at a time: first by the surest kind of key, and among those by the fewest hops.

    given : the tables that the user named, which no mere suspicion keeps out
    ignored : for each table that is not joined, the reason
    """

    def __init__(
        self, main: Parent, target: Target, tables: Tables, given: GivenKeys, timeline: RowTimes | None
    ) -> None:
        self.target, self.tables, self.given, self.timeline = target, tables, given, timeline
        self.ignored = dict.fromkeys(tables, "shares no key with train and test, or with a table that is joined")
        self._waiting, self._nodes, self._names = set(tables), list[_Node](), set[str]()
        self._root = self._add(None, _Node(main, None, 0, True))

    def links(self) -> tuple[TableLink, ...]:
        """The main table's links, each with those under it."""
        while options := sorted(self._options(), key=lambda option: option[0]):
            best, _, name = options[0]
            self._waiting.remove(name)
            parents = [node for rank, node, other in options if other == name and rank[:2] == best[:2]]
            try:
                joined = [(node, self._join(node, name, key)) for node in parents for key in node.keys[name]]
            except UnusableTableError as error:
                self.ignored[name] = str(error)
                continue
            del self.ignored[name]
            for node, child in joined:
                self._add(node, child)
        return self._root.links()

    def _options(self) -> Iterator[tuple[tuple[bool, int, float, str], _Node, str]]:
        for node in self._nodes:
            for name in sorted(self._waiting):
                if name not in node.keys:
                    node.keys[name] = self._keys(node, name)
                if keys := node.keys[name]:
                    yield (keys[0].is_doubtful, node.hops, -keys[0].rank[-1], name), node, name

    def _keys(self, node: _Node, name: str) -> list[JoinKey]:
        table, given = self.tables[name], self.given.get(name)
        keys = given_key(node.parent, table, given) if given else choose_keys(node.parent, table, name)
        if keys and keys[0].flaw:
            if node is self._root:
                self.ignored[name] = f"{keys[0].flaw} by {listed(pair.right for pair in keys[0].pairs)}"
                self._waiting -= {name} if keys[0].is_lopsided else set()
            return []
        return keys

    def _add(self, above: _Node | None, node: _Node) -> _Node:
        if above:
            above.children.append(node)
        if node.hops < MAX_HOPS and not (node.link and node.link.kind == "summary"):
            self._nodes.append(node)
        for slots in find_slots(node.parent.table) if node.is_aligned else ():
            self._add(node, self._slots_node(node, slots))
        return node

    def _slots_node(self, node: _Node, slots: Slots) -> _Node:
        parent, stem = node.parent, next(iter(slots))
        name, (table, rows) = self._unused(f"{parent.name}.{stem}".lstrip(".")), melt(parent.table, slots)
        # Two slots may be two roles, as a match's teams are. More are joined only together.
        if len(slots[stem]) > 2:
            parent.offered[:] = [column for column in parent.offered if column not in slots[stem]]
        melted = Parent(name, table, [stem], None if parent.is_train is None else parent.is_train[rows])
        return _Node(melted, TableLink(name, "slots", columns=tuple(slots), slots=slots), node.hops, False)

    def _join(self, node: _Node, name: str, key: JoinKey) -> _Node:
        table, link = self.tables[name], self._link(node, name, key)
        if node.is_aligned:
            self._check_content(link, key)
            self._check_means(link, key)
        first, *others = node.keys[name]
        is_plain = key is first and all(other.right != key.right for other in others)
        by = "" if is_plain else f"[{', '.join(pair.left for pair in key.pairs)}]"
        link = replace(link, name=self._unused(name + by))
        offered, is_train = [column for column in table.names if column not in key.right], None
        if link.kind == "lookup":
            table, is_train = look_up(link, node.parent.table, table), node.parent.is_train
        parent = Parent(link.name, table, offered, is_train)
        return _Node(parent, link, node.hops + 1, node.is_aligned and link.kind == "lookup")

    def _link(self, node: _Node, name: str, key: JoinKey) -> TableLink:
        table, link = self.tables[name], TableLink(name, "lookup", name, key.left, key.right)
        columns = [each for each in table.names if each not in key.right and not is_serial(each, table[each])]
        if not key.is_lookup:
            is_nested = node.is_aligned or (node.link is not None and node.link.kind == "many" and key.is_per_row)
            link = replace(link, kind="many" if is_nested else "summary")
        if link.kind == "summary":
            columns = [each for each in columns if is_numeric(table[each]) and not is_key_name(each)]
        link = replace(link, columns=tuple(columns))
        return link if self.timeline is None else held_to_past(link, key, self.timeline, node is self._root)

    def _check_content(self, link: TableLink, key: JoinKey) -> None:
        """Refuse a table that gives training rows their own targets, or predictions of them."""
        if link.kind != "lookup" and not key.is_per_row:
            return
        rows = np.sort(np.random.default_rng(0).permutation(len(self.target))[:_GUARD_ROWS])
        columns, target = self._columns(link, key, rows), self.target.take(rows)
        reason = guards.copied_target(columns, target, key.is_per_row)
        if link.kind == "lookup" and key.is_per_row:
            reason = reason or guards.listed_class(key.is_found[rows], target)
        if not reason and key.is_per_row and link.table not in self.given:
            reason = self._predictions_in(link, columns, rows)
        if reason:
            raise UnusableTableError(reason)

    def _check_means(self, link: TableLink, key: JoinKey) -> None:
        """Refuse a table whose numbers for a shared key were made from the targets of the rows that share it."""
        is_past_only = link.kind != "lookup" and link.timing.stamps
        if key.is_per_row or is_past_only or link.table in self.given:
            return
        keys = key.parent.table.keys(key.left)
        groups = match_keys(keys, keys)[0][: len(self.target)]
        rows = np.argsort(groups, kind="stable")[-_GUARD_ROWS:]
        if reason := guards.averaged_target(self._columns(link, key, rows), self.target.take(rows), groups[rows]):
            raise UnusableTableError(reason)

    def _columns(self, link: TableLink, key: JoinKey, rows: np.ndarray) -> dict[str, ArrowColumn]:
        """What a table gives these training rows at any time: its columns, or the means of its numbers."""
        source = next(follow([replace(link, timing=Timing())], key.parent.table.take(rows), None, self.tables))[1]
        statistic = "value" if link.kind == "lookup" else "mean"
        names = [name for name in link.columns if link.kind == "lookup" or is_numeric(key.table[name])]
        return {name: source.compute(Measure(statistic, name)) for name in names}

    def _predictions_in(self, link: TableLink, columns: Mapping[str, ArrowColumn], rows: np.ndarray) -> str | None:
        """Why a table seems to hold predictions. Several records for a row must both be named and behave so."""
        named, main = guards.named_predictions(columns), self._root.parent.table.take(rows)
        if link.kind != "lookup":
            columns = {name: columns[name] for name in named}
        elif named:
            return f"seems to hold predictions, as {named[0]!r}"
        return guards.seeming_predictions(columns, self.target.take(rows), [main[name] for name in main.names])

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "'"
        self._names.add(name)
        return name
