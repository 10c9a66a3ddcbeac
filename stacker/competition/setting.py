"""From a data set, folds and a metric to a problem and its store, and back from a workspace."""

import shutil
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stacker import metrics
from stacker.core import Splits, StackerError, Table, log, write_atomically
from stacker.data import Dataset
from stacker.folds import Folds
from stacker.store import Store, Workspace
from stacker.store.fingerprint import fingerprint
from stacker.training import Problem


@dataclass(frozen=True, eq=False)
class Layout:
    """The folds, with the groups and times that inner splits respect."""

    splits: Splits
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    def save(self, store: Store) -> None:
        arrays: dict[str, Any] = {name: v for name in ("groups", "times") if (v := getattr(self, name)) is not None}
        for name in ("pairs", "blend_pairs"):
            # For each fold and row: 1 if it is fitted on, 2 if it is held out.
            arrays[name] = np.zeros((len(getattr(self.splits, name)), self.splits.n_rows), dtype=np.int8)
            for roles, (fit, held) in zip(arrays[name], getattr(self.splits, name), strict=True):
                roles[fit], roles[held] = 1, 2
        with write_atomically(store.folder / "folds.npz") as scratch:
            np.savez(scratch, ordered=self.splits.ordered, **arrays)

    @classmethod
    def load(cls, store: Store) -> "Layout":
        with np.load(store.folder / "folds.npz") as saved:
            pairs, blend_pairs = (
                tuple((np.flatnonzero(roles == 1), np.flatnonzero(roles == 2)) for roles in saved[name])
                for name in ("pairs", "blend_pairs")
            )
            splits = Splits(saved["pairs"].shape[1], pairs, blend_pairs, bool(saved["ordered"]))
            return cls(splits, saved.get("groups"), saved.get("times"))


def rows_key(dataset: Dataset) -> str:
    """What candidates must share to be blended, apart from folds and metric."""
    target = dataset.target
    ids = [pd.Index(ids, dtype=object) for ids in (dataset.train_ids, dataset.test_ids)]
    return fingerprint(ids, target.task.kind, list(map(str, target.task.classes)), target.values, target.weight)


def saved_layout(workspace: Workspace, dataset: Dataset) -> Layout | None:
    """The folds last used for these rows."""
    key, stores = rows_key(dataset), workspace.stores()
    for store in reversed([*stores, workspace.current()] if stores else []):
        if store.about.get("data") == key and (store.folder / "folds.npz").exists():
            return Layout.load(store)
    return None


def lay_out(folds: Folds, dataset: Dataset, table: Table) -> Layout:
    if not isinstance(folds, Folds):
        folds = Folds(folds) if isinstance(folds, int) else Folds.from_splitter(folds)
    frame = pd.concat([dataset.train, dataset.train_only], axis=1)
    if dataset.id_name and dataset.id_name in [c for c in (folds.time, folds.group) if isinstance(c, str)]:
        ids = pd.Series(dataset.train_ids)
        numbers = pd.to_numeric(ids, errors="coerce")
        frame[dataset.id_name] = numbers if numbers.notna().all() else pd.factorize(ids, sort=True)[0]
    for i, column in enumerate(table.columns):
        if column.kind == "date" and column.name in frame:
            frame[column.name] = table.values[:, i]
    splits = folds.split(dataset.target, frame)
    times = folds.times(frame)
    return Layout(splits, folds.groups(frame), np.arange(len(frame)) if times is None and splits.ordered else times)


def pose(dataset: Dataset, table: Table, layout: Layout, metric: metrics.Metric) -> Problem:
    train = replace(table, groups=layout.groups, times=layout.times)
    return Problem(train, dataset.schema.encode(dataset.test), dataset.target, metric, layout.splits, dataset.schema)


def register(workspace: Workspace, name: str, dataset: Dataset, layout: Layout, problem: Problem) -> Store:
    """The problem's store, holding a copy of the data so that commands need only the workspace."""
    metric, splits = problem.metric, layout.splits
    data, folds = rows_key(dataset), fingerprint(splits.pairs, splits.blend_pairs, layout.groups, layout.times)
    about = {"name": name, "metric": metric.name, "greater_is_better": metric.greater_is_better}
    about |= {"form": metric.form, "space": metric.space, "own_metric": metric.function is not None}
    about |= {"task": dataset.target.task.kind, "n_rows": splits.n_rows, "n_folds": len(splits.pairs)}
    key = fingerprint(data, folds, metric.name, metric.function, metric.greater_is_better, metric.form)
    store = workspace.store(key, about | {"data": data, "folds": folds})
    if not (store.folder / "folds.npz").exists():
        layout.save(store)
    copy = fingerprint(problem.columns, dataset.sample, dataset.id_name, dataset.target.task.names)
    if (previous := store.note("copy")) != copy:
        dataset.save(store.folder / "data" / copy)
        store.keep_note("columns", (store.note("columns") or {}) | problem.columns)
        store.keep_note("copy", copy)
        if previous:
            shutil.rmtree(store.folder / "data" / previous, ignore_errors=True)
    return store


def restore(store: Store) -> tuple[Dataset, Layout, metrics.Metric]:
    about = store.about
    if store.note("copy") is None:
        raise StackerError(f"The workspace {store.workspace} holds no data yet. Run the competition again.")
    dataset = Dataset.load(store.folder / "data" / store.note("copy"))
    return dataset, Layout.load(store), _lost_metric(about) if about["own_metric"] else metrics.get(about["metric"])


def _lost_metric(about: dict[str, Any]) -> metrics.Metric:
    """Stands in for a user's function, which a workspace does not hold. It can submit, but not score."""

    def refuse(*arguments: Any, **keywords: Any) -> float:
        raise StackerError(f"The metric {about['name']!r} is your own function. Do this in the recipe that defines it.")

    return metrics.custom(
        refuse, greater_is_better=about["greater_is_better"], name=about["metric"], form=about["form"]
    )


def announce(dataset: Dataset, problem: Problem, chosen: bool) -> None:
    for note in dataset.notes:
        log.info(note)
    why = " (name another with --metric, or metric= in Python)" if chosen else ""
    log.info("Metric: %s%s. Folds: %d.", problem.metric.name, why, len(problem.splits.pairs))
