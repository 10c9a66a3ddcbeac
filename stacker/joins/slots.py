"""Repeated slots, such as `part_1..8` with `quantity_1..8`, which are a one-to-many table laid out in one row."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stacker.data.arrow_columns import count, is_numeric
from stacker.joins.column_names import is_key_name
from stacker.joins.keyed_table import KeyedTable
from stacker.joins.side_table import concatenate, is_label

# By stem, its numbered columns. The first stem holds the values, and the others what goes with each value.
Slots = Mapping[str, Sequence[str]]


def find_slots(table: KeyedTable) -> list[Slots]:
    """The numbered columns that draw on one set of labels or keys, each with the amounts that are numbered alike."""
    numbered: dict[str, dict[int, str]] = defaultdict(dict)
    for name in table.names:
        if found := re.fullmatch(r"(\D*?[^\W\d_])[\W_]?(\d{1,3})((?:[\W_]\D+)?)", name):
            numbered[found[1] + found[3]][int(found[2])] = name
    groups = {stem: dict(sorted(columns.items())) for stem, columns in numbered.items() if len(columns) > 1}
    values = {stem: columns for stem, columns in groups.items() if _hold_one_set(table, stem, [*columns.values()])}
    amounts = {
        stem: columns
        for stem, columns in groups.items()
        if stem not in values and all(is_numeric(table.columns[name]) for name in columns.values())
    }
    return [
        {stem: tuple(columns.values())}
        | {s: tuple(c.values()) for s, c in amounts.items() if c.keys() == columns.keys()}
        for stem, columns in values.items()
    ]


def _hold_one_set(table: KeyedTable, stem: str, names: Sequence[str]) -> bool:
    """Whether the columns hold labels or keys, and the second has mostly values that the first has too."""
    filled = [name for name in names if count(table.columns[name])]
    columns = [table.columns[name] for name in filled]
    if len(filled) < 2 or not (all(map(is_label, columns)) or (is_key_name(stem) and all(map(is_numeric, columns)))):
        return False
    first, second = table.keys(filled[:2])
    are_keys = first.values.type == pa.int64() if is_numeric(columns[0]) else len(first.values) > 2
    # Slots fill up from the first, whereas the answers to a questionnaire are all filled.
    is_ragged = count(table[names[-1]]) < 0.8 * count(table[names[0]])
    return are_keys and bool(is_ragged or (second.codes_in(first) >= 0).mean() > 0.5 < len(first.values) - 12)


def melt(table: KeyedTable, slots: Slots) -> tuple[KeyedTable, np.ndarray]:
    """A row for each filled slot, and the row of `table` that it came from."""
    n_rows = len(table)
    columns = {stem: concatenate([table[n] for n in names], [n_rows] * len(names)) for stem, names in slots.items()}
    filled = np.flatnonzero(pc.is_valid(next(iter(columns.values()))))
    return KeyedTable({stem: column.take(filled) for stem, column in columns.items()}), filled % max(n_rows, 1)
