"""Finding the training rows that have no target."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.arrow_columns import ArrowColumn, as_text, count, is_missing_word, is_numeric, matching
from stacker.data.labels import class_columns
from stacker.data.numbers import parse_numbers
from stacker.data.raw_table import RawTable, listed, rows


def labelled_rows(
    train: RawTable, names: Sequence[str], sample: RawTable | None, kinds: Collection[str], notes: list[str]
) -> np.ndarray:
    """A mask of the rows that have every target. `kinds` are the tasks that are still possible."""
    labelled = np.ones(train.n_rows, dtype=bool)
    missing_words: list[str] = []
    for name in names:
        column = train.columns[name]
        if not is_numeric(column):
            column = as_text(column)
            is_word = is_missing_word(column)
            words, others = pc.unique(column.filter(is_word)).to_pylist(), pc.if_else(is_word, None, column)
            if words and _mean_missing(words, others, train.decimal or ".", sample, kinds):
                column, missing_words = others, missing_words + words
        labelled &= np.asarray(pc.is_valid(column))
    if not labelled.any():
        raise StackerError(
            f"No row of {train.label} has a value for the target {listed(names)}. "
            "Check that train and test are not swapped, or name another column with --target, or target= in Python."
        )
    if not labelled.all():
        advice = f" If {missing_words[0]!r} is a class, set the task to multiclass." if missing_words else ""
        notes.append(
            f"Left out of training: {rows(int((~labelled).sum()))} of {train.label} without a target; "
            f"the first is row {labelled.argmin() + 1}.{advice}"
        )
    return labelled


def _mean_missing(
    words: list[str], others: ArrowColumn, decimal: str, sample: RawTable | None, kinds: Collection[str]
) -> bool:
    """Whether `words` such as `NA` mean a missing target: among numbers, or if the submission has no room for them."""
    levels = pc.unique(others).drop_null().to_pylist()
    if len(levels) < 2 or list(kinds) == ["multiclass"]:
        return False
    if len(levels) == 2 and "multiclass" not in kinds:
        return True
    if sample is not None and "multiclass" in kinds:
        names, shown = list(sample.columns), as_text(sample.last_column[:1000])
        if len(levels) <= len(names) and class_columns(levels, names):
            return not class_columns([*levels, *words], names)
        if set(words) & set(shown.to_pylist()):
            return False
        if len(levels) == 2 and count(matching(shown, r"^0?\.\d+$")):
            return True
    return 2 * count(parse_numbers(others, decimal, "The target")) > count(others)
