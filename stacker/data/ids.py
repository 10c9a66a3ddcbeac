"""Finding the id columns, and reading each row's id."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.core import StackerError
from stacker.data.arrow_columns import ArrowColumn, as_text, count, matching
from stacker.data.composite_ids import CompositeId, find_key, same_values
from stacker.data.dates import looks_like_dates
from stacker.data.raw_table import RawTable, listed, match_names, name_key

_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|row_?id|index)|.*[a-z](Id|ID)")


def is_id_name(name: str) -> bool:
    """Whether a column is named like `id`, `store_id` or `PassengerId`."""
    return bool(_ID_NAME.fullmatch(name))


def choose_id(
    train: RawTable, test: RawTable, sample: RawTable | None, given: Sequence[str], taken: Sequence[str]
) -> tuple[str | None, CompositeId | None, list[str]]:
    """The id's name, its key if no one column holds it, and the columns that only serve as ids."""
    if len(given) > 1:
        return (*_given_key(test, sample, given), [])
    name = given[0] if given else _find_id(train, test, sample, taken)
    own = [] if name is None else [name]
    if (found := _infer_key(train, test, sample, name, taken)) is None:
        # The dates of a single series are its ids, and also what it is forecast by.
        return name, None, [each for each in own if not _holds_dates(train, each)]
    columns = found[1].columns
    return (*found, own + columns if len(columns) == 1 else [name for name in own if name not in columns])


def _holds_dates(raw: RawTable, name: str) -> bool:
    return name in raw.columns and looks_like_dates(as_text(raw.columns[name][:200]))


def _find_id(train: RawTable, test: RawTable, sample: RawTable | None, taken: Sequence[str]) -> str | None:
    """The test column that the sample starts with, or one that is named like an id and never repeats."""
    names = [name for name in test.columns if name not in taken]
    if sample is not None and len(sample.columns) > 1:
        first, ids = next(iter(sample.columns.items()))
        if name := match_names([first], names).get(first):
            return name
        for name in names:
            if _is_unique(test.columns[name]) and same_values(as_text(test.columns[name]), as_text(ids)):
                return name
    for name in sorted(names, key=lambda name: name_key(name) != "id"):
        if name_key(name) == "id" and test.n_rows:
            return name
        if is_id_name(name) and (name == names[0] or name_key(name) == "id"):
            raw_tables = [raw for raw in (train, test) if name in raw.columns]
            if all(_is_unique(raw.columns[name]) for raw in raw_tables):
                return name
    return None


def _given_key(test: RawTable, sample: RawTable | None, columns: Sequence[str]) -> tuple[str, CompositeId]:
    """The name and key of an id that the user says is made of these columns."""
    if sample is None or not test.n_rows or len(sample.columns) < 2 or all(map(sample.find, columns)):
        return _unused("_".join(columns), test), CompositeId.of_columns(columns)
    header, ids = next(iter(sample.columns.items()))
    if (key := find_key(test, as_text(ids), header, columns)) is None:
        raise StackerError(
            f"The ids of {sample.label}, such as {ids[0].as_py()!r}, are not test's {listed(columns)} joined, "
            "one for each row. Name the columns that they are made of."
        )
    return _unused(header, test), key


def _infer_key(
    train: RawTable, test: RawTable, sample: RawTable | None, id_name: str | None, taken: Sequence[str]
) -> tuple[str, CompositeId] | None:
    """The name and key of the sample's id, if it takes more than the column `id_name` as that is written."""
    if sample is None or not test.n_rows:
        return None
    features = test.keep(name for name in test.columns if name not in taken)
    if id_name is not None and sample.find(id_name):
        shared = list(match_names(sample.columns, features.columns).values())
        repeats = not all(_is_unique(raw.columns[id_name]) for raw in (train, test) if id_name in raw.columns)
        if repeats and len(shared) > 1:
            return _given_key(test, sample, shared)
    others = [name for name in sample.columns if name not in match_names(taken, sample.columns).values()]
    if len(sample.columns) < 2 or not others or not features.columns:
        return None
    header = (id_name and sample.find(id_name)) or others[0]
    ids = as_text(sample.columns[header])
    if id_name is not None and same_values(as_text(test.columns[id_name]), ids):
        return None
    if id_name is None and are_row_numbers(ids) and not count(matching(ids, r"\D|^0\d")):
        return None
    key = find_key(features, ids, header)
    return None if key is None else (_unused(header, test), key)


def are_row_numbers(ids: ArrowColumn) -> bool:
    """Whether the ids count up by one, perhaps inside fixed text, as `row_7` does."""
    found = pc.extract_regex(ids, r"^(?P<before>\D*)(?P<number>\d{1,18})(?:\.0)?(?P<after>\D*)$")
    if found.null_count or any(len(pc.unique(pc.struct_field(found, side))) > 1 for side in ("before", "after")):
        return False
    return bool((np.diff(pc.struct_field(found, "number").cast(pa.int64())) == 1).all())


def read_ids(raw: RawTable, name: str | None, key: CompositeId | None = None, unique: bool = True) -> np.ndarray:
    """The ids as they were written, or as the key joins them; row numbers if the table lacks their columns."""
    joined = None if key is None else key.join(raw)
    if name is None or (joined is None and name not in raw.columns):
        return raw.row_numbers.astype(f"U{len(str(raw.row_numbers.max(initial=0) + 1))}")
    text = as_text(raw.columns[name]) if joined is None else joined
    if text.null_count:
        row = raw.row_numbers[pc.index(pc.is_null(text), True).as_py()] + 1
        raise StackerError(f"{raw.where(name)}, the id, is empty in row {row}. Give that row an id, or delete it.")
    if unique and not _is_unique(text):
        counts = pc.value_counts(text)
        twice = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
        raise StackerError(
            f"{raw.where(name)} has duplicate ids: {listed(twice, 3)}. Delete the repeated rows, or name "
            "the column or columns that tell rows apart with --id, or id= in Python."
        )
    return np.asarray(text.to_numpy(zero_copy_only=False), dtype=str)


def read_train_ids(train: RawTable, name: str | None, key: CompositeId | None) -> np.ndarray:
    """As `read_ids`, but with row numbers where a composite id repeats in train: it need be unique only in test."""
    if key is not None and ((joined := key.join(train)) is None or not _is_unique(joined)):
        return read_ids(train, None)
    return read_ids(train, name, key)


def _unused(name: str, test: RawTable) -> str:
    """The name, with primes added until no column of test has it."""
    return _unused(f"{name}'", test) if test.find(name) else name


def _is_unique(column: ArrowColumn) -> bool:
    return count(pc.unique(column)) == len(column)
