"""The built-in zoo: each member's settings for the data at hand, its cost, and what it is expected to add."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker import models
from stacker.features.strength import discrete, numeric
from stacker.training import Problem


@dataclass(frozen=True)
class Shape:
    """What the data looks like. `rows` are one fold's fit rows; `trees` is how many a booster grows each round."""

    rows: float
    test_rows: int
    folds: int
    columns: int
    numeric: int
    discrete: int
    levels: tuple[int, ...]
    texts: int
    trees: int
    skewed: bool

    @classmethod
    def of(cls, problem: Problem) -> "Shape":
        table, target, pairs = problem.train, problem.fit_target, problem.splits.pairs
        y = target.values
        skewed = (
            target.task.is_regression
            and y.min() > 0
            and ((y - y.mean(axis=0)) ** 3).mean() > y.var(axis=0).mean() ** 1.5
        )
        return cls(
            rows=float(np.mean([len(fit) for fit, _ in pairs])),
            test_rows=len(problem.test),
            folds=len(pairs),
            columns=len(table.columns),
            numeric=len(numeric(table)),
            discrete=len(discrete(table)),
            levels=tuple(column.levels for column in table.columns if column.is_coded),
            texts=sum(column.kind == "text" for column in table.columns),
            trees=target.task.n_outputs,
            skewed=bool(skewed),
        )


@dataclass(frozen=True)
class Member:
    """`build(effort)` gives a model and its steps. Seconds are about `fixed + effort * scaled` on one core."""

    name: str
    gain: float
    fixed: float
    scaled: float
    build: Callable[[float], tuple[Any, list[Any]]]


def portfolio(shape: Shape) -> list[Member]:
    work = shape.rows * shape.folds * 1e-5
    return [
        Member("lgb", 1, 0.1, work * shape.trees, lambda e: (models.LightGBM(learning_rate=0.08 / e), [])),
        Member("kernel", 1, 1 + work * 5, 0, lambda e: (models.Kernel(), [])),
        Member("linear", 1, work, 0, lambda e: (models.Linear(), [])),
        Member("extra_trees", 1, work * 3, 0, lambda e: (models.ExtraTrees(), [])),
    ]
