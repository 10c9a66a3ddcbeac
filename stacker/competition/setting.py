"""From a data set, folds and a metric to a problem and its store, and back from a workspace."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from stacker import metrics
from stacker.competition.layout import ROLES, Layout, amended, hidden_columns, lay_out
from stacker.core import StackerError, log
from stacker.data import Dataset, Schema
from stacker.search.budget import folds_for
from stacker.store import Store, Workspace
from stacker.store.fingerprint import fingerprint
from stacker.training import Problem


def pose(dataset: Dataset, layout: Layout, metric: metrics.Metric) -> Problem:
    train, test = map(dataset.schema.encode_typed, (dataset.train, dataset.test))
    train = replace(train, groups=layout.groups, times=layout.times)
    return Problem(train, test, dataset.target, metric, layout.splits, dataset.schema)


def _rows_key(dataset: Dataset) -> str:
    """What candidates must share to be blended, apart from folds and metric."""
    target = dataset.target
    ids = [pd.Index(ids, dtype=object) for ids in (dataset.train_ids, dataset.test_ids)]
    return fingerprint(ids, target.task.kind, list(map(str, target.task.classes)), target.values, target.weight)


def _folds_key(layout: Layout) -> str:
    return fingerprint(layout.splits.pairs, layout.splits.blend_pairs, layout.groups, layout.times)


@dataclass(frozen=True, eq=False)
class Setting:
    """What a competition is before any features are derived. `source` is the data as it was read."""

    source: Dataset
    layout: Layout
    metric: metrics.Metric

    @cached_property
    def hidden(self) -> list[str]:
        return hidden_columns(self.source, self.layout)

    @cached_property
    def dataset(self) -> Dataset:
        """Without the columns that only serve the folds."""
        source, hidden = self.source, self.hidden
        if not hidden:
            return source
        schema = Schema(tuple(feature for feature in source.schema.features if feature.field.name not in hidden))
        train, test = source.train.drop(columns=hidden), source.test.drop(columns=hidden)
        train_only = pd.concat([source.train_only, source.train[hidden]], axis=1)
        return replace(source, train=train, test=test, train_only=train_only, schema=schema)

    @cached_property
    def problem(self) -> Problem:
        return pose(self.dataset, self.layout, self.metric)

    def announce(self, metric_given: bool) -> None:
        for note in self.source.notes:
            log.info("%s", note)
        for name in self.hidden:
            log.info("%r only serves the folds, so it is no feature.", name)
        why = "" if metric_given else " (name another with --metric, or metric= in Python)"
        log.info("Metric: %s%s. Folds: %s.", self.metric.name, why, self.layout)

    def register(self, workspace: Workspace, name: str) -> Store:
        """The store, holding a copy of the data so that commands need only the workspace."""
        source, metric, splits = self.source, self.metric, self.layout.splits
        data, folds, task = _rows_key(source), _folds_key(self.layout), source.target.task
        about = {"name": name, "metric": metric.name, "greater_is_better": metric.greater_is_better}
        about |= {"form": metric.form, "space": metric.space, "own_metric": metric.function is not None}
        about |= {"task": task.kind, "targets": task.names, "n_rows": splits.n_rows, "n_folds": len(splits.pairs)}
        key = fingerprint(data, folds, metric.name, metric.function, metric.greater_is_better, metric.form)
        store = workspace.store(key, about | {"data": data, "folds": folds})
        store.keep_note("columns", (store.note("columns") or {}) | self.problem.columns)
        if store.on_disk:
            store.keep_files("folds", fingerprint(folds, self.layout.plan, self.layout.own), self.layout.save)
            aside = self.dataset.train_only, source.test[self.hidden], source.sample, source.id_name, task.names
            store.keep_files("data", fingerprint(self.problem.columns, aside), source.save)
        return store

    @classmethod
    def restore(cls, store: Store) -> "Setting":
        about = store.about
        source, layout = store.read_files("data", Dataset.load), store.read_files("folds", Layout.load)
        if source is None or layout is None:
            raise StackerError(f"The workspace {store.workspace} holds no data yet. Run the competition again.")
        return cls(source, layout, _lost_metric(about) if about["own_metric"] else metrics.get(about["metric"]))


def _lost_metric(about: dict[str, Any]) -> metrics.Metric:
    """Stands in for a user's function, which a workspace does not hold. It can submit, but not score."""

    def refuse(*arguments: Any, **keywords: Any) -> float:
        raise StackerError(f"The metric {about['metric']!r} is your own function. Do this in the recipe that has it.")

    return metrics.custom(
        refuse, greater_is_better=about["greater_is_better"], name=about["metric"], form=about["form"]
    )


def choose_layout(workspace: Workspace, dataset: Dataset, folds: Any) -> Layout:
    """`folds` is what `lay_out` takes, or a dict of changes to the folds last used, or `None` for no changes.

    The dict's "capacity", in core-seconds, picks the number of plain folds if nothing else does.
    """
    if folds is not None and not isinstance(folds, dict):
        return lay_out(folds, dataset)
    changes, (store, same_rows) = dict(folds or {}), _last_store(workspace, dataset)
    if (capacity := changes.pop("capacity", None)) and not store and changes.keys() <= {"seed"}:
        changes["n"] = folds_for(len(dataset.train), dataset.train.shape[1], dataset.target.task.n_outputs, capacity)
    try:
        last = store.read_files("folds", Layout.load) if store else None
    except StackerError:
        # Damaged folds are made again only if that gives the same ones, or the user asks for others.
        layout = lay_out(amended(None, changes, same_rows), dataset)
        if store and (_folds_key(layout) == store.about["folds"] or changes.keys() & ROLES.keys()):
            return layout
        raise
    if last and not same_rows:
        present = {*dataset.train, *dataset.train_only, dataset.id_name}
        last = last if (last.columns or last.own) and present >= set(last.columns) else None
    if last and same_rows and changes.keys() <= {"seed"}:
        log.info("The folds are those last used in this workspace.")
        return last
    layout = lay_out(amended(last, changes, same_rows), dataset)
    if last and not same_rows and last.own and not changes.keys() & ROLES.keys():
        raise StackerError(
            f"The rows have changed, so the workspace's folds ({last}) no longer fit them. "
            "Give the folds again (--group '' for plain ones), or name another workspace."
        )
    if last and _folds_key(last) != _folds_key(layout):
        log.info("The folds were %s. The candidates made with them are kept, but are not ranked with these.", last)
    return layout


def _last_store(workspace: Workspace, dataset: Dataset) -> tuple[Store | None, bool]:
    """The store last used for these rows, else for a target of this name; and whether its rows are these."""
    stores = [store for store in reversed(workspace.stores()) if store.on_disk]
    key, names = stores and _rows_key(dataset), list(dataset.target.task.names)
    same = [store for store in stores if store.about["data"] == key]
    return next(iter(same or [store for store in stores if store.about.get("targets") == names]), None), bool(same)
