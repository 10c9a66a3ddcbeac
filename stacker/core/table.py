"""Features, encoded once as numbers, with the original frame at hand."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from stacker.core.errors import StackerError, suggest

if TYPE_CHECKING:
    import pandas as pd

# No whole number of 64 bits is larger.
ENORMOUS = 2.0**64
# By the id of a living frame that `Table.select` made.
_SELECTED_FROM: dict[int, "pd.DataFrame"] = {}


def frame_behind(original: "pd.DataFrame") -> "pd.DataFrame":
    """The frame that a table's own was selected from, or else itself. What is computed from a column is kept by it."""
    return _SELECTED_FROM.get(id(original), original)


def column_ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank within its column, from 1. Ties get their mean rank."""
    import pandas as pd

    return pd.DataFrame(values).rank().to_numpy()


def cell_limit(column: np.ndarray) -> float:
    """The largest magnitude that is a measurement in this column, and not a stand-in for infinity such as 1e39."""
    if not (sizes := np.abs(column[~np.isnan(column)])).max(initial=0) > ENORMOUS:
        return ENORMOUS
    typical = float(np.quantile(np.unique(sizes), 0.5, method="lower"))
    return min(max(ENORMOUS, 1e12 * typical), 1e300)


@dataclass(frozen=True)
class Column:
    """One encoded column.

    A number is itself and a date is days since 1970. A category or a text is a code in `0..levels - 1`.
    Missing values and unseen levels are NaN. `source` names the original column that a part (a date's month,
    a cabin's deck) was cut from; it is `None` for a whole column.
    """

    name: str
    kind: Literal["number", "date", "category", "text"] = "number"
    levels: int = 0
    source: str | None = None

    @property
    def is_coded(self) -> bool:
        return self.kind in ("category", "text")


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as models see them.

    values : float64 (n_rows, len(columns)), never infinite
    original, rows : the user's frame and this table's positions in it (`None`: all), so taking rows stays cheap
    sparse : a CSR block of further, unnamed features such as TF-IDF
    groups, times : integer codes (n_rows,) that inner splits must respect; times are ordered
    margin : (n_rows, n_outputs) margins that boosting starts from
    is_original : (n_rows,) which rows come from the competition's original data; `None` if none does
    panel : for the training rows of a forecast, the `forecasting.panel.Panel` that says how they form series
    """

    values: np.ndarray
    columns: tuple[Column, ...]
    original: "pd.DataFrame | None" = None
    rows: np.ndarray | None = None
    sparse: Any = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    margin: np.ndarray | None = None
    is_original: np.ndarray | None = None
    panel: Any = None

    @classmethod
    def of_numbers(cls, values: np.ndarray, names: Sequence[str] | None = None) -> "Table":
        names = names or [f"x{i}" for i in range(values.shape[1])]
        return cls(np.asarray(values, dtype=np.float64), tuple(map(Column, names)))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def n_bytes(self) -> int:
        return self.values.nbytes + (0 if self.sparse is None else 2 * self.sparse.data.nbytes)

    @property
    def frame(self) -> "pd.DataFrame":
        """A fresh copy of the original columns, followed by those that feature steps added."""
        import pandas as pd

        if self.original is None:
            return pd.DataFrame(self.values, columns=self.names, copy=True)
        frame = (self.original if self.rows is None else self.original.take(self.rows)).reset_index(drop=True)
        added = [i for i, column in enumerate(self.columns) if (column.source or column.name) not in frame]
        if not added:
            return frame
        return frame.join(pd.DataFrame(self.values[:, added], columns=[self.columns[i].name for i in added]))

    def position(self, name: str) -> int:
        if name not in self.names:
            raise StackerError(f"There is no feature column {name!r}. {suggest(name, self.names)}")
        return self.names.index(name)

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these integer positions."""
        names = ("values", "sparse", "groups", "times", "margin", "is_original")
        by_row = {name: getattr(self, name) for name in names}
        taken = {name: array[rows] for name, array in by_row.items() if array is not None}
        return replace(self, rows=rows if self.rows is None else self.rows[rows], **taken)

    def select(self, names: Sequence[str]) -> "Table":
        """The table with these columns and those cut from them, in the table's order."""
        wanted = {self.names[self.position(name)] for name in names}
        kept = [i for i, column in enumerate(self.columns) if column.name in wanted or column.source in wanted]
        original = None
        if self.original is not None:
            original = self.original[[c for c in self.original if c in wanted]]
            _SELECTED_FROM[id(original)] = frame_behind(self.original)
            weakref.finalize(original, _SELECTED_FROM.pop, id(original), None)
        columns = tuple(self.columns[i] for i in kept)
        return replace(self, values=self.values[:, kept], columns=columns, original=original)

    def append(self, values: np.ndarray, names: Sequence[str]) -> "Table":
        """The table with further numeric columns. A name already in use gains a prime."""
        columns, used = list(self.columns), set(self.names)
        for name in names:
            while name in used:
                name += "'"
            used.add(name)
            columns.append(Column(name))
        return replace(self, values=np.hstack([self.values, values]), columns=tuple(columns))
