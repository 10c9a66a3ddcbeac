"""From decided predictions to the file that the competition asks for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import StackerError, Task, write_atomically
from stacker.data.arrow_columns import as_text, from_series
from stacker.data.ids import are_row_numbers
from stacker.data.labels import class_columns
from stacker.data.raw_table import listed, match_names
from stacker.data.spelling import Spelling, spelled


@dataclass(frozen=True)
class SubmissionFormat:
    """What a submission's columns hold.

    outputs : a column for each target or, if `by_class`, for each class
    absent : columns for classes that train lacks; they get zero
    """

    id: str | None
    outputs: tuple[str, ...]
    by_class: bool = False
    absent: tuple[str, ...] = ()


def find_format(task: Task, names: list[str], id_name: str | None, labels: Sequence[Any]) -> SubmissionFormat:
    """Read the layout from the names of the sample's columns. `labels` are the classes as train spells them."""
    first = match_names([id_name], names).get(id_name) if id_name else None
    others = [name for name in names if name != first]
    named = match_names(task.names, others)
    if len(named) == len(task.names):
        outputs, by_class = [named[name] for name in task.names], False
    elif task.kind in ("binary", "multiclass") and (
        found := class_columns(labels, others) or class_columns(task.classes, others)
    ):
        outputs, by_class = found, True
    elif len(task.names) == 1 and len(others) - (first is None) in (0, 1) and others:
        outputs, by_class = others[-1:], False
    else:
        wanted = listed(task.names) + (f" or each of its classes {listed(labels)}" if task.classes else "")
        raise StackerError(
            f"The sample submission has the columns {listed(names)}, and none for the target {wanted}. "
            "Check the sample, the target and the task."
        )
    if first is None and names[0] not in outputs:
        first = names[0]
    absent = [name for name in names if by_class and name != first and name not in outputs]
    return SubmissionFormat(first, tuple(outputs), by_class, tuple(absent))


def sample_order(sample: pd.DataFrame, layout: SubmissionFormat, test_ids: np.ndarray, has_ids: bool) -> np.ndarray:
    """For each row of the sample, its position in test. Without ids the two must run in step."""
    fix = "Use the sample submission and the test file of the same competition."
    if not has_ids or layout.id is None:
        if len(sample) != len(test_ids):
            raise StackerError(f"The sample submission has {len(sample):,} rows and test has {len(test_ids):,}. {fix}")
        return np.arange(len(sample))
    ids = sample[layout.id]
    if len(twice := ids[ids.duplicated()]):
        raise StackerError(f"The sample submission has duplicate ids: {listed(twice.unique(), 3)}. {fix}")
    order = pd.Index(test_ids, dtype=object).get_indexer(pd.Index(ids, dtype=object))
    if (order < 0).any():
        raise StackerError(f"The sample submission has ids that test lacks: {listed(ids[order < 0], 3)}. {fix}")
    if len(order) < len(test_ids):
        lacking = np.delete(test_ids, order).tolist()
        raise StackerError(f"Test has ids that the sample submission lacks: {listed(lacking, 3)}. {fix}")
    return order


def check_position(sample: pd.DataFrame | None, layout: SubmissionFormat, has_ids: bool) -> None:
    """Refuse a sample with ids that test lacks, unless they are row numbers: nothing shows that they run in step."""
    if sample is None or (has_ids and layout.id is not None):
        return
    others = [name for name in sample if name not in (*layout.outputs, *layout.absent)]
    if others and not any(are_row_numbers(as_text(from_series(sample[name]))) for name in others):
        raise StackerError(
            f"The sample submission's ids, such as {listed(sample[others[0]][:3])}, are not in test, nor made of its "
            f"columns, nor row numbers in order. Add the column {others[0]!r} to test, so that rows can be matched."
        )


