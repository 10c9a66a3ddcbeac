"""Why a file must not be joined: it holds targets, predictions, a submission, or more rows like train's."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from stacker.core import Target
from stacker.data import Dataset
from stacker.data.arrow_columns import ArrowColumn, as_text, distinct, is_numeric, to_floats
from stacker.data.key_codes import as_codes
from stacker.folds.time_columns import name_words
from stacker.joins.column_names import plain

_RESULT_COLUMN = re.compile(r"oofs?|pred(s|ictions?|icted)?|y?proba|yhat|ypred")
_BOOKKEEPING = re.compile("fold|usage|split")
_MIN_ROWS = 30
# In larger groups, a row's own target hardly moves the mean.
_MAX_GROUP_ROWS = 30


class UnusableTableError(Exception):
    """A table cannot be joined. The message is the reason, as it follows the file's name."""


def reason_by_header(names: list[str], dataset: Dataset) -> str | None:
    """Judge a file by its columns' names. This holds for files that the user names too."""
    own, features = set(map(plain, names)), set(map(plain, dataset.train))
    if targets := [name for name in dataset.target.task.names if plain(name) in own]:
        hint = " (more labelled rows go in with --original)" if 2 * len(features & own) >= len(features) > 0 else ""
        return f"has the target column {targets[0]!r}{hint}"
    asked = set() if dataset.sample is None else set(map(plain, dataset.sample.columns[1:]))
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
        one_hot = target.matrix[is_filled].T if is_per_row and target.task.kind == "multiclass" else ()
        for values in (*target.values[is_filled].T, *one_hot):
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
    levels, positions = distinct(column if is_numeric(column) else as_text(column))
    if len(levels) != len(np.unique(values)):
        return False
    if not is_per_row and not is_numeric(column):
        is_spelt_alike = {plain(str(x)) for x in levels.to_pylist()} <= {plain(str(x)) for x in target.task.classes}
        if not is_spelt_alike:
            return False
    # Hardly any row differs from the usual class of its value, even among the rare classes.
    counts = pd.crosstab(as_codes(positions), values).to_numpy()
    return bool(len(values) - counts.max(axis=1).sum() <= 0.05 * (len(values) - counts.sum(axis=0).max()))


def listed_class(is_listed: np.ndarray, target: Target) -> str | None:
    """Judge a table by the rows that it lists: those of one class, or all the others, tell the target."""
    is_told = not target.task.is_regression and copied_target({"": pa.array(is_listed)}, target, True)
    return "lists the rows by their class, and so holds the target" if is_told else None


def averaged_target(columns: Mapping[str, ArrowColumn], target: Target, groups: np.ndarray) -> str | None:
    """Name a column that is nearer to the mean target of its key's rows than anything made without them could be."""
    for name in (name for name, column in columns.items() if is_numeric(column)):
        is_filled = np.isfinite(numbers := to_floats(columns[name])) & (groups >= 0)
        codes = pd.factorize(groups[is_filled])[0]
        sizes = np.bincount(codes)
        n_groups, n_spare = len(sizes), len(codes) - len(sizes)
        if min(n_groups, n_spare) < _MIN_ROWS or sizes.mean() > _MAX_GROUP_ROWS:
            continue
        for values in target.matrix[is_filled].T:
            means = (np.bincount(codes, values) / sizes)[codes]
            # Even the true means would miss these by chance, so that the two variances would be about equal.
            between, within = (
                ((means - numbers[is_filled]) ** 2).sum() / n_groups,
                ((values - means) ** 2).sum() / n_spare,
            )
            limit = min(0.6, np.exp(-4 * np.sqrt(2 / n_groups + 2 / n_spare)))
            if between < limit * within and _correlation(means, numbers[is_filled]) > 0.6:
                return f"holds the mean target of these very rows, as {name!r}"
    return None


def named_predictions(columns: Mapping[str, ArrowColumn]) -> list[str]:
    """The numbers that are named like predictions."""
    named = (name for name in columns if any(map(_RESULT_COLUMN.fullmatch, name_words(name))))
    return [name for name in named if is_numeric(columns[name])]


def seeming_predictions(
    columns: Mapping[str, ArrowColumn], target: Target, features: Sequence[ArrowColumn]
) -> str | None:
    """Judge a table with a row for each of ours: it holds only numbers that behave like predictions, and their kin."""
    numbers = {name: to_floats(column) for name, column in columns.items() if pa.types.is_floating(column.type)}
    outputs = {name: _predicted_output(values, target) for name, values in numbers.items()}
    predictions = [(numbers[name], output) for name, output in outputs.items() if output is not None]
    others = (name for name in columns if outputs.get(name) is None and not _BOOKKEEPING.search(name.lower()))
    if not all(_restates(columns[name], [values for values, _ in predictions], target) for name in others):
        return None
    known = [to_floats(column) for column in features if is_numeric(column)]
    if all(_is_new_cause(values, output, known) for values, output in predictions):
        return None
    return "seems to hold predictions: its numbers follow the target on the target's own scale"


def _predicted_output(numbers: np.ndarray, target: Target) -> np.ndarray | None:
    """The output that these numbers follow on its own scale, or on that of its logarithm."""
    filled, is_regression = numbers[is_filled := ~np.isnan(numbers)], target.task.is_regression
    if len(filled) < _MIN_ROWS or len(np.unique(filled)) < 10:
        return None
    if not is_regression and not 0 <= filled.min() <= filled.max() <= 1:
        return None
    logged = np.log1p(target.matrix.T) if is_regression and target.matrix.min() >= 0 else ()
    for output in (*target.matrix.T, *logged):
        if _correlation(filled, values := output[is_filled]) > max(0.2, 3 / np.sqrt(len(values))):
            slope, bias = np.polyfit(filled, values, 1)[0], abs(filled.mean() - values.mean()) / values.std()
            if not is_regression or (0.6 < slope < 1.4 and bias < 0.25):
                return output
    return None


def _restates(column: ArrowColumn, predictions: Sequence[np.ndarray], target: Target) -> bool:
    """Whether a column says nothing beside the predictions: it is constant, their class, complement, rank or error."""
    levels, positions = distinct(as_text(column))
    if len(levels) < 2:
        return True
    if len(levels) <= len(target.task.classes):
        own = [as_codes(positions) == code for code in range(len(levels))]
        return any(_correlation(each, values) > 0.6 for each in own for values in predictions)
    if not is_numeric(column):
        return False
    errors = [values - output for values in predictions for output in target.matrix.T]
    ranks = pd.Series(to_floats(column)).rank()
    return any(
        abs(_correlation(ranks.to_numpy(), pd.Series(values).rank().to_numpy())) > 0.999
        for values in (*predictions, *errors, *map(np.abs, errors))
    )


def _is_new_cause(numbers: np.ndarray, output: np.ndarray, features: Sequence[np.ndarray]) -> bool:
    """Whether the numbers follow train's best feature clearly less than even the target with added noise would."""
    if not features:
        return False
    best = max(features, key=lambda feature: abs(_correlation(feature, output)))
    strength, n_rows = _correlation(best, output), np.count_nonzero(~np.isnan(numbers + best))
    shortfall = _correlation(numbers, output) * abs(strength) - _correlation(numbers, best) * np.sign(strength)
    return bool(min(shortfall, abs(strength)) * np.sqrt(n_rows) > 3)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Over the rows where both are finite; zero if either is constant there."""
    pair = np.array([first, second], float)
    pair = pair[:, np.isfinite(pair).all(axis=0)]
    return float(np.corrcoef(pair)[0, 1]) if pair.size and np.ptp(pair, axis=1).all() else 0.0
