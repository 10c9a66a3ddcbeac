"""Typed columns that remember their keys, and whose rows are copied only when a column is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stacker.data.arrow_columns import ArrowColumn
from stacker.data.key_codes import KeyColumn, has_repeats, pick, take_rows

# A key column that tells train's rows from all others, where paired files such as `train_x` and `test_x` reuse keys.
IS_TRAIN = "<is train>"


@dataclass(frozen=True, eq=False)
class KeyedTable:
    """Columns, seen at the positions `rows` if those are given. Position -1 is a row of nulls."""

    columns: Mapping[str, ArrowColumn]
    rows: np.ndarray | None = None
    _keys: dict[str, KeyColumn] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()) if self.rows is None else self.rows)

    @property
    def names(self) -> list[str]:
        """The columns that the user knows."""
        return [name for name in self.columns if name != IS_TRAIN]

    def __getitem__(self, name: str) -> ArrowColumn:
        return self.columns[name] if self.rows is None else take_rows(self.columns[name], self.rows)

    def key(self, name: str) -> KeyColumn:
        if name not in self._keys:
            self._keys[name] = KeyColumn.of(self.columns[name])
        return self._keys[name] if self.rows is None else self._keys[name].take(self.rows)

    def keys(self, names: Sequence[str]) -> list[KeyColumn]:
        return [self.key(name) for name in names]

    def is_unique(self, *names: str) -> bool:
        """Whether no two rows agree in all these columns."""
        return not has_repeats(self.keys(names))

    def take(self, rows: np.ndarray) -> "KeyedTable":
        return replace(self, rows=rows if self.rows is None else pick(self.rows, rows, -1))
