"""A candidate's importance and errors, with the columns that it was made from."""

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
    record, store, known = opened.record(ref), opened.store, [opened.data]
    for key in store.under([record.key]):
        if (used := store.record(key)) and used.kind == "import":
            raise StackerError(
                f"{store.name_of(key)!r} was imported as predictions, so it cannot predict shuffled rows. "
                "Ask for the importance of a model, or of a blend without imports."
            )

    def data_of(own: Record) -> CompetitionData:
        """Feature functions are run once for all the models that share them."""
        if not any(own.columns.items() <= data.columns.items() for data in known):
            known.append(data_for(own, opened.setup, store, opened.data))
        # Members may have been made with different feature functions, so that no data has all of a blend's columns.
        fitting = [data for data in known if own.columns.items() <= data.columns.items()]
        if not fitting and own.kind == "model":
            changed = [name for name, digests in own.columns.items() if opened.data.columns.get(name) != digests]
            name = store.name_of(own.key)
            raise StackerError(f"The columns {listed(changed)} have changed since {name!r} was made. Make it again.")
        return fitting[0] if fitting else opened.data

    return permutation.importance(opened.session, opened.stack(ref), record, data_of, n_rows)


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
