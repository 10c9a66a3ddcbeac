"""Matching another table's columns and labels to train's, though their names and spelling differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError, Target
from stacker.data.arrow_columns import (
    ArrowColumn,
    as_text,
    count,
    drop_missing,
    from_series,
    is_text,
    matching,
    to_floats,
    to_frame,
    unique_text,
)
from stacker.data.dataset import Dataset
from stacker.data.fields import Field
from stacker.data.labels import class_columns
from stacker.data.raw_table import RawTable, listed, match_names
from stacker.data.respelling import letters, respell, same_by

# The rows from which two columns' values are compared.
_SAMPLE_ROWS = 2000
# The most pairs of columns whose values are compared.
_MAX_PAIRS = 2500
# A column with so few labels does not match one whose rows mostly hold others.
_FEW_LEVELS = 50


def match_original(
    raw: RawTable, dataset: Dataset, fields: Sequence[Field], notes: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The table's labelled rows with the columns `fields`, typed as in train, and their target values.

    `notes` gets a phrase for each thing that is not as in train. A table that does not match is refused.
    """
    target, frame = dataset.target, pd.concat([dataset.train, dataset.train_only], axis=1)
    rows = np.random.default_rng(0).permutation(len(frame))[:_SAMPLE_ROWS]
    columns = {field.name: _TrainColumn(field, from_series(frame[field.name]), rows) for field in fields}
    columns = {name: column for name, column in columns.items() if column.field.type != "empty"}
    targets = _target_columns(dataset, rows)
    raw = _with_target_as_in(target, _with_first_row(raw, [*columns]), [*columns])
    found = _pair_columns(raw, columns | targets, dataset.id_name)
    read = {name: column.read(raw, found[name]) for name, column in (columns | targets).items() if name in found}
    read = {name: values for name, values in read.items() if values is not None and count(values)}
    _check_matched(raw, dataset, found, read)
    if renamed := [f"{found[name]!r} as {name!r}" for name in read if letters(found[name]) != letters(name)]:
        notes.append(f"read {', '.join(renamed[:6])}{' and more' * (len(renamed) > 6)}")
    joined = dataset.joins.names if dataset.joins else ()
    if missing := [name for name in columns if name not in read and name not in joined]:
        notes.append(f"found nothing that matches {listed(missing)}")
    if unused := [name for name in raw.columns if name not in {found[each] for each in read}]:
        notes.append(f"left out its columns {listed(unused)}")
    values = np.column_stack([_target_values(read[name], dataset) for name in targets])
    if not (labelled := ~np.isnan(values).any(axis=1)).all():
        notes.append(f"dropped {np.count_nonzero(~labelled):,} without one of train's targets")
    empty = pa.nulls(raw.n_rows, pa.string())
    matched = RawTable(raw.label, {f.name: read.get(f.name, empty) for f in fields}, raw.n_rows).filter(labelled)
    return to_frame({field.name: field.convert(matched, []) for field in fields}, matched.n_rows), values[labelled]


