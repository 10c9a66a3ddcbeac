"""The base class of the built-in feature steps, and the helpers that they share."""

from collections.abc import Sequence

import numpy as np

from stacker.core import Table, Target, Transform

Columns = str | Sequence[str]


class Step:
    """A built-in feature step. One that cross-fits its train rows overrides `fit_step`, and any other `_fit`."""

    @property
    def is_built_in(self) -> bool:
        """Whether its class is stacker's own."""
        return type(self).__module__.startswith("stacker.")

    def _fit(self, table: Table, target: Target, seed: int) -> Transform:
        raise NotImplementedError

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        """Fit the step on one fold's train rows. The engine calls this, and the step itself does not change.

        Parameters
        ----------
        table : Table
            The train rows.
        target : Target
            Their targets and sample weights.
        seed : int
            Seeds whatever is random.

        Returns
        -------
        table : Table
            The train rows after the step.
        transform : callable
            Does the same to a `Table` of other rows.
        """
        transform = self._fit(table, target, seed)
        return transform(table), transform


def as_names(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def positions(table: Table, columns: Columns) -> list[int]:
    return [table.position(name) for name in as_names(columns)]


def joined_names(table: Table, columns: Sequence[int]) -> str:
    return ", ".join(table.columns[i].name for i in columns)


def with_columns(table: Table, blocks: list[np.ndarray], names: list[str]) -> Table:
    """The table with these columns, or blocks of columns, added. There may be none."""
    return table.append(np.column_stack(blocks), names) if blocks else table
