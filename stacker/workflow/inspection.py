"""What a run would do with a download, without training or writing anything."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stacker.core import log
from stacker.data import Dataset
from stacker.folds.plan import FoldPlan
from stacker.joins.describing import JoinSummary, describe_joins
from stacker.joins.join_plan import Joins
from stacker.store import Store, Workspace
from stacker.workflow.setup import Setup

# The notes that a description gives in fields of its own. Every other note is a warning.
_DESCRIBED = ("Task:", "Id:", "There is no id", "Features:", "Joined ", "Labels:", "Original data", "Types as given")


class ReadOnlyWorkspace(Workspace):
    """A workspace whose metric and folds carry over as in a run, but whose new store stays in memory.

    The competition of the name `preferred` counts as the one last used.
    """

    def __init__(self, root: Path, preferred: str | None = None) -> None:
        super().__init__(root)
        self._last = [store.key for store in Workspace(root).named(preferred)[-1:]] if preferred else []

    def stores(self) -> list[Store]:
        return sorted(super().stores(), key=lambda store: store.key in self._last)

    def store(self, key: str, about: dict[str, Any]) -> Store:
        return Store.in_memory(about, key)


@contextmanager
def held_messages() -> Iterator[list[logging.LogRecord]]:
    """Collect what is logged in a block, rather than print it."""
    records: list[logging.LogRecord] = []

    def hold(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    log.addFilter(hold)
    try:
        yield records
    finally:
        log.removeFilter(hold)


def describe_setup(setup: Setup, messages: list[logging.LogRecord]) -> dict[str, Any]:
    """Plain data on the target, metric, folds, columns and files. `messages` were logged while it was set up."""
    source, task = setup.source, setup.source.target.task
    features, used = setup.dataset.schema.features, source.original.files if source.original else ()
    warnings = [note for note in source.notes if not note.startswith(_DESCRIBED)]
    warnings += [record.getMessage() for record in messages if record.levelno >= logging.WARNING]
    return {
        "rows": {"train": len(source.train), "test": len(source.test)},
        "target": task.names[0] if len(task.names) == 1 else list(task.names),
        "task": task.kind,
        "classes": [str(label) for label in source.named_task.classes],
        "id": list(source.key.columns) if source.key else source.id_name,
        "metric": setup.metric.name,
        "folds": _folds(setup.fold_plan),
        "forecast": str(panel) if (panel := setup.data.train.panel) else None,
        "columns": {feature.field.name: feature.kind for feature in features},
        "text": [feature.field.name for feature in features if feature.kind == "text"],
        "unused": dict.fromkeys(map(str, source.train_only), "is only in train") | setup.why_hidden,
        "joined": _joined(source),
        "original": [{"file": name, "note": _note_on(name, source)} for name in used],
        "ignored": [{"file": name, "reason": why} for name, why in _ignored(source).items() if name not in used],
        "warnings": list(dict.fromkeys(warnings)),
    }


def _folds(plan: FoldPlan) -> dict[str, Any]:
    kind = "time" if plan.times is not None else "group" if plan.groups is not None else "random"
    kind = "given" if "column" in plan.keywords else kind
    column = plan.keywords.get("column") or plan.keywords.get(kind)
    why = "they were asked for" if plan.reason is None else plan.reason or "test looks like a random part of the rows"
    return {"kind": kind, "column": column, "n": len(plan.splits.pairs), "description": str(plan), "why": why}


def _joined(source: Dataset) -> list[dict[str, Any]]:
    """An entry for each file of each join. The `columns` are those of the whole join."""
    summaries = describe_joins(source.joins) if isinstance(source.joins, Joins) else []
    if labels := source.label_file:
        file, key = labels.file, list(labels.key)
        summaries.insert(0, JoinSummary([file.name], file.stem, "train", key, "as its labels", len(labels.columns)))
    return [{"file": file} | about for about in map(asdict, summaries) for file in about.pop("files")]


def _note_on(file: str, source: Dataset) -> str:
    return next(note for note in source.notes if note.startswith("Original data") and file in note)


def _ignored(source: Dataset) -> dict[str, str]:
    """The files that are not joined, and those that were tried as original data in vain."""
    notes = (note.removeprefix("Original data: ") for note in source.notes if note.startswith("Original data"))
    tried = {
        name: f"is no original data. {why}" for name, _, why in (n.partition(" is ignored. ") for n in notes) if why
    }
    joined = {each["file"] for each in _joined(source)}
    return dict(source.ignored_files) | {name: why for name, why in tried.items() if name not in joined}