def default_metric(task: Task, sample: pd.DataFrame | None, layout: SubmissionFormat, spelling: Spelling) -> str:
    """A metric whose submission has the sample's shape."""
    if task.kind in ("regression", "multilabel"):
        return "rmse" if task.is_regression else "auc"
    if sample is None or layout.by_class:
        return "auc" if task.kind == "binary" and not layout.by_class else "logloss"
    shown = set(sample[layout.outputs[0]].dropna().str.lower().unique())
    labels = {str(label).lower() for label in task.classes}
    labels |= {text.strip().lower() for _, text in spelling if isinstance(text, str)}
    if task.kind == "binary":
        # A column of zeros may stand for probabilities as well as for labels.
        return "accuracy" if shown and shown <= labels and shown not in ({"0"}, {"1"}, {"0.0"}, {"1.0"}) else "auc"
    k = max((len(value.split()) for value in shown - labels if set(value.split()) <= labels), default=1)
    return f"map@{k}" if k > 1 else "accuracy"


def check_form(task: Task, layout: SubmissionFormat, form: str) -> None:
    """Refuse a metric whose answers do not fit the sample's columns."""
    if form == "probabilities" and task.kind == "multiclass" and not layout.by_class:
        raise StackerError(
            f"The metric needs a probability for each of {len(task.classes)} classes, and the sample submission has "
            f"the one column {layout.outputs[0]!r}. Use a metric of labels, such as accuracy, or leave the sample out."
        )
    if form == "top_k" and layout.by_class:
        raise StackerError(
            "The metric needs one column of ranked labels, and the sample submission has a column for each class. "
            "Use a metric of probabilities, such as logloss, or leave the sample out."
        )


def fill_outputs(
    task: Task, layout: SubmissionFormat, answer: np.ndarray, form: str, labels: np.ndarray
) -> dict[str, np.ndarray]:
    """The value columns by name. `labels` are the classes as the submission spells them."""
    check_form(task, layout, form)
    form = "values" if task.is_regression else form
    width = {"labels": len(task.names), "top_k": answer.shape[1]}.get(form, task.n_outputs)
    if answer.shape[1] != width:
        raise StackerError(f"The predictions have {answer.shape[1]} columns, and the task needs {width}.")
    if len(bad := np.flatnonzero(~np.isfinite(answer).all(axis=1))):
        raise StackerError(f"{len(bad):,} predictions are missing or infinite. Submit another candidate.")
    most = {"values": None, "probabilities": 1 + 1e-6}.get(form, len(labels) - 1)
    if most is not None and ((answer < 0) | (answer > most)).any():
        raise StackerError(f"The {form} lie outside 0 to {most:.0f}. Submit another candidate.")
    if form == "top_k":
        words = np.char.strip(labels.astype(str))[answer.astype(np.intp)].tolist()
        answer = np.array([" ".join(row) for row in words], dtype=object)[:, None]
    elif form == "labels":
        positions = answer.astype(np.intp)
        answer = np.eye(len(labels), dtype=int)[positions[:, 0]] if layout.by_class else labels[positions]
    elif form == "probabilities" and task.kind == "binary" and layout.by_class:
        answer = np.hstack([1 - answer, answer])
    elif form == "values" and (np.abs(answer) < 2**53).all() and (answer == np.floor(answer)).all():
        answer = answer.astype(np.int64)
    zeros = {name: np.zeros(len(answer)) for name in layout.absent}
    return dict(zip(layout.outputs, answer.T, strict=True)) | zeros


def spell_labels(task: Task, sample: pd.DataFrame | None, layout: SubmissionFormat, spelling: Spelling) -> np.ndarray:
    """The classes as train has them; booleans follow the sample's letter case."""
    if sample is not None and not spelling and task.classes[:1] and isinstance(task.classes[0], bool):
        shown = set(sample[layout.outputs[0]].unique())
        for case in (str.lower, str.upper):
            if shown <= set(words := [case(str(label)) for label in task.classes]):
                return np.array(words)
    return np.array(spelled(task.classes, spelling))


def write_submission(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, compressed if the name says so, or Parquet. A reader never sees half a file."""
    path = Path(path).expanduser()
    try:
        with write_atomically(path) as scratch:
            if path.suffix.lower() == ".parquet":
                frame.to_parquet(scratch, index=False)
            else:
                zipped = {"method": "zip", "archive_name": f"{path.stem.removesuffix('.csv')}.csv"}
                compression = zipped if path.suffix.lower() == ".zip" else "infer"
                frame.to_csv(scratch, index=False, lineterminator="\n", compression=compression)
    except OSError as error:
        raise StackerError(f"Cannot write {path}: {error.strerror}. Choose another path, or free space.") from error
