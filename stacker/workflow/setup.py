"""From a data set, folds and a metric to a problem and its store, and back from a workspace."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from stacker import metrics
from stacker.core import StackerError, log
from stacker.data import Dataset, Schema
from stacker.engine.competition_data import CompetitionData
from stacker.folds.plan import FoldPlan, hidden_columns
from stacker.store import Store, Workspace
from stacker.store.fingerprint import fingerprint
from stacker.workflow.identity import open_store


def encode_competition(dataset: Dataset, layout: FoldPlan, metric: metrics.Metric) -> CompetitionData:
    train, test = dataset.tables()
    train = replace(train, groups=layout.groups, times=layout.times)
    return CompetitionData(train, test, dataset.target, metric, layout.splits, dataset.schema)


def rows_key(dataset: Dataset) -> str:
    """What candidates must share to be blended, apart from folds and metric."""
    target = dataset.target
    ids = [pd.Index(ids, dtype=object) for ids in (dataset.train_ids, dataset.test_ids)]
    return fingerprint(ids, target.task.kind, list(map(str, target.task.classes)), target.values, target.weight)


def folds_key(layout: FoldPlan) -> str:
    return fingerprint(layout.splits.pairs, layout.splits.blend_pairs, layout.groups, layout.times)


@dataclass(frozen=True, eq=False)
class Setup:
    """What a competition is before any features are derived. `source` is the data as it was read."""

    source: Dataset
    layout: FoldPlan
    metric: metrics.Metric

    @cached_property
    def _why_hidden(self) -> dict[str, str]:
        return hidden_columns(self.source, self.layout)

    @property
    def hidden(self) -> list[str]:
        return list(self._why_hidden)

    @cached_property
    def dataset(self) -> Dataset:
        """Without the columns that only serve the folds, or that test lacks."""
        source, hidden = self.source, self.hidden
        if not hidden:
            return source
        schema = Schema(tuple(feature for feature in source.schema.features if feature.field.name not in hidden))
        train, test = source.train.drop(columns=hidden), source.test.drop(columns=hidden)
        train_only = pd.concat([source.train_only, source.train[hidden]], axis=1)
        return replace(source, train=train, test=test, train_only=train_only, schema=schema)

    @cached_property
    def data(self) -> CompetitionData:
        return encode_competition(self.dataset, self.layout, self.metric)

    def announce(self, metric_given: bool) -> None:
        for note in self.source.notes:
            log.info("%s", note)
        for name, why in self._why_hidden.items():
            log.info("%r %s, so it is no feature.", name, why)
        why = "" if metric_given else " (name another with --metric, or metric= in Python)"
        since = f", since {self.layout.why} (--group '' asks for plain folds)" if self.layout.why else ""
        log.info("Metric: %s%s. Folds: %s%s.", self.metric.name, why, self.layout, since)

    def register(self, workspace: Workspace, name: str) -> Store:
        """The store, holding a copy of the data so that commands need only the workspace."""
        source, metric, splits = self.source, self.metric, self.layout.splits
        data, folds, task = rows_key(source), folds_key(self.layout), source.target.task
        about = {"name": name, "metric": metric.name, "greater_is_better": metric.greater_is_better}
        about |= {"form": metric.form, "space": metric.space, "own_metric": metric.function is not None}
        about |= {"task": task.kind, "targets": task.names, "n_rows": splits.n_rows, "n_folds": len(splits.pairs)}
        store = open_store(workspace, about | {"data": data, "folds": folds}, metric, source.target)
        hidden = {name: [fingerprint(source.train[name]), fingerprint(source.test[name])] for name in self.hidden}
        store.set_columns(self.data.columns, hidden)
        if store.on_disk:
            store.keep_files(
                "folds", fingerprint(folds, self.layout.plan, self.layout.own, self.layout.why), self.layout.save
            )
            aside = self.dataset.train_only, source.test[self.hidden], source.sample, source.id_name, task.names
            written = source.labelled, source.spelling, source.key, source.headers
            store.keep_files(
                "data",
                fingerprint(self.data.columns, aside, written),
                source.save,
            )
        return store

    @classmethod
    def restore(cls, store: Store) -> "Setup":
        about = store.about
        source, layout = store.read_files("data", Dataset.load), store.read_files("folds", FoldPlan.load)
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
