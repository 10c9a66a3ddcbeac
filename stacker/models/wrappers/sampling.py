"""Fitting on a sample of the rows, when time is short."""

from collections.abc import Sequence

import numpy as np

from stacker.core import Context, FitResult, FoldData
from stacker.core.user_types import ModelLike
from stacker.models.learner import with_fewer_valid_rows
from stacker.models.wrappers.wrapper import Wrapper, fit_model


class Sample(Wrapper):
    """Fit each fold on at most `n` of its rows: a random draw, or the latest for time folds.

    Parameters
    ----------
    model : model or estimator
        The model to fit.
    n : int
        The most training rows in a fold.
    """

    def __init__(self, model: ModelLike, n: int) -> None:
        super().__init__(model)
        self.n = self._count("n", n)

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        def draw(index: int, fold: FoldData) -> FoldData:
            order = np.random.default_rng([context.seed, len(fold.train), fold.number + 1]).permutation(len(fold.train))
            if fold.train.times is not None:
                order = order[np.argsort(fold.train.times[order], kind="stable")]
            fold = fold.take(np.sort(order[-self.n :]))
            # A wrapper inside may need all validation rows, to keep their duplicates out.
            return fold if self.model.is_wrapper else with_fewer_valid_rows(fold, max(self.n, 20_000))

        return fit_model(self.model, folds, context, draw)
