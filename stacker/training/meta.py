"""A blend's meta-features, from columns, candidates and in-fold steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacker.core import FeatureStep, StackerError, Table, Transform
from stacker.features import fit_steps
from stacker.features.cleaning import weighted_rows
from stacker.training.problem import Problem

_MOST_LEVELS = 8


@dataclass(frozen=True)
class Pinned:
    """A candidate used as a meta-feature."""

    name: str
    key: str

    def __repr__(self) -> str:
        return f"{self.name}@{self.key[:6]}"


@dataclass(frozen=True)
class _FromColumn:
    """A number as it is; a category as indicators of its commonest levels."""

    name: str
    levels: np.ndarray | None

    def __call__(self, table: Table) -> np.ndarray:
        column = table.values[:, [table.position(self.name)]]
        return column if self.levels is None else (column == self.levels).astype(np.float64)


@dataclass(frozen=True)
class _FromStep:
    """For new rows, the mean over these folds' fitted steps."""

    transforms: list[Transform]

    def __call__(self, table: Table) -> np.ndarray:
        return np.mean([transform(table).values[:, len(table.columns) :] for transform in self.transforms], axis=0)


@dataclass(frozen=True)
class MetaFeatures:
    """Makes the meta-features of new rows, given the predictions of the pinned candidates."""

    makers: list[_FromColumn | _FromStep]
    names: list[str]

    def __call__(self, table: Table, pinned: list[np.ndarray]) -> Table:
        return Table.of_numbers(np.hstack([*(make(table) for make in self.makers), *pinned]), self.names)


def _column(problem: Problem, name: str) -> tuple[_FromColumn, np.ndarray, list[str]]:
    train = problem.train
    if not train.columns[position := train.position(name)].is_coded:
        maker, names = _FromColumn(name, None), [name]
    else:
        levels, rows, counts = np.unique(train.values[:, position], return_index=True, return_counts=True)
        order = [i for i in np.argsort(-counts, kind="stable") if not np.isnan(levels[i])]
        common = np.array(order[: min(_MOST_LEVELS, max(1, len(levels) - 1))], dtype=np.intp)
        maker = _FromColumn(name, levels[common])
        names = [f"{name}={label}" for label in train.take(rows[common]).frame.get(name, levels[common])]
    return maker, maker(train), names


def _step(problem: Problem, step: FeatureStep, seed: int) -> tuple[_FromStep, np.ndarray, list[str]]:
    """Each row's values come from the step as fitted without that row's fold, like an OOF prediction."""
    train, target, width = problem.train, problem.fit_target, len(problem.train.columns)

    def fitted(rows: np.ndarray) -> Transform:
        return fit_steps([step], *weighted_rows(train.take(rows), target.take(rows)), seed, problem.metric.absolute)[1]

    transforms, names, held_values = [], None, {}
    for fold, (fit, held) in enumerate(problem.splits.pairs):
        transforms.append(fitted(fit))
        table = transforms[-1](train.take(held))
        names = names or table.names[width:]
        if not names or table.names[width:] != names:
            raise StackerError(f"As a meta-feature, {step!r} must add the same columns in each fold. Name its columns.")
        held_values[fold] = table.values[:, width:].copy()
    kept = [fitted(np.arange(len(train)))] if problem.splits.needs_refit else transforms
    return _FromStep(kept), problem.splits.gather(held_values), names or []


def resolve(
    problem: Problem, sources: Sequence[str | FeatureStep], pinned: dict[str, np.ndarray], seed: int
) -> tuple[MetaFeatures, Table]:
    """The maker for new rows, and the training rows' meta-features. `pinned` holds OOF predictions by name."""
    made = [_column(problem, s) if isinstance(s, str) else _step(problem, s, seed) for s in sources]
    names = [name for _, _, some in made for name in some]
    for name, oof in pinned.items():
        names += [name] if oof.shape[1] == 1 else [f"{name}[{k}]" for k in range(oof.shape[1])]
    values = np.hstack([*(values for _, values, _ in made), *pinned.values()])
    return MetaFeatures([maker for maker, _, _ in made], names), Table.of_numbers(values, names)
