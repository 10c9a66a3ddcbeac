"""A candidate's importance and errors, with the columns that it was made from."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stacker.analysis import permutation, segments
from stacker.core import CandidateRef, StackerError, log, suggest
from stacker.data.raw_table import listed
from stacker.engine.competition_data import CompetitionData
from stacker.store import Record
from stacker.workflow.derived_features import data_for
from stacker.workflow.opened import OpenCompetition


def importance(opened: OpenCompetition, ref: CandidateRef, n_rows: int | None) -> pd.DataFrame:
    """Out-of-fold permutation importance by column."""
    if n_rows is not None and (not isinstance(n_rows, Integral) or n_rows < 100):
        raise StackerError(f"rows must be a whole number of 100 or more, not {n_rows!r}.")
    record, store, known = opened.record(ref), opened.store, [opened.data]
    under = [own for own in map(store.record, store.under([record.key])) if own]
    if imports := [store.name_of(own.key) for own in under if own.kind == "import"]:
        raise StackerError(
            f"{imports[0]!r} was imported as predictions, so it cannot predict shuffled rows. "
            "Ask for the importance of a model, or of a blend without imports."
        )
    made_from = {own.key: _data_of(opened, own, known) for own in reversed(under)}
    return permutation.importance(opened.session, opened.stack(ref), record, made_from, n_rows)


def _data_of(opened: OpenCompetition, record: Record, known: list[CompetitionData]) -> CompetitionData:
    """The data with the columns that a candidate was made from. `known` keeps what feature functions have made."""

    def fitting() -> CompetitionData | None:
        return next((data for data in known if record.columns.items() <= data.columns.items()), None)

    if fitting() is None:
        known.append(data_for(record, opened.setup, opened.store, opened.data))
    if (found := fitting()) is None and record.kind == "model":
        changed = [name for name, digests in record.columns.items() if opened.data.columns.get(name) != digests]
        name = opened.store.name_of(record.key)
        raise StackerError(f"The columns {listed(changed)} have changed since {name!r} was made. Make it again.")
    # A blend's members may come from different feature functions, so that no data has all their columns.
    return found or opened.data


def errors(opened: OpenCompetition, ref: CandidateRef, by: Any) -> pd.DataFrame:
    """The out-of-fold errors by the values of `by`, or else in the worst segments."""
    oof, decision = opened.predictions(ref, "oof"), opened.record(ref).decision
    if by is not None:
        return segments.errors_by(opened.data, oof, decision, _labels(opened, by))
    if (found := segments.worst_segments(opened.data, oof, decision)).empty:
        log.info("No segment of %s has a higher loss than chance explains. To see one column's, pass by=.", ref.name)
    return found


def _labels(opened: OpenCompetition, by: Any) -> pd.DataFrame:
    """The columns that the user named, or the labels that they gave, with a row for each training row."""
    dataset, n_rows = opened.dataset, len(opened.dataset.train)
    if not isinstance(by, str) and np.shape(by) == (n_rows,):
        return pd.Series(by).reset_index(drop=True).to_frame(getattr(by, "name", None) or "value")
    names, task = [by] if isinstance(by, str) else by, dataset.named_task
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise StackerError(f"by must name columns, or hold one label for each of the {n_rows:,} training rows.")
    truth = dataset.target.values if task.is_regression else np.array(task.classes)[dataset.target.values.astype(int)]
    frames = (dataset.train_only, dataset.train, pd.DataFrame(truth, columns=list(task.names)))
    columns = {name: column for frame in frames for name, column in frame.reset_index(drop=True).items()}
    for name in names:
        if name not in columns:
            raise StackerError(f"Train has no column {name!r}. {suggest(name, columns)}")
    return pd.DataFrame({name: columns[name] for name in names})