class _TrainColumn:
    """One of train's columns, which can read another table's column as its own."""

    def __init__(self, field: Field, values: ArrowColumn, rows: np.ndarray, is_target: bool = False) -> None:
        self.field, self.values, self.sample, self.is_target = field, values, values.take(rows), is_target
        self.has_labels = field.type in ("labels", "categorical")

    def read(self, raw: RawTable, name: str) -> ArrowColumn | None:
        """The column with train's type and spelling; `None` if it holds something else, or is in other units."""
        column: ArrowColumn | None = raw.columns[name]
        if self.has_labels or len(unique_text(self.sample)) == 2:
            column = self._respelt(as_text(column))
        if column is None:
            return None
        try:
            column = self.field.convert(replace(raw, columns={self.field.name: column}), [])
        except StackerError:
            return None
        return None if self.field.type == "float64" and self._is_in_other_units(column) else column

    def _respelt(self, text: ArrowColumn) -> ArrowColumn | None:
        """The labels as train spells them. New ones stay, but new classes become null. `None` if they are others."""
        given, known = unique_text(text), unique_text(self.values).to_pylist()
        spelling = respell(given.to_pylist(), known)
        column = pa.array(map(spelling.get, given.to_pylist()), pa.string()).take(pc.index_in(text, given))
        if self.has_labels and len(known) <= _FEW_LEVELS and 2 * count(column) < count(text):
            return None
        if not self.is_target:
            return pc.coalesce(column, text)
        # A new class beside a missing one means another coding, as 1 and 2 are for 0 and 1.
        is_recoded = set(drop_missing(given).to_pylist()) - set(spelling) and set(known) - set(spelling.values())
        return None if is_recoded else column

    def _is_in_other_units(self, column: ArrowColumn) -> bool:
        """Whether its values lie wholly beside train's, and are several times as large or as small."""
        own, other = (np.abs(to_floats(values.drop_null())) for values in (self.values, column))
        if not len(own) or not len(other) or self.distance(column) < 0.95:
            return False
        return bool(max(own.mean(), other.mean()) > 4 * min(own.mean(), other.mean()))

    def distance(self, column: ArrowColumn | None) -> float:
        """How far the distribution of a column that `read` gave is from train's, from 0 to 1."""
        if column is None or not count(column) or not count(self.sample):
            return 1.0
        sides = self.sample.drop_null(), column.drop_null()
        if self.has_labels:
            own, other = (as_text(side).to_pandas().value_counts(normalize=True) for side in sides)
            return float(own.sub(other, fill_value=0).abs().sum() / 2)
        own, other = (np.sort(to_floats(s.cast(pa.int64()) if self.field.type == "date" else s)) for s in sides)
        shares = [np.searchsorted(side, np.r_[own, other], "right") / len(side) for side in (own, other)]
        return float(np.abs(shares[0] - shares[1]).max())


def _class_labels(dataset: Dataset) -> pa.Array:
    return as_text(from_series(pd.Series(dataset.named_task.classes)))


def _target_columns(dataset: Dataset, rows: np.ndarray) -> dict[str, _TrainColumn]:
    task, by_name = dataset.target.task, zip(dataset.target.task.names, dataset.target.values.T, strict=True)
    if task.is_regression:
        return {name: _TrainColumn(Field(name, "float64", placeholders=()), pa.array(y), rows) for name, y in by_name}
    labels = _class_labels(dataset)
    return {name: _TrainColumn(Field(name, "labels"), labels.take(y.astype(int)), rows, True) for name, y in by_name}


def _target_values(column: ArrowColumn, dataset: Dataset) -> np.ndarray:
    return to_floats(column if dataset.target.task.is_regression else pc.index_in(column, _class_labels(dataset)))


def _with_first_row(raw: RawTable, features: Sequence[str]) -> RawTable:
    """Put back the first row of a file without a header, which was taken for one."""
    names = pa.array([*raw.columns], pa.string())
    is_text_file = all(map(is_text, raw.columns.values())) and not raw.strings
    if (
        not is_text_file
        or match_names(features, raw.columns)
        or 2 * count(matching(names, r"^-?[\d.,]+$")) < len(names)
    ):
        return raw
    columns = (pa.chunked_array([[name], *pa.chunked_array(column).chunks]) for name, column in raw.columns.items())
    return replace(raw, columns={f"column {i}": each for i, each in enumerate(columns, 1)}, n_rows=raw.n_rows + 1)


