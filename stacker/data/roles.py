"""Finding the target, the weights and the features among the columns."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stacker.core import StackerError
from stacker.data.arrow_columns import ArrowColumn, as_text, count, drop_missing, from_series, to_floats, unique_text
from stacker.data.label_file import LabelFile, join_labels
from stacker.data.labels import has_class_columns
from stacker.data.numbers import parse_numbers
from stacker.data.raw_table import RawTable, Source, as_pandas, listed, match_names, name_key

# What samples call their column of answers, whatever train calls the target.
_PREDICTION = re.compile(r".*(pred|prob|expected|forecast|estimate).*|score|answer|output|result|value")
_LABEL = re.compile(r"target|labels?|class(es)?|category|response|outcome")
_JOIN = "join them to train by the id, or name that file train_labels.csv and put it beside train's"


def find_targets(
    source: Source,
    tables: tuple[RawTable, RawTable, RawTable | None],
    given: Any,
    taken: Sequence[str],
    encoding: str,
) -> tuple[list[str], RawTable, LabelFile | None]:
    """The target columns, given train, test and the sample. `taken` have other roles.

    In doubt, a label file beside train's `source` is joined to it. Train and that file are returned too.
    """
    train, test, sample = tables
    if isinstance(as_pandas(given), np.ndarray | pd.Series | pd.DataFrame):
        raise StackerError("The target must be a column's name, not its values. Put them in train as a column.")
    if given is None:
        asked, is_in_doubt = _asked_for(sample), not _named_by_sample(train, test, sample, taken)
    else:
        given = [given] if isinstance(given, str | int) else list(given)
        is_in_doubt = bool(asked := [str(name) for name in given if train.find(name) is None])
    train, labels = join_labels(source, train, asked, encoding) if is_in_doubt else (train, None)
    if labels and given is None and len(labels.columns) == 1:
        given = list(labels.columns)
    return _choose_targets(train, test, sample, given, taken), train, labels


def _choose_targets(
    train: RawTable, test: RawTable, sample: RawTable | None, given: list[Any] | None, taken: Sequence[str]
) -> list[str]:
    """The target columns: those `given`, or else those that test lacks, among which the sample chooses."""
    if given is not None:
        names = list(dict.fromkeys(train.need(name, "target") for name in given))
        if not names or set(names) & set(taken):
            raise StackerError("The target must be one or more columns other than the id and the weight.")
        return names
    if named := _named_by_sample(train, test, sample, taken):
        return named
    # The target may be missing in some training rows too.
    lacking, values = _lacking(train, test, taken) or _lacking(train, test, taken, 1), _asked_for(sample)
    if len(lacking) == 1:
        if sample is not None and len(values) == 1 and not _may_stand_for(values[0], sample, lacking[0], train):
            raise StackerError(
                f"{sample.label} asks for {values[0]!r}, which {train.label} lacks. If the labels are in another "
                f"file, {_JOIN}. If they are {lacking[0]!r}, say so with --target, or target= in Python."
            )
        return lacking
    cause = f"{listed(lacking)} are all missing from" if lacking else f"every column of {train.label} is also in"
    raise StackerError(
        f"The target is ambiguous: {cause} {test.label}. Name it with --target, or target= in Python. "
        f"If the labels are in another file, {_JOIN}."
    )


def _asked_for(sample: RawTable | None) -> list[str]:
    """The sample's columns of answers. Its first column is its id, unless it stands alone."""
    names = [] if sample is None else list(sample.columns)
    return names[len(names) > 1 :]


def _named_by_sample(train: RawTable, test: RawTable, sample: RawTable | None, taken: Sequence[str]) -> list[str]:
    """The targets whose names or classes are the sample's columns."""
    free, lacking = [name for name in train.columns if name not in taken], _lacking(train, test, taken)
    named = set(match_names(values := _asked_for(sample), free).values())
    if chosen := [name for name in lacking if name in named]:
        return chosen
    if len(chosen := [name for name in lacking if has_class_columns(sample, train.columns[name])]) == 1:
        return chosen
    return [name for name in free if name in named] if len(named) == len(values) else []


def _lacking(train: RawTable, test: RawTable, taken: Sequence[str], min_filled: int | None = None) -> list[str]:
    return [n for n, column in train.columns.items() if n not in taken and _lacks(test, n, column, min_filled)]


def _may_stand_for(header: str, sample: RawTable, target: str, train: RawTable) -> bool:
    """Whether the sample's value column can be meant for this target, although it has another name."""
    asked, own = name_key(header), name_key(target)
    if _PREDICTION.fullmatch(asked) or (min(len(asked), len(own)) > 2 and (asked in own or own in asked)):
        return True
    if own in ("target", "label", "y"):
        return True
    labels, shown = unique_text(train.columns[target]), unique_text(sample.columns[header])
    if len(labels) == 2 and asked in map(name_key, labels.to_pylist()):
        return True
    if count(parse_numbers(labels, train.decimal or ".", train.label)) * 2 <= len(labels):
        known = {label.lower() for label in labels.to_pylist()}
        if any(text.lower() in known or set(text.lower().split()) <= known for text in shown[:100].to_pylist()):
            return True
        if len(labels) > 2 or len(shown) > 1:
            return False
    return bool(_LABEL.fullmatch(asked)) and "fold" not in own


def read_weights(train: RawTable, weight: Any, labelled: np.ndarray) -> np.ndarray | None:
    """The weights of the `labelled` rows, from a column's name or from one number for each row."""
    if weight is None:
        return None
    if not isinstance(weight, str) and np.shape(weight) not in ((train.n_rows,), (labelled.sum(),)):
        raise StackerError(f"The weights have shape {np.shape(weight)}. Give one for each of {train.n_rows:,} rows.")
    column = train.columns[weight] if isinstance(weight, str) else from_series(pd.Series(np.asarray(weight)))
    values = to_floats(parse_numbers(column, train.decimal, "The weight"))
    values = values[labelled] if len(values) == len(labelled) else values.copy()
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        row = np.flatnonzero(labelled)[bad[0]] + 1
        raise StackerError(f"The weight of row {row} is missing, negative or no number. Make it zero or more.")
    if not values.any():
        raise StackerError("Every weight is zero. Give some rows a positive weight.")
    return values


def split_features(train: RawTable, test: RawTable, taken: set[str], notes: list[str]) -> tuple[list[str], list[str]]:
    """The columns with no other role that both tables have, and those that only train has."""
    shared = [name for name in train.columns if name not in taken and name in test.columns]
    train_only = [name for name in train.columns if name not in taken and name not in test.columns]
    test_only = [name for name in test.columns if name not in taken and name not in train.columns]
    for names, raw in ((train_only, train), (test_only, test)):
        if names:
            notes.append(f"Only in {raw.label}, and so not used as features: {listed(names)}.")
    return shared, train_only


def _lacks(test: RawTable, name: str, in_train: ArrowColumn, min_filled: int | None = None) -> bool:
    """Whether test lacks the column, or has only placeholders in one that train fills: by default, in every row."""
    if name not in test.columns:
        return True
    column = test.columns[name]
    if test.n_rows < 2 or len(drop_missing(as_text(column[:20]))):
        return False
    filled = len(drop_missing(as_text(in_train))) >= (min_filled or len(in_train))
    return filled and not len(drop_missing(as_text(column)))
