"""Labels that come in a second file, such as `train_labels.csv` or `y_train.csv`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from stacker.core import StackerError
from stacker.data.files import File, label_files
from stacker.data.ids import is_id_name
from stacker.data.key_codes import KeyColumn, find_rows, has_repeats, take_rows
from stacker.data.raw_table import RawTable, Source, is_saved_index, listed, match_names, read_raw_table


@dataclass(frozen=True)
class LabelFile:
    """A label file, the `columns` that it gives train, and its `key`; without one, the rows went in order."""

    file: File
    columns: tuple[str, ...]
    key: tuple[str, ...]

    def __str__(self) -> str:
        how = f"matched by {listed(self.key)}" if self.key else "row by row"
        return f"Labels: {listed(self.columns)} from {self.file.name}, {how}."


def join_labels(
    source: Source, train: RawTable, asked: Sequence[str], encoding: str
) -> tuple[RawTable, LabelFile | None]:
    """Join the table beside train that has a column that is `asked` for, or else one row for each of train's."""
    found = []
    for file, raw in _label_tables(source, encoding):
        new = [name for name, column in raw.columns.items() if not (train.find(name) or is_saved_index(name, column))]
        is_asked = bool(match_names(asked, new))
        if new and (is_asked or raw.n_rows == train.n_rows):
            found.append((is_asked, file, raw, new))
        elif len(raw.columns) == 1 and raw.n_rows + 1 == train.n_rows:
            raise StackerError(
                f"{raw.label} has one row fewer than {train.label}, so it seems to lack a header. "
                "Add a first line with the target's name."
            )
    found = [each for each in found if each[0]] or found
    if len(found) > 1:
        files = ", ".join(str(file) for _, file, _, _ in found)
        raise StackerError(f"Several files could hold train's labels: {files}. Keep one of them there.")
    if not found:
        return train, None
    _, file, raw, new = found[0]
    is_indexed = any(is_saved_index(name, column) for name, column in raw.columns.items())
    rows, key = _matching_rows(read_raw_table(source, encoding) if is_indexed else train, raw, asked)
    names = [name for name in new if name not in key]
    labelled = replace(train, columns=train.columns | {name: take_rows(raw.columns[name], rows) for name in names})
    return labelled, LabelFile(file, tuple(names), tuple(key))


def _label_tables(train: Source, encoding: str) -> Iterator[tuple[File, RawTable]]:
    """The readable tables beside a train file that are named as if they held its labels."""
    for file in label_files(File.of(train)) if isinstance(train, File | str | os.PathLike) else ():
        if "train" in file.name.lower() or not re.search("answer|solution", file.name.lower()):
            with suppress(StackerError):
                yield file, read_raw_table(file, encoding)


def _matching_rows(train: RawTable, labels: RawTable, asked: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each training row's row in the label table or -1, and that table's key. Without a key, rows go in order."""
    pairs, first = match_names(labels.columns, train.columns), next(iter(labels.columns))
    if any(not name.startswith("Unnamed: ") for name in pairs):
        pairs = {name: own for name, own in pairs.items() if not name.startswith("Unnamed: ")}
    elif len(labels.columns) > 1 and is_id_name(first) and not match_names(asked, [first]):
        pairs = {first: next(filter(is_id_name, train.columns), "")}
    fix = "Give both files the same id column, with one row of labels for each id."
    if not pairs or "" in pairs.values():
        if labels.n_rows != train.n_rows:
            counts = f"{labels.label} has {labels.n_rows:,} rows and {train.label} has {train.n_rows:,}"
            raise StackerError(f"{counts}, and they share no column. {fix}")
        return np.arange(train.n_rows), []
    own = [KeyColumn.of(train.columns[name]) for name in pairs.values()]
    theirs = [KeyColumn.of(labels.columns[name]) for name in pairs]
    if has_repeats(theirs):
        raise StackerError(f"{labels.label} has several rows with the same {listed(pairs)}. {fix}")
    rows = find_rows(own, theirs)
    if 2 * np.count_nonzero(rows >= 0) <= min(train.n_rows, labels.n_rows):
        raise StackerError(f"Most values of {listed(pairs)} in {labels.label} are not in {train.label}. {fix}")
    return rows, list(pairs)
