"""Steps that pick, retype or rescale columns, and learn nothing."""

from dataclasses import dataclass, replace

import numpy as np

from stacker.core import Table, Target, Transform
from stacker.features.step import Columns, Step, as_names


class Stateless(Step, Transform):
    """A step that learns nothing, and so is its own transform."""

    is_stateless = True

    def _fit(self, table: Table, target: Target, seed: int) -> Transform:
        return self


@dataclass(frozen=True)
class Select(Stateless):
    """Keep only some columns. As the first step, it spares the model a retraining when other columns change.

    Parameters
    ----------
    columns : str or list of str
        The columns to keep, each with those derived from it, such as a date's month.

    Examples
    --------
    >>> comp.train(models.Linear(), [features.Select(["worst area", "worst texture"])]).score > 0.95
    True
    """

    columns: Columns
    picks_columns = True

    def __call__(self, table: Table) -> Table:
        return table.select(as_names(self.columns))


@dataclass(frozen=True)
class Drop(Stateless):
    """Leave some columns out. As the first step, it spares the model a retraining when those columns change.

    Parameters
    ----------
    columns : str or list of str
        The columns to drop, each with those derived from it, such as a date's month.
    """

    columns: Columns
    picks_columns = True

    def __call__(self, table: Table) -> Table:
        dropped = {table.names[table.position(name)] for name in as_names(self.columns)}
        return table.select([c.name for c in table.columns if c.name not in dropped and c.source not in dropped])


@dataclass(frozen=True)
class Codes(Stateless):
    """Treat categories as ordinal codes, which trees overfit less.

    Parameters
    ----------
    above : int, default 0
        Only categories with more levels than this become numbers.
    """

    above: int = 0

    def __call__(self, table: Table) -> Table:
        columns = (replace(c, kind="number", levels=0) if c.levels > self.above else c for c in table.columns)
        return replace(table, columns=tuple(columns))


@dataclass(frozen=True)
class SignedLog(Stateless):
    """Put numbers on a logarithmic scale that keeps their sign and zero. Random splits then fall where the rows are.

    Examples
    --------
    >>> comp.train(models.ExtraTrees(n_estimators=10), [features.SignedLog()]).score > 0.95
    True
    """

    def __call__(self, table: Table) -> Table:
        is_number = np.array([column.kind == "number" for column in table.columns], dtype=bool)
        return replace(table, values=np.where(is_number, np.arcsinh(table.values), table.values))
