"""Fitting on part of the rows, when time is short."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stacker.core import Context, FitResult, FoldData
from stacker.models.learner import with_fewer_valid_rows
from stacker.models.wrappers.wrapper import Wrapper, fit_model


class Sample(Wrapper):
    """Fit each fold on at most `n` of its rows: a random draw, or the latest for time folds."""

    def __init__(self, model: Any, n: int) -> None:
        super().__init__(model)
        self.n = self._count("n", n)

    @property
    def options(self) -> dict[str, Any]:
        return {"n": self.n}

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        def draw(index: int, part: FoldData) -> FoldData:
            order = np.random.default_rng([context.seed, len(part.table), part.fold + 1]).permutation(len(part.table))
            if part.table.times is not None:
                order = order[np.argsort(part.table.times[order], kind="stable")]
            rows = np.sort(order[-self.n :])
            part = replace(part, table=part.table.take(rows), target=part.target.take(rows))
            # A wrapper inside may need all held rows, to keep their duplicates out.
            return part if isinstance(self.model, Wrapper) else with_fewer_valid_rows(part, max(self.n, 20_000))

        return fit_model(self.model, parts, context, draw)
