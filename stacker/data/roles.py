"""Which columns are the target, the id and the weight."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.cells import MISSING, PLACEHOLDERS, Cells, as_text, count, from_series, is_numeric, to_floats, without
from stacker.data.labels import names_classes
from stacker.data.numbers import parse_numbers
from stacker.data.sheet import Sheet, as_pandas, listed, match_names, name_key

_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|row_?id|index)|.*[a-z](Id|ID)")


def find_targets(train: Sheet, test: Sheet, sample: Sheet | None, given: Any, taken: Sequence[str]) -> list[str]:
    """The named columns, or those that test lacks; the sample chooses among several. `taken` have other roles."""
    if isinstance(as_pandas(given), np.ndarray | pd.Series | pd.DataFrame):
        raise StackerError("The target must be a column's name, not its values. Put them in train as a column.")
    if given is not None:
        wanted = [given] if isinstance(given, str | int) else list(given)
        names = list(dict.fromkeys(train.need(name, "target") for name in wanted))
        if not names or set(names) & set(taken):
            raise StackerError("The target must be one or more columns other than the id and the weight.")
        return names
    lacking = [name for name, cells in train.columns.items() if name not in taken and _lacks(test, name, cells)]
    if sample is not None:
        asked = list(sample.columns)
        # The sample's first column is its id, unless it stands alone.
        values = asked[len(asked) > 1 :]
        named = set(match_names(values, [name for name in train.columns if name not in taken]).values())
        if chosen := [name for name in lacking if name in named]:
            return chosen
        if len(chosen := [name for name in lacking if names_classes(train.columns[name], asked)]) == 1:
            return chosen
        if len(named) == len(values):
            return [name for name in train.columns if name in named]
    # A target may have gaps in train too.
    lacking = lacking or [n for n, cells in train.columns.items() if n not in taken and _lacks(test, n, cells, 1)]
    if len(lacking) == 1:
        return lacking
    cause = f"{listed(lacking)} are all missing from" if lacking else f"every column of {train.label} is also in"
    raise StackerError(f"The target is ambiguous: {cause} {test.label}. Name it with --target, or target= in Python.")


def find_id(train: Sheet, test: Sheet, sample: Sheet | None, taken: Sequence[str]) -> str | None:
    """The test column that the sample starts with, or one that is named like an id and never repeats."""
    names = [name for name in test.columns if name not in taken]
    if sample is not None and len(sample.columns) > 1:
        first, ids = next(iter(sample.columns.items()))
        if name := match_names([first], names).get(first):
            return name
        for name in names:
            if _is_unique(test.columns[name]) and _sorted(test.columns[name]) == _sorted(ids):
                return name
    for name in sorted(names, key=lambda name: name_key(name) != "id"):
        if name_key(name) == "id" and test.n_rows:
            return name
        if _ID_NAME.fullmatch(name) and (name == names[0] or name_key(name) == "id"):
            sheets = [sheet for sheet in (train, test) if name in sheet.columns]
            if all(_is_unique(sheet.columns[name]) for sheet in sheets):
                return name
    return None


def read_ids(sheet: Sheet, name: str | None, unique: bool = True) -> np.ndarray:
    """The ids as they were written; row numbers if the sheet has no such column."""
    if name is None or name not in sheet.columns:
        return sheet.row_numbers.astype(f"U{len(str(sheet.row_numbers.max(initial=0) + 1))}")
    text = as_text(sheet.columns[name])
    if text.null_count:
        row = sheet.row_numbers[pc.index(pc.is_null(text), True).as_py()] + 1
        raise StackerError(f"{sheet.where(name)}, the id, is empty in row {row}. Give that row an id, or delete it.")
    if unique and not _is_unique(text):
        counts = pc.value_counts(text)
        twice = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
        raise StackerError(
            f"{sheet.where(name)} has duplicate ids: {listed(twice, 3)}. "
            "Delete the repeated rows, or name another column with --id, or id= in Python."
        )
    return np.asarray(text.to_numpy(zero_copy_only=False), dtype=str)


def read_weights(train: Sheet, weight: Any, labelled: np.ndarray) -> np.ndarray | None:
    """The weights of the `labelled` rows, from a column's name or from one number for each row."""
    if weight is None:
        return None
    if not isinstance(weight, str) and np.shape(weight) not in ((train.n_rows,), (labelled.sum(),)):
        raise StackerError(f"The weights have shape {np.shape(weight)}. Give one for each of {train.n_rows:,} rows.")
    cells = train.columns[weight] if isinstance(weight, str) else from_series(pd.Series(np.asarray(weight)))
    if not is_numeric(cells):
        cells = parse_numbers(as_text(cells), train.decimal, "The weight")
    values = to_floats(cells)[labelled if len(cells) == len(labelled) else ...].copy()
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        row = np.flatnonzero(labelled)[bad[0]] + 1
        raise StackerError(f"The weight of row {row} is missing, negative or no number. Make it zero or more.")
    if not values.any():
        raise StackerError("Every weight is zero. Give some rows a positive weight.")
    return values


def _lacks(test: Sheet, name: str, in_train: Cells, min_filled: int | None = None) -> bool:
    """Whether test lacks the column, or has only placeholders in one that train fills: by default, in every row."""
    if name not in test.columns:
        return True
    cells = test.columns[name]
    if test.n_rows < 2 or len(without(as_text(cells[:20]), MISSING, PLACEHOLDERS)):
        return False
    filled = len(without(as_text(in_train), MISSING, PLACEHOLDERS)) >= (min_filled or len(in_train))
    return filled and not len(without(as_text(cells), MISSING, PLACEHOLDERS))


def _is_unique(cells: Cells) -> bool:
    return count(pc.unique(cells)) == len(cells)


def _sorted(cells: Cells) -> list[str]:
    return list(as_text(cells).sort().to_pylist())
