"""The joins in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stacker.data.raw_table import listed
from stacker.joins.join_plan import Joins
from stacker.joins.keyed_table import IS_TRAIN
from stacker.joins.links import TableLink


@dataclass(frozen=True)
class JoinSummary:
    """One join: a `table` and its `files`, what it is joined `to`, by which `key` and `how`, and its `columns`."""

    files: list[str]
    table: str
    to: str
    key: list[str]
    how: str
    columns: int

    def __str__(self) -> str:
        columns = "1 column" if self.columns == 1 else f"{self.columns} columns"
        if not self.files:
            return f"Joined the number of rows in train and test with the same {listed(self.key)}."
        return f"Joined {', '.join(self.files)} to {self.to} by {listed(self.key)}: {self.how}, {columns}."


def describe_joins(joins: Joins) -> list[JoinSummary]:
    by_name = {link.name: link for link in joins.all_links}
    uses = Counter(by_name[column.link].origin(column.measure.column) for column in joins.columns)

    def summaries(links: Sequence[TableLink], parent: str) -> Iterator[JoinSummary]:
        for link in links:
            if link.kind == "slots":
                yield from summaries(link.children, f"the slots of {parent}")
                continue
            n_columns = uses[link.name] + sum(uses[child.name] for child in link.children if child.kind == "slots")
            pairs = zip(link.left, link.right, strict=True)
            key = [left if left == right else f"{left}={right}" for left, right in pairs if left != IS_TRAIN]
            files = [file.name for file in joins.files[link.table] if link.kind != "counts"]
            yield JoinSummary(files, link.table, parent, key, _how(link), n_columns)
            yield from summaries(link.children, link.table)

    return list(summaries(joins.links, "train and test"))


def _how(link: TableLink) -> str:
    how = "looked up" if link.kind == "lookup" else "aggregated"
    if stamps := [clock.column for clock in link.timing.stamps]:
        how += f" up to each row's time, by {listed(stamps)}"
    return f"{how}, with a delay of {link.timing.delay:g} since it ends before test" if link.timing.delay else how
