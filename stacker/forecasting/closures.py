"""Rows that a column says will be zero, such as a shop's closed days. They say nothing about a series' level."""

from dataclasses import dataclass

import numpy as np

from stacker.core import Table, Target

_MIN_ROWS, _MAX_STATES, _SAMPLE_ROWS = 20, 4, 200_000
_MIN_ZEROS, _MAX_OTHER_ZEROS = 0.995, 0.5


@dataclass(frozen=True)
class Closures:
    """The columns' values under which the target is all but always zero, though elsewhere it seldom is."""

    states: tuple[tuple[str, float], ...]

    @classmethod
    def find(cls, table: Table, targets: np.ndarray) -> "Closures":
        rows = np.arange(0, len(table), 1 + len(table) // _SAMPLE_ROWS)
        is_zero, found = np.abs(targets[rows]).sum(axis=1) == 0, []
        for position, column in enumerate(table.columns if is_zero.sum() >= _MIN_ROWS else ()):
            values = table.values[rows, position]
            if column.name not in table.panel.covariates or len(states := np.unique(values)) > _MAX_STATES:
                continue
            for state in states[~np.isnan(states)]:
                inside, outside = is_zero[values == state], is_zero[values != state]
                if min(len(inside), len(outside)) >= _MIN_ROWS and inside.mean() >= _MIN_ZEROS:
                    found += [(column.name, float(state))] * bool(outside.mean() <= _MAX_OTHER_ZEROS)
        return cls(tuple(found))

    def is_open(self, table: Table) -> np.ndarray:
        is_open = np.ones(len(table), dtype=bool)
        for name, state in self.states:
            is_open &= table.values[:, table.position(name)] != state
        return is_open

    def open_rows(self, table: Table, target: Target) -> tuple[Table, Target]:
        """The rows that are not closed, unless that leaves none."""
        rows = np.flatnonzero(self.is_open(table))
        return (table.take(rows), target.take(rows)) if 0 < len(rows) < len(table) else (table, target)
