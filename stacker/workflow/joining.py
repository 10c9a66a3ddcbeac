"""Giving a competition the columns of its side tables, and finding them again in the workspace."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import pandas as pd

from stacker.core import StackerError, log
from stacker.data import Dataset
from stacker.data.files import File
from stacker.data.leak_checks import duplicate_notes
from stacker.data.original import FoundFile
from stacker.data.raw_table import listed, read_raw_table
from stacker.data.side_tables import NewerTables, SideSource, SideTables, with_newer
from stacker.joins import guards
from stacker.joins.describing import describe_joins
from stacker.joins.join_plan import Joins
from stacker.joins.planning import plan_joins
from stacker.joins.side_table import SideFile
from stacker.store import Workspace, keys
from stacker.workflow import user_files
from stacker.workflow.opened import OpenCompetition
from stacker.workflow.setup import Setup, load_source

_DOCUMENT = re.compile(r"(readme|descr|dictionary|licen[cs]e|notes|rules).*\.txt")


def with_side_tables(
    setup: Setup, side: SideTables, workspace: Workspace, encoding: str, originals: Sequence[Any] = ()
) -> Setup:
    """The setup with the columns of its side tables. What is joined and what is ignored is printed.

    The folds are chosen before this, so joined columns cannot mislead them. `originals` are left alone.
    """
    dataset = setup.source
    # A table such as `origins.csv` may have been found as original data by its name alone.
    offered = {each.name for each in side.sources}
    originals = [each for each in originals if not (isinstance(each, FoundFile) and each.name in offered)]
    taken = {File.of(each).name for each in originals if not hasattr(each, "columns")}
    taken |= {dataset.label_file.file.name} if dataset.label_file else set()
    sources = [each for each in side.sources if each.name not in taken]
    ignored = {name: reason for name, reason in side.unread.items() if name not in taken}
    if sources:
        joins, columns = _joined(setup, sources, workspace, encoding)
        for source in sources:
            if source.is_named and source.name in joins.ignored:
                raise StackerError(
                    f"{source.name} cannot be joined, since it {joins.ignored[source.name]}. "
                    "Leave it out, or name its key as in --join FILE:KEY, or side_tables={FILE: KEY} in Python."
                )
        ignored |= joins.ignored
        dataset = replace(_widened(dataset, joins, columns), joins=joins)
    if not dataset.schema.features:
        reasons = "".join(f" {name} {reason}." for name, reason in ignored.items())
        raise StackerError(f"There are no features: train and test have none, and no side table gives any.{reasons}")
    if side.sources:
        dataset = replace(dataset, notes=[*dataset.notes, *duplicate_notes(dataset.train, dataset.test)])
    joined = replace(setup, source=replace(dataset, ignored_files=tuple(sorted(ignored.items()))))
    _announce(setup, joined)
    return joined


def joined_files(dataset: Dataset, side: SideTables) -> dict[str, Any]:
    """By role, the further sources that the dataset was made from."""
    ignored = dict(dataset.ignored_files)
    used = {f"side table {each.name}": each.source for each in side.sources if each.name not in ignored}
    return used | {"labels": dataset.label_file.file} if dataset.label_file else used


def with_newer_tables(opened: OpenCompetition, tables: NewerTables | None, encoding: str = "utf-8") -> OpenCompetition:
    """The competition as it predicts with newer side tables. The workspace keeps those that it was trained on."""
    if tables is None or (isinstance(tables, Sized) and not len(tables)):
        return opened
    newer, source = copy(opened), opened.setup.source
    newer.setup = replace(opened.setup, source=replace(source, joins=with_newer(source.joins, tables, encoding)))
    return newer


def _joined(
    setup: Setup, sources: Sequence[SideSource], workspace: Workspace, encoding: str
) -> tuple[Joins, pd.DataFrame]:
    """The joins and their columns: those that the workspace holds for these very inputs, or else new ones."""
    files = user_files.describe_inputs({each.name: each.source for each in sources})
    contents = [files[each.name]["state"][0] if each.name in files else each.source for each in sources]
    requests = [(each.name, dict(each.key), each.is_named) for each in sources]
    key = keys.joins_key(setup.source, setup.fold_plan, requests, contents, encoding)
    for store in reversed(workspace.stores()):
        with suppress(StackerError):
            earlier = store.read_files("data", load_source) if store.note("joins") == key else None
            if earlier and isinstance(earlier.joins, Joins) and earlier.joins.key == key:
                parts = [frame[earlier.joins.names] for frame in (earlier.train, earlier.test) if len(frame)]
                return earlier.joins, pd.concat(parts, ignore_index=True)
    ignored: dict[str, str] = {}
    usable = list(_read(sources, setup.source, encoding, ignored))
    named = {each.name: each.key for each in sources if each.is_named}
    joins, columns = plan_joins(setup.source, setup.fold_plan, usable, named)
    return replace(joins, ignored={**joins.ignored, **ignored}, key=key), columns


def _read(
    sources: Sequence[SideSource], dataset: Dataset, encoding: str, ignored: dict[str, str]
) -> Iterator[SideFile]:
    """The tables that can be read and may be joined. For each other one, `ignored` gets the reason."""
    for each in sources:
        try:
            raw = read_raw_table(each.source, encoding, each.name)
            if reason := guards.reason_by_header(list(raw.columns), dataset):
                ignored[each.name] = reason
            else:
                yield SideFile.infer(each.name, raw)
        except StackerError as error:
            if each.is_named:
                raise
            reason = f"cannot be read. {str(error).removesuffix('.')}"
            ignored[each.name] = "is no table" if _DOCUMENT.search(each.name.lower()) else reason


def _widened(dataset: Dataset, joins: Joins, columns: pd.DataFrame) -> Dataset:
    if not joins.columns:
        return dataset
    n_train = len(dataset.train)
    train, test = dataset.train.join(columns[:n_train]), dataset.test.join(columns[n_train:].reset_index(drop=True))
    wider = dataset.with_frames(train, test)
    found = [note.replace("Features:", "Joined features:", 1) for note in wider.notes]
    return replace(wider, notes=[*dataset.notes, *(str(each) for each in describe_joins(joins)), *found])


def _announce(before: Setup, after: Setup) -> None:
    for note in after.source.notes[len(before.source.notes) :]:
        log.info("%s", note)
    if after.source.joins and (names := [name for name in after.hidden if name not in before.source.train]):
        log.info("Filled in train but not in test, and so no features: %s.", listed(names))
    by_reason: Mapping[str, list[str]] = defaultdict(list)
    for name, reason in after.source.ignored_files:
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        log.info("Ignored %s: %s %s.", listed(names, 12), "it" if len(names) == 1 else "each", reason)
