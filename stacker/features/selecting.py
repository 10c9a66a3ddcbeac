"""Steps that pick or retype columns, and learn nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stacker.core import Table, Target, Transform


def as_names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


class Stateless:
    def __call__(self, table: Table) -> Table:
        raise NotImplementedError

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        return self(table), self


@dataclass(frozen=True)
class Select(Stateless):
    """Keep these columns. As the first step, it spares the model from retraining when other columns change."""

    columns: str | Sequence[str]

    def __call__(self, table: Table) -> Table:
        return table.select(as_names(self.columns))


@dataclass(frozen=True)
class Drop(Stateless):
    """Leave these columns out, with their parts."""

    columns: str | Sequence[str]

    def __call__(self, table: Table) -> Table:
        dropped = {table.names[table.position(name)] for name in as_names(self.columns)}
        return table.select([c.name for c in table.columns if c.name not in dropped and c.source not in dropped])


@dataclass(frozen=True)
class Codes(Stateless):
    """Treat categories with more than `above` levels as plain numbers, which trees overfit less."""

    above: int = 0

    def __call__(self, table: Table) -> Table:
        columns = (replace(c, kind="number", levels=0) if c.levels > self.above else c for c in table.columns)
        return replace(table, columns=tuple(columns))
