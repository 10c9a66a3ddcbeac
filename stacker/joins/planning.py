"""From a dataset and its side files to the joins, and to the dataset with their columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from stacker.core import StackerError
from stacker.data import Dataset
from stacker.data.arrow_columns import from_series, to_frame
from stacker.data.fields import Field
from stacker.data.raw_table import listed, match_names
from stacker.folds.plan import FoldPlan
from stacker.joins.clocks import RowTimes, TimeColumn
from stacker.joins.discovery import Discovery, GivenKeys
from stacker.joins.join_plan import JoinedColumn, Joins, as_feature
from stacker.joins.key_choice import Parent
from stacker.joins.keyed_table import IS_TRAIN, KeyedTable
from stacker.joins.links import TableLink, Tables, follow
from stacker.joins.row_counts import row_counts
from stacker.joins.side_table import SideFile, stack
from stacker.joins.stacking_files import group_files
from stacker.joins.width import Offer, choose_columns, max_columns


def plan_joins(
    dataset: Dataset, fold_plan: FoldPlan, files: Sequence[SideFile], keys: GivenKeys
) -> tuple[Joins, pd.DataFrame]:
    """The joins, and their columns for train's rows and then test's. `keys` has the files that the user named."""
    groups, (main, fields) = group_files(files), _main_table(dataset)
    tables, timeline = {name: stack(group) for name, group in groups.items()}, _timeline(main, fold_plan)
    discovery = Discovery(main, dataset.target, tables, _keys_by_table(groups, tables, keys), timeline)
    links, rows, counted = discovery.links(), main.table, {}
    # Under time folds, a count of all rows would tell of later ones.
    for link, file in row_counts(main, links) if timeline is None else ():
        links, tables[link.table], counted[link.table] = (*links, link), file.table, [file]
    offers = _offers(links, rows, timeline.times if timeline else None, tables)
    chosen = choose_columns(offers, map(rows.__getitem__, rows.names), len(dataset.train), max_columns(len(rows)))
    links = _giving(links, chosen)
    columns = _named(chosen, {*main.table.names, *dataset.train_only})
    used = {each.table for link in links for each in link.with_descendants()}
    reasons = {name: discovery.ignored.get(name, "adds nothing new that varies") for name in groups if name not in used}
    clock = timeline.clock if timeline and any(map(_is_dated, links)) else None
    read = {name for link in links for names in (link.left, *link.slots.values()) for name in names}
    joins = Joins(
        links=links,
        columns=columns,
        inputs=tuple(field for field in fields if field.name in read or (clock and field.name == clock.column)),
        clock=clock,
        files={name: tuple(group) for name, group in (groups | counted).items() if name in used},
        ignored={file.name: reason for name, reason in reasons.items() for file in groups[name]},
    )
    made = {column.name: as_feature(offer.column) for column, offer in zip(columns, chosen, strict=True)}
    return joins, to_frame(made, len(main.table))


def _main_table(dataset: Dataset) -> tuple[Parent, list[Field]]:
    """Train's and test's rows, with their id, and the types of those columns."""
    fields, n_train = [feature.field for feature in dataset.schema.features], len(dataset.train)
    both = pd.concat([dataset.train, dataset.test] if len(dataset.test) else [dataset.train], ignore_index=True)
    columns, reused_id = {name: from_series(both[name]) for name in both}, None
    if dataset.id_name and dataset.id_name not in columns and dataset.key is None:
        ids = KeyedTable({"id": pa.array(np.concatenate([dataset.train_ids, dataset.test_ids]), pa.string())})
        reused_id = None if ids.is_unique("id") else dataset.id_name
        columns, fields = {dataset.id_name: ids["id"]} | columns, [Field(dataset.id_name, "labels"), *fields]
    is_train = np.arange(n_train + len(dataset.test)) < n_train
    table = KeyedTable(columns | {IS_TRAIN: pa.array(is_train.astype(np.int64))})
    return Parent("", table, table.names, is_train, reused_id), fields


def _timeline(main: Parent, fold_plan: FoldPlan) -> RowTimes | None:
    """The rows' times under time folds: the folds' column, or else a date that orders train as the folds do."""
    if fold_plan.times is None:
        return None
    table, named, n_train = main.table, str(fold_plan.keywords.get("time", "")), len(fold_plan.times)
    names = tuple(name for name in ([named] if named in table.names else named.split(", ")) if name in table.names)
    for name in names if len(names) == 1 else [n for n in table.names if pa.types.is_timestamp(table[n].type)]:
        if clock := TimeColumn.of(name, table[name]):
            times = clock.read(table)
            if len(names) == 1 or np.array_equal(pd.factorize(times[:n_train], sort=True)[0], fold_plan.times):
                return RowTimes((name,), clock, times, n_train)
    return RowTimes(names, None, np.full(len(table), np.nan), n_train)


def _keys_by_table(groups: Mapping[str, Sequence[SideFile]], tables: Tables, keys: GivenKeys) -> GivenKeys:
    found: dict[str, dict[str, str | None]] = {}
    for name, group in groups.items():
        for file in (file for file in group if file.name in keys):
            columns = match_names(keys[file.name], tables[name].names)
            if missing := [column for column in keys[file.name] if column not in columns]:
                raise StackerError(
                    f"{file.name} has no column {listed(missing)}. It has {listed(file.table.names, 12)}."
                )
            found[name] = {columns[right]: left for right, left in keys[file.name].items()} or found.get(name, {})
    return found


def _offers(links: Sequence[TableLink], rows: KeyedTable, times: np.ndarray | None, tables: Tables) -> Iterator[Offer]:
    hops = dict(_hops(links, 0))
    for link, source in follow(links, rows, times, tables):
        for measure in source.propose():
            yield Offer(link.name, measure, hops[link.origin(measure.column)], source.compute(measure))


def _hops(links: Sequence[TableLink], n: int) -> Iterator[tuple[str, int]]:
    for link in links:
        yield link.name, (own := n + (link.kind != "slots"))
        yield from _hops(link.children, own)


def _named(chosen: Sequence[Offer], taken: set[str]) -> tuple[JoinedColumn, ...]:
    columns = []
    for offer in chosen:
        name = f"{offer.link}.{offer.measure}"
        while name in taken:
            name += "'"
        taken.add(name)
        columns.append(JoinedColumn(name, offer.link, offer.measure))
    return tuple(columns)


def _giving(links: Sequence[TableLink], chosen: Sequence[Offer]) -> tuple[TableLink, ...]:
    """The links without those that no chosen column needs."""
    by_name = {each.name: each for link in links for each in link.with_descendants()}
    needed = {name for offer in chosen for name in (offer.link, by_name[offer.link].origin(offer.measure.column))}

    def kept(links: Sequence[TableLink], dates_parent: bool) -> tuple[TableLink, ...]:
        pruned = (replace(link, children=kept(link.children, link.kind == "many")) for link in links)
        return tuple(
            link for link in pruned if link.name in needed or link.children or (dates_parent and link.timing.stamps)
        )

    return kept(links, False)


def _is_dated(link: TableLink) -> bool:
    return any(each.timing.stamps or each.timing.others for each in link.with_descendants())
