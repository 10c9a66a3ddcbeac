"""What the cross-fitting loop asks of models and feature steps. Specs are frozen; fitting returns a new object."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from stacker.core.memo import Memo
from stacker.core.splits import Splits
from stacker.core.table import Table
from stacker.core.task import Target

# The fold number of a fit on all rows.
ALL_ROWS = -1


@dataclass(frozen=True, eq=False)
class FoldData:
    """One fold as a model sees it. The held rows serve only to choose the round shared by all folds.

    A wrapper gets the rows before any feature step, with the `fold`'s number and the `steps` still to be fitted.
    `memo` holds what earlier candidates made of these very rows. A part made by `replace` has an empty one.
    """

    table: Table
    target: Target
    valid: Table | None = None
    valid_target: Target | None = None
    fold: int = ALL_ROWS
    steps: "tuple[FeatureStep, ...]" = ()
    memo: Memo = field(init=False, default=Memo())

    def remembering(self, memo: Memo) -> Self:
        object.__setattr__(self, "memo", memo)
        return self


@dataclass(frozen=True)
class LazyFolds(Sequence[FoldData]):
    """Builds each part on request, so that only one fold's rows need be in memory."""

    size: int
    build: Callable[[int], FoldData]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        return self.build(range(self.size)[index])


class CompetitionView(Protocol):
    """The competition around a fit, for wrappers that bring in other rows or other candidates."""

    @property
    def train(self) -> Table: ...

    @property
    def test(self) -> Table: ...

    @property
    def target(self) -> Target: ...

    @property
    def splits(self) -> Splits: ...

    @property
    def metric(self) -> Any: ...

    @property
    def schema(self) -> Any: ...

    @property
    def columns(self) -> dict[str, list[str]]:
        """Each original column's digests."""

    @property
    def identity(self) -> str:
        """A digest of the folds and of the target that models are fitted to."""


@dataclass(frozen=True)
class Context:
    """What a fit is granted.

    deadline : the `time.time()` by which a model that can stop early should have predicted, too
    rounds : a fixed number of rounds, for a refit without held rows
    absolute : whether the metric rewards the median rather than the mean
    n_predicted : how many rows each fold's predictor will be asked for, to reserve time for them
    grace : the most seconds by which a worker's start-up may put off the deadline
    seed_rounds : the rounds of each seed of `Seeds`, of which `rounds` is the mean
    """

    seed: int = 0
    threads: int = 1
    deadline: float | None = None
    device: str = "cpu"
    rounds: int | None = None
    absolute: bool = False
    n_predicted: int = 0
    data: CompetitionView | None = None
    grace: float = 0.0
    seed_rounds: tuple[int, ...] = ()

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.deadline is None else self.deadline - time.time()


class Predictor(Protocol):
    def predict(self, table: Table) -> np.ndarray:
        """`(n_rows, n_outputs)`: values, or probabilities."""


@dataclass(frozen=True)
class FitResult:
    """A predictor for each part. `curve` is the folds' mean held-out loss as `(round, loss)` points.

    `details` are figures for the record, each a mean over the parts. `seed_rounds` are as in `Context`.
    """

    predictors: list[Predictor]
    rounds: int | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    cut_short: bool = False
    importance: dict[str, float] = field(default_factory=dict)
    details: dict[str, float] = field(default_factory=dict)
    seed_rounds: tuple[int, ...] = ()


@runtime_checkable
class Model(Protocol):
    @property
    def family(self) -> str:
        """The learner's name, such as "LightGBM"."""

    @property
    def params(self) -> dict[str, Any]:
        """The parameters, to show and log."""

    @property
    def is_iterative(self) -> bool:
        """Whether the folds advance together, and so must be fitted in one call."""

    def fit(self, parts: Sequence[FoldData], context: Context) -> FitResult:
        """Fit every part. `parts` builds each one on request, so take each once and let it go."""


class Transform(Protocol):
    def __call__(self, table: Table) -> Table:
        """The table with the step's columns, for rows that the step was not fitted on."""


@runtime_checkable
class FeatureStep(Protocol):
    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        """The fit rows with the step's columns (cross-fitted if they see the target), and the fitted step."""
