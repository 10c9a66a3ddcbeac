"""Turning predictions into the file that the competition asks for."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from stacker.core import StackerError, Task, write_atomically
from stacker.data.arrow_columns import as_text, from_series
from stacker.data.composite_ids import CompositeId
from stacker.data.ids import are_row_numbers
from stacker.data.labels import Spelling, class_columns, spelled
from stacker.data.raw_table import listed, match_names


class SubmissionFormat:
    """The columns and rows of a submission, as the sample shows them or else as the task needs them.

    labels : the classes as train spells them
    id : the id column, if there is one
    outputs : a column for each target or, if `by_class`, for each class
    absent : the columns for classes that train lacks; they get zero
    """

    def __init__(
        self, task: Task, spelling: Spelling, sample: pd.DataFrame | None, id_name: str | None, key: CompositeId | None
    ) -> None:
        self.task, self.spelling, self.labels = task, spelling, spelled(task.classes, spelling)
        self.sample, self.has_ids, self.key = sample, id_name is not None, key if key and key.apart else None
        self.id: str | None = id_name or "id"
        self.outputs, self.by_class = list(task.names), False
        self.absent: list[str] = []
        if sample is not None:
            self._with_one_id = self.key.merge(sample, str(id_name)) if self.key else sample
            self._assign_columns(list(self._with_one_id), id_name)

    def _assign_columns(self, names: list[str], id_name: str | None) -> None:
        """Decide from their names which of the sample's columns hold the id and the predictions."""
        task, labels = self.task, [str(label).strip() for label in self.labels]
        self.id = match_names([id_name], names).get(id_name) if id_name else None
        others = [name for name in names if name != self.id]
        if len(named := match_names(task.names, others)) == len(task.names):
            self.outputs = [named[name] for name in task.names]
        elif task.kind in ("binary", "multiclass") and (
            found := class_columns(labels, others) or class_columns(task.classes, others)
        ):
            self.outputs, self.by_class = found, True
        elif len(task.names) == 1 and 0 < len(others) <= 1 + (self.id is None):
            self.outputs = others[-1:]
        else:
            wanted = listed(task.names) + (f" or each of its classes {listed(labels)}" if task.classes else "")
            raise StackerError(
                f"The sample submission has the columns {listed(names)}, and none for the target {wanted}. "
                "Check the sample, the target and the task."
            )
        if self.id is None and names[0] not in self.outputs:
            self.id = names[0]
        self.absent = [name for name in names if self.by_class and name != self.id and name not in self.outputs]

    def test_positions(self, test_ids: np.ndarray) -> np.ndarray:
        """Each submission row's position in test. Rows are matched by position only if the sample just numbers them."""
        if self.sample is None:
            return np.arange(len(test_ids))
        sample, fix = self._with_one_id, "Use the sample submission and the test file of the same competition."
        if self.has_ids and self.id is not None:
            ids = sample[self.id]
            if len(twice := ids[ids.duplicated()]):
                raise StackerError(f"The sample submission has duplicate ids: {listed(twice.unique(), 3)}. {fix}")
            order = pd.Index(test_ids, dtype=object).get_indexer(pd.Index(ids, dtype=object))
            if (order < 0).any():
                raise StackerError(f"The sample submission has ids that test lacks: {listed(ids[order < 0], 3)}. {fix}")
            if lacking := np.delete(test_ids, order).tolist():
                raise StackerError(f"Test has ids that the sample submission lacks: {listed(lacking, 3)}. {fix}")
            return order
        if len(sample) != len(test_ids):
            raise StackerError(f"The sample submission has {len(sample):,} rows and test has {len(test_ids):,}. {fix}")
        return np.arange(len(sample))

    def check_ids(self, test_ids: np.ndarray) -> None:
        """Refuse a sample whose rows cannot be matched to test's by id and are not plainly numbered either."""
        self.test_positions(test_ids)
        if (sample := self.sample) is None or (self.has_ids and self.id is not None):
            return
        others = [name for name in sample if name not in (*self.outputs, *self.absent)]
        if others and not any(are_row_numbers(as_text(from_series(sample[name]))) for name in others):
            raise StackerError(
                f"The sample submission's ids, such as {listed(sample[others[0]][:3])}, are not in test, nor made of "
                f"its columns, nor row numbers. Add the column {others[0]!r} to test, so that rows can be matched."
            )

    def default_metric(self) -> str:
        """A metric whose predictions look like the sample's."""
        if (kind := self.task.kind) in ("regression", "multilabel"):
            return "rmse" if kind == "regression" else "auc"
        if self.sample is None or self.by_class:
            return "auc" if kind == "binary" and not self.by_class else "logloss"
        shown = set(self.sample[self.outputs[0]].dropna().str.lower().unique())
        labels = {str(label).lower() for label in self.task.classes}
        labels |= {text.strip().lower() for text in self.labels if isinstance(text, str)}
        if kind == "binary":
            # A column of zeros may stand for probabilities as well as for labels.
            is_placeholder = shown in ({"0"}, {"1"}, {"0.0"}, {"1.0"})
            return "accuracy" if shown and shown <= labels and not is_placeholder else "auc"
        k = max((len(value.split()) for value in shown - labels if set(value.split()) <= labels), default=1)
        return f"map@{k}" if k > 1 else "accuracy"

    def outputs_for(self, form: str) -> list[str]:
        """The columns for predictions of this form. It is refused if the sample has no room for it."""
        if form == "top_k" and self.by_class:
            raise StackerError(
                "The metric needs one column of ranked labels, and the sample submission has a column for each class. "
                "Use a metric of probabilities, such as logloss, or leave the sample out."
            )
        if form != "probabilities" or self.task.kind != "multiclass" or self.by_class:
            return self.outputs
        if self.sample is not None:
            raise StackerError(
                f"The metric needs a probability for each of {len(self.labels)} classes, and the sample submission has "
                f"one column, {self.outputs[0]!r}. Use a metric of labels, such as accuracy, or leave the sample out."
            )
        prefix = f"{self.outputs[0]}_" if self.id in [str(label).strip() for label in self.labels] else ""
        return [f"{prefix}{label}" for label in self.labels]

    def fill(self, answer: np.ndarray, form: str, ids: np.ndarray, are_test: bool) -> pd.DataFrame:
        """The submission for the rows `ids`. If they `are_test`, it takes the sample's order and other columns."""
        if len(answer) != len(ids):
            raise StackerError(f"There are {len(answer):,} predictions for {len(ids):,} rows. Predict each row once.")
        outputs, values = self.outputs_for(form), self._values(answer[:, None] if answer.ndim == 1 else answer, form)
        values = values[self.test_positions(ids)] if are_test else values
        columns = dict(zip(outputs, values.T, strict=True)) | {name: np.zeros(len(ids)) for name in self.absent}
        if are_test and self.sample is not None:
            return pd.DataFrame({name: columns.get(name, self.sample[name]) for name in self.sample})
        if self.key is not None:
            names = match_names(self.key.columns, self.key.columns if self.sample is None else self.sample)
            columns = {names[name]: text for name, text in self.key.split(ids).items() if name in names} | columns
        elif self.id:
            columns = {self.id: ids} | columns
        return pd.DataFrame({n: columns[n] for n in (columns if self.sample is None else self.sample) if n in columns})

    def _values(self, answer: np.ndarray, form: str) -> np.ndarray:
        """Check the predictions and return them as they are written, `(n_rows, n_columns)`."""
        task, labels = self.task, self._written_labels()
        is_ordinal, form = task.is_regression and form == "labels", "values" if task.is_regression else form
        width = {"labels": len(task.names), "top_k": answer.shape[1]}.get(form, task.n_outputs)
        if answer.shape[1] != width:
            raise StackerError(f"The predictions have {answer.shape[1]} columns, and the task needs {width}.")
        if len(bad := np.flatnonzero(~np.isfinite(answer).all(axis=1))):
            raise StackerError(f"{len(bad):,} predictions are missing or infinite. Submit another candidate.")
        if form == "values":
            if (np.abs(answer) < 2**53).all() and (answer == np.floor(answer)).all():
                answer = answer.astype(np.int64)
            return np.array([spelled(c, self.spelling) for c in answer.T.tolist()]).T if is_ordinal else answer
        if ((answer < 0) | (answer > (limit := 1 + 1e-6 if form == "probabilities" else len(labels) - 1))).any():
            raise StackerError(f"The {form} lie outside 0 to {limit:.0f}. Submit another candidate.")
        if form == "probabilities":
            return np.hstack([1 - answer, answer]) if task.kind == "binary" and self.by_class else answer
        codes = answer.astype(np.intp)
        if form == "top_k":
            words = np.char.strip(labels.astype(str))[codes].tolist()
            return np.array([" ".join(row) for row in words], dtype=object)[:, None]
        return np.eye(len(labels), dtype=int)[codes[:, 0]] if self.by_class else labels[codes]

    def _written_labels(self) -> np.ndarray:
        """The classes as train spells them. Booleans follow the sample's letter case."""
        if self.sample is not None and not self.spelling and self.labels and isinstance(self.labels[0], bool):
            shown = set(self.sample[self.outputs[0]].unique())
            for case in (str.lower, str.upper):
                if shown <= set(words := [case(str(label)) for label in self.labels]):
                    return np.array(words)
        return np.array(self.labels)


def write_submission(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a frame atomically, as CSV, compressed CSV or Parquet according to the file's name."""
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
    except ImportError as error:
        raise StackerError(f"Cannot write {path}: its compression is not installed. Use .gz or .zip.") from error
