"""Why a file must not be joined: it holds targets, predictions, a submission, or more rows like train's."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from stacker.core import Target
from stacker.data import Dataset
from stacker.data.arrow_columns import ArrowColumn, distinct, is_numeric, to_floats
from stacker.data.key_codes import as_codes
from stacker.folds.time_columns import name_words
from stacker.joins.column_names import plain

_RESULT_COLUMN = re.compile(r"oofs?|pred(s|ictions?|icted)?|y?proba|yhat|ypred")
_MIN_ROWS = 30


class UnusableTableError(Exception):
    """A table cannot be joined. The message is the reason, as it follows the file's name."""


def reason_by_header(names: list[str], dataset: Dataset) -> str | None:
    """Judge a file by its columns' names. This holds for files that the user names too."""
    own = {plain(name) for name in names}
    if targets := [name for name in dataset.target.task.names if plain(name) in own]:
        return f"has the target column {targets[0]!r}"
    asked = set() if dataset.sample is None else set(map(plain, dataset.sample.columns[1:]))
    features = set(map(plain, dataset.train))
    if asked - features and asked <= own:
        return "has the columns of a submission"
    if len(features & own) >= max(5, 0.8 * len(features)):
        return "has train's own columns, so it holds more rows and not more features"
    return None


def copied_target(columns: Mapping[str, ArrowColumn], target: Target, is_per_row: bool) -> str | None:
    """Name a column that is the target under another name. For each row of its own, it may be spelt or scaled anew."""
    for name, column in columns.items():
        is_filled = np.asarray(column.is_valid())
        if is_filled.sum() < _MIN_ROWS:
            continue
        for values in target.values[is_filled].T:
            if np.ptp(values) and _is_copy(column.filter(is_filled), values, target, is_per_row):
                return f"holds the target, as {name!r}"
    return None


def _is_copy(column: ArrowColumn, values: np.ndarray, target: Target, is_per_row: bool) -> bool:
    if target.task.is_regression:
        if not is_numeric(column) or not np.ptp(numbers := to_floats(column)):
            return False
        if not is_per_row:
            return bool(np.isclose(numbers, values, rtol=1e-4).mean() >= 0.98)
        return bool(abs(pd.Series(numbers).corr(pd.Series(values), "spearman")) >= 0.995)
    levels, positions = distinct(column)
    if len(levels) != len(np.unique(values)):
        return False
    if not is_per_row and not is_numeric(column):
        is_spelt_alike = {plain(str(x)) for x in levels.to_pylist()} <= {plain(str(x)) for x in target.task.classes}
        if not is_spelt_alike:
            return False
    # Hardly any row differs from the usual class of its value, even among the rare classes.
    counts = pd.crosstab(as_codes(positions), values).to_numpy()
    return bool(len(values) - counts.max(axis=1).sum() <= 0.05 * (len(values) - counts.sum(axis=0).max()))


def seeming_predictions(columns: Mapping[str, ArrowColumn], target: Target) -> str | None:
    """Judge a table with a row for each of ours: a column is named like predictions, or all of them behave so."""
    for name, column in columns.items():
        if is_numeric(column) and any(map(_RESULT_COLUMN.fullmatch, name_words(name))):
            return f"seems to hold predictions, as {name!r}"
    values = [column for name, column in columns.items() if not re.search("fold|usage|split", name.lower())]
    if values and all(_follows_target(column, target) for column in values):
        return "seems to hold predictions: its numbers follow the target on the target's own scale"
    return None


def _follows_target(column: ArrowColumn, target: Target) -> bool:
    if not pa.types.is_floating(column.type):
        return False
    is_filled = ~np.isnan(numbers := to_floats(column))
    numbers, outputs = numbers[is_filled], target.matrix[is_filled]
    if len(numbers) < _MIN_ROWS or len(np.unique(numbers)) < 10:
        return False
    if not target.task.is_regression and not 0 <= numbers.min() <= numbers.max() <= 1:
        return False
    for values in outputs.T:
        if np.ptp(values) and np.corrcoef(numbers, values)[0, 1] > max(0.2, 3 / np.sqrt(len(values))):
            slope, bias = np.polyfit(numbers, values, 1)[0], abs(numbers.mean() - values.mean()) / values.std()
            if not target.task.is_regression or (0.6 < slope < 1.4 and bias < 0.25):
                return True
    return False
