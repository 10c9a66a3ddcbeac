"""A blend's meta-features, from columns, candidates and in-fold steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacker.core import FeatureStep, StackerError, Table, Transform
from stacker.engine.competition_data import CompetitionData
from stacker.features import fit_steps
from stacker.features.cleaning import weighted_rows

_MAX_LEVELS = 8


@dataclass(frozen=True)
class _MetaFromColumn:
    """A column as meta-features: a number as it is; a category as indicators of its commonest levels."""

    name: str
    levels: np.ndarray | None

    def __call__(self, table: Table) -> np.ndarray:
        column = table.values[:, [table.position(self.name)]]
        return column if self.levels is None else (column == self.levels).astype(np.float64)


@dataclass(frozen=True)
class _MetaFromStep:
    """A feature step's columns for new rows: the mean over the folds' fitted steps."""

    transforms: list[Transform]

    def __call__(self, table: Table) -> np.ndarray:
        return np.mean([transform(table).values[:, len(table.columns) :] for transform in self.transforms], axis=0)


@dataclass(frozen=True)
class MetaFeatures:
    """Makes the meta-features of new rows, given the predictions of the pinned candidates."""

    makers: list[_MetaFromColumn | _MetaFromStep]
    names: list[str]

    def __call__(self, table: Table, pinned: list[np.ndarray]) -> Table:
        return Table.of_numbers(np.hstack([*(make(table) for make in self.makers), *pinned]), self.names)


def _column(data: CompetitionData, name: str) -> tuple[_MetaFromColumn, np.ndarray, list[str]]:
    train = data.train
    if not train.columns[position := train.position(name)].is_coded:
        maker, names = _MetaFromColumn(name, None), [name]
    else:
        levels, rows, counts = np.unique(train.values[:, position], return_index=True, return_counts=True)
        order = [i for i in np.argsort(-counts, kind="stable") if not np.isnan(levels[i])]
        common = np.array(order[: min(_MAX_LEVELS, max(1, len(levels) - 1))], dtype=np.intp)
        maker = _MetaFromColumn(name, levels[common])
        names = [f"{name}={label}" for label in train.take(rows[common]).frame.get(name, levels[common])]
    return maker, maker(train), names


def _step(data: CompetitionData, step: FeatureStep, seed: int) -> tuple[_MetaFromStep, np.ndarray, list[str]]:
    """A step's maker, values and names. Like an OOF prediction, a row's values are made without its fold."""
    train, target, width = data.train, data.fit_target, len(data.train.columns)

    def fitted(rows: np.ndarray) -> Transform:
        return fit_steps([step], *weighted_rows(train.take(rows), target.take(rows)), seed, data.metric.absolute)[1]

    transforms, names, valid_values = [], None, {}
    for fold, (rows, valid) in enumerate(data.splits.pairs):
        transforms.append(fitted(rows))
        table = transforms[-1](train.take(valid))
        names = names or table.names[width:]
        if not names or table.names[width:] != names:
            raise StackerError(f"As a meta-feature, {step!r} must add the same columns in each fold. Name its columns.")
        valid_values[fold] = table.values[:, width:].copy()
    kept = [fitted(np.arange(len(train)))] if data.splits.needs_refit else transforms
    return _MetaFromStep(kept), data.splits.gather(valid_values), names or []


def resolve(
    data: CompetitionData, sources: Sequence[str | FeatureStep], pinned: dict[str, np.ndarray], seed: int
) -> tuple[MetaFeatures, Table]:
    """The maker for new rows, and the training rows' meta-features. `pinned` holds OOF predictions by name."""
    made = [_column(data, s) if isinstance(s, str) else _step(data, s, seed) for s in sources]
    names = [name for _, _, some in made for name in some]
    for name, oof in pinned.items():
        names += [name] if oof.shape[1] == 1 else [f"{name}[{k}]" for k in range(oof.shape[1])]
    values = np.hstack([*(values for _, values, _ in made), *pinned.values()])
    return MetaFeatures([maker for maker, _, _ in made], names), Table.of_numbers(values, names)