def _with_target_as_in(target: Target, raw: RawTable, features: Sequence[str]) -> RawTable:
    """Turn a column for each class into one of labels, or the reverse, if train has the other form."""
    task, taken = target.task, same_by(letters, features, raw.columns).values()
    spare = [name for name in raw.columns if name not in taken]
    if task.is_regression or same_by(letters, task.names, spare):
        return raw
    if task.kind == "multilabel":
        no, yes = map(str, task.classes)
        for name in spare:
            text, given = as_text(raw.columns[name]), unique_text(raw.columns[name])
            labels = respell(task.names, given.to_pylist()) if len(given) <= 2 * len(task.names) else {}
            if len(labels) == len(task.names):
                made = {own: pc.if_else(pc.equal(text, label), yes, no) for own, label in labels.items()}
                return replace(raw, columns={n: c for n, c in raw.columns.items() if n != name} | made)
    elif by_class := class_columns(task.classes, spare):
        is_set = np.column_stack([_is_set(raw.columns[name]) for name in by_class])
        positions = pa.array(is_set.argmax(axis=1), mask=is_set.sum(axis=1) != 1)
        made = {task.names[0]: pa.array(map(str, task.classes), pa.string()).take(positions)}
        return replace(raw, columns={n: c for n, c in raw.columns.items() if n not in by_class} | made)
    return raw


def _is_set(column: ArrowColumn) -> np.ndarray:
    ones = [label for label, known in respell(unique_text(column).to_pylist(), "01").items() if known == "1"]
    return np.asarray(pc.is_in(as_text(column), pa.array(ones, pa.string())))


def _pair_columns(raw: RawTable, wanted: Mapping[str, _TrainColumn], id_name: str | None) -> dict[str, str]:
    """For train's columns, the table's: of the same name but for case and punctuation, or else with like values."""
    found = match_names(wanted, raw.columns)
    found |= same_by(letters, wanted.keys() - found.keys(), raw.columns.keys() - found.values())
    missing = [name for name in wanted if name not in found]
    spare = [name for name in raw.columns if name not in found.values() and letters(name) != letters(id_name or "id")]
    if not 0 < len(missing) * len(spare) <= _MAX_PAIRS:
        return found
    from scipy.optimize import linear_sum_assignment

    sample = raw.filter(np.random.default_rng(0).permutation(raw.n_rows) < _SAMPLE_ROWS)
    distance = np.array([[wanted[a].distance(wanted[a].read(sample, b)) for b in spare] for a in missing])
    likeness = np.array([[_likeness(a, b) for b in spare] for a in missing])
    # The order of the columns settles ties, as between columns of zeros and ones.
    shift = np.abs(np.linspace(0, 1, len(missing))[:, None] - np.linspace(0, 1, len(spare)))
    fits = distance < np.where(likeness > 0.75, 0.9, 0.25)
    pairs = zip(*linear_sum_assignment(np.where(fits, distance - 0.5 * likeness + 0.1 * shift, 2)), strict=True)
    return found | {missing[i]: spare[j] for i, j in pairs if fits[i, j]}


def _likeness(first: str, second: str) -> float:
    """How alike two names are, from 0 to 1. One that holds the other counts as much alike."""
    short, long = sorted((letters(first), letters(second)), key=len)
    return max(SequenceMatcher(None, short, long).ratio(), 0.8 * (len(short) > 2 and short in long))


def _check_matched(raw: RawTable, dataset: Dataset, found: Mapping[str, str], read: Mapping[str, ArrowColumn]) -> None:
    task, joined = dataset.target.task, dataset.joins.names if dataset.joins else ()
    features = [name for name in dataset.schema.names if name not in joined] or dataset.schema.names
    if 2 * len(missing := [name for name in features if name not in read]) > len(features):
        raise StackerError(f"Most features match none of its columns: {listed(missing)}. Name its columns as in train.")
    for name in task.names:
        if name not in found:
            raise StackerError(f"None of its columns matches the target {name!r}. Name and spell it as in train.")
        if name not in read:
            theirs = listed(unique_text(raw.columns[found[name]])[:4].to_pylist()) or "nothing"
            ours = f"numbers around {dataset.target.mean[task.names.index(name)]:.3g}" if task.is_regression else ""
            raise StackerError(
                f"Its target {found[name]!r} holds {theirs}, where train has "
                f"{ours or listed(dataset.named_task.classes)}. Recode it as in train."
            )
