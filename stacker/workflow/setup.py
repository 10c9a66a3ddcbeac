"""A competition's data, folds and metric: registering them in a workspace, and restoring them from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker import metrics
from stacker.core import StackerError, log
from stacker.data import Dataset, Schema
from stacker.engine.competition_data import CompetitionData
from stacker.folds.plan import FoldPlan, hidden_columns
from stacker.joins.join_plan import Joins
from stacker.store import Store, Workspace, keys
from stacker.workflow.identity import open_store


def encode_competition(dataset: Dataset, fold_plan: FoldPlan, metric: metrics.Metric) -> CompetitionData:
    """Encode train and test as the tables that models see."""
    train, test = dataset.tables()
    panel = fold_plan.panel(dataset)
    panel = panel and replace(panel, is_logged=metric.space == "log1p")
    train = replace(train, groups=fold_plan.groups, times=fold_plan.times, panel=panel)
    return CompetitionData(train, test, dataset.target, metric, fold_plan.splits, dataset.schema, dataset.original)


@dataclass(frozen=True, eq=False)
class Setup:
    """A competition's data, folds and metric, before any features are derived. `source` is the data as it was read."""

    source: Dataset
    fold_plan: FoldPlan
    metric: metrics.Metric

    @cached_property
    def why_hidden(self) -> dict[str, str]:
        """Why each of the `hidden` columns is no feature."""
        return hidden_columns(self.source, self.fold_plan)

    @property
    def hidden(self) -> list[str]:
        """The columns of `source` that are no features."""
        return list(self.why_hidden)

    @cached_property
    def dataset(self) -> Dataset:
        """The data without the columns that only serve the folds, or that test lacks."""
        source, hidden = self.source, self.hidden
        if not hidden:
            return source
        schema = Schema(tuple(feature for feature in source.schema.features if feature.field.name not in hidden))
        train, test = source.train.drop(columns=hidden), source.test.drop(columns=hidden)
        train_only = pd.concat([source.train_only, source.train[hidden]], axis=1)
        return replace(source, train=train, test=test, train_only=train_only, schema=schema)

    @cached_property
    def data(self) -> CompetitionData:
        return encode_competition(self.dataset, self.fold_plan, self.metric)

    def announce(self, metric_given: bool) -> None:
        """Print what was inferred."""
        for note in self.source.notes:
            log.info("%s", note)
        for name, why in self.why_hidden.items():
            log.info("%r %s, so it is no feature.", name, why)
        why = "" if metric_given else " (name another with --metric, or metric= in Python)"
        option = "--group" if self.fold_plan.times is None else "--time"
        since = f", since {self.fold_plan.reason} ({option} '' asks for plain folds)" if self.fold_plan.reason else ""
        log.info("Metric: %s%s. Folds: %s%s.", self.metric.name, why, self.fold_plan, since)
        if panel := self.data.train.panel:
            log.info("Forecast: %s (--series names other columns).", panel)
        if not np.ptp(self.source.target.values[self.fold_plan.splits.scored], axis=0).any():
            log.warning(
                "Every row that these folds score has the same target, so scores say nothing. Name other folds."
            )

    def register(self, workspace: Workspace, name: str) -> Store:
        """Open the competition's store, and copy the data into it so that commands need only the workspace."""
        source, metric, splits = self.source, self.metric, self.fold_plan.splits
        task = source.target.task
        about = {"name": name, "metric": metric.name, "greater_is_better": metric.greater_is_better}
        about |= {"form": metric.form, "space": metric.space, "own_metric": metric.function is not None}
        about |= {"task": task.kind, "targets": task.names, "n_rows": splits.n_rows, "n_folds": len(splits.pairs)}
        about |= {"data": keys.rows_key(source), "folds": keys.folds_key(self.fold_plan)}
        store = open_store(workspace, about, metric, source.target)
        hidden = keys.column_keys(source.train[self.hidden], source.test)
        store.set_columns(self.data.columns, hidden, self.data.original_key)
        if store.on_disk:
            store.keep_files("folds", keys.saved_folds_key(self.fold_plan), self.fold_plan.save)
            store.keep_files("data", keys.saved_data_key(source, self.data.columns | hidden), self._save_source)
            if source.joins:
                store.keep_note("joins", source.joins.key)
        return store

    def _save_source(self, folder: Path) -> None:
        if self.source.joins:
            self.source.joins.save(folder)
        self.source.save(folder)

    @classmethod
    def restore(cls, store: Store) -> "Setup":
        """Read it back from the store's own copy."""
        about = store.about
        source, fold_plan = store.read_files("data", load_source), store.read_files("folds", FoldPlan.load)
        if source is None or fold_plan is None:
            raise StackerError(f"The workspace {store.workspace} holds no data yet. Run the competition again.")
        return cls(source, fold_plan, _lost_metric(about) if about["own_metric"] else metrics.get(about["metric"]))


def load_source(folder: Path) -> Dataset:
    """A store's copy of the data, with its joins."""
    return replace(Dataset.load(folder), joins=Joins.load(folder))


def _lost_metric(about: dict[str, Any]) -> metrics.Metric:
    """A stand-in for a user's metric function, which a workspace does not hold. It can submit, but not score."""

    def refuse(*arguments: Any, **keywords: Any) -> float:
        raise StackerError(f"The metric {about['metric']!r} is your own function. Do this in the recipe that has it.")

    return metrics.custom(
        refuse, greater_is_better=about["greater_is_better"], name=about["metric"], form=about["form"]
    )
