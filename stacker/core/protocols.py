"""What the engine asks of models and feature steps. Fitting never changes them; it returns a new object."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from stacker.core.errors import require
from stacker.core.memo import Memo
from stacker.core.table import Table
from stacker.core.task import Target

# The fold number of a fit on all rows.
ALL_ROWS = -1


@dataclass(frozen=True, eq=False)
class FoldData:
    """One fold's training and validation rows. The validation rows only choose the round that all folds share.

    number : the fold's position, or `ALL_ROWS`
    steps : the feature steps that are still to be fitted; a wrapper gets the rows before them
    memo : what earlier candidates computed from these very rows. A copy made by `replace` has an empty one.
    """

    train: Table
    target: Target
    valid: Table | None = None
    valid_target: Target | None = None
    number: int = ALL_ROWS
    steps: "tuple[FeatureStep, ...]" = ()
    memo: Memo = field(init=False, default=Memo())

    def remembering(self, memo: Memo) -> Self:
        """Attach a memo to this fold, and return the fold."""
        object.__setattr__(self, "memo", memo)
        return self

    def take(self, rows: np.ndarray) -> Self:
        """The fold with only these of its training rows."""
        return replace(self, train=self.train.take(rows), target=self.target.take(rows))

    def map(self, table: Callable[[Table], Table], target: Callable[[Target], Target]) -> "FoldData":
        """The fold with these functions applied to its training and validation rows alike."""
        if self.valid is None or self.valid_target is None:
            return FoldData(table(self.train), target(self.target))
        return FoldData(table(self.train), target(self.target), table(self.valid), target(self.valid_target))


@dataclass(frozen=True)
class LazyFolds(Sequence[FoldData]):
    """Folds that are built on request, so that only one fold's rows need be in memory."""

    size: int
    build: Callable[[int], FoldData]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        return self.build(range(self.size)[index])


@dataclass(frozen=True)
class Context:
    """The resources and settings of one fit.

    deadline : the `time.time()` by which a model that can stop early should have predicted, too
    rounds : a fixed number of rounds, for a refit without validation rows
    absolute : whether the metric rewards the median rather than the mean
    n_predicted : how many rows each fold's predictor will be asked for, to reserve time for them
    data : the engine's `CompetitionData`, for wrappers that bring in other rows; `None` outside a competition
    grace : the most seconds by which a worker's start-up may put off the deadline
    seed_rounds : the rounds of each seed of `Seeds`, of which `rounds` is the mean
    target_transform : the function and inverse of a `TransformTarget` around the learner
    """

    seed: int = 0
    threads: int = 1
    deadline: float | None = None
    device: str = "cpu"
    rounds: int | None = None
    absolute: bool = False
    n_predicted: int = 0
    data: Any = None
    grace: float = 0.0
    seed_rounds: tuple[int, ...] = ()
    target_transform: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.deadline is None else self.deadline - time.time()


class Predictor(Protocol):
    """A fitted model."""

    def predict(self, table: Table) -> np.ndarray:
        """`(n_rows, n_outputs)`: values, or probabilities."""


@dataclass(frozen=True)
class FitResult:
    """A predictor for each fold. `curve` is the folds' mean validation loss as `(round, loss)` points.

    `details` are figures for the record, each a mean over the folds. `seed_rounds` are as in `Context`.
    """

    predictors: list[Predictor]
    rounds: int | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    cut_short: bool = False
    importance: dict[str, float] = field(default_factory=dict)
    details: dict[str, float] = field(default_factory=dict)
    seed_rounds: tuple[int, ...] = ()


@dataclass(frozen=True)
class Library:
    """A library that a model needs. Its version is in the model's cache key.

    module : what a worker imports before the fit's clock starts, such as "sklearn.ensemble"
    extra : stacker's extra that installs it, if it is optional
    distributions : its names on PyPI, if they differ from the name of its package
    """

    module: str
    extra: str | None = None
    distributions: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.module.partition(".")[0]

    @property
    def packages(self) -> tuple[str, ...]:
        return self.distributions or (self.name,)

    @property
    def is_installed(self) -> bool:
        return find_spec(self.name) is not None

    def load(self) -> Any:
        """Import its module."""
        return require(self.module, self.extra) if self.extra else import_module(self.module)


@runtime_checkable
class Model(Protocol):
    """What a model declares about itself. Learners extend `models.learner.Learner`, and wrappers `Wrapper`.

    family : the learner's name, such as "LightGBM"
    params : the parameters, to show and log
    libraries : what it needs installed, its main library first
    gpu_users : the libraries that may use the GPU for it, or its own name if the user's code may; empty if none
    takes_frame : whether it gets the user's frame, rather than encoded numbers
    takes_sparse : whether it takes sparse features
    is_iterative : whether the folds advance together, and so must be fitted in one call
    search_space : the parameters worth tuning, in the form of `tune`'s `space`
    given : the parameters that the user set
    is_wrapper : whether `fit` takes folds whose feature steps are still to be fitted
    is_built_in : whether only stacker's code is handed its tables, so that other candidates may share them
    reads_columns : whether it looks at columns that the feature steps may leave out
    uses_original : whether it learns from the competition's original data
    inherited_reads : the files and variables that the stored models inside it were trained from
    seed_models : the models, with seeds counting up, whose plain mean it is; empty if it is no such mean
    """

    family: str
    params: dict[str, Any]
    libraries: tuple[Library, ...] = ()
    gpu_users: tuple[str, ...] = ()
    takes_frame: bool = False
    takes_sparse: bool = True
    is_iterative: bool = False
    search_space: ClassVar[dict[str, Any]] = {}
    given: dict[str, Any] = {}  # noqa: RUF012
    is_wrapper: bool = False
    is_built_in: bool = False
    reads_columns: bool = False
    uses_original: bool = False
    inherited_reads: Sequence[Any] = ()
    seed_models: Sequence["Model"] = ()

    @property
    def layers(self) -> list[Any]:
        """Its wrappers from the outside in, then its learner."""
        return [self]

    def with_params(self, **params: Any) -> Self:
        """A copy with these parameters changed."""

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        """Fit every fold. The engine calls this; to train a model, use `Competition.train`.

        Parameters
        ----------
        folds : sequence of FoldData
            Each is built on request, so take each once and let it go.
        context : Context
            The seed, threads, device and deadline.

        Returns
        -------
        FitResult
            A predictor for each fold.
        """


class Transform(Protocol):
    """A fitted feature step."""

    def __call__(self, table: Table) -> Table:
        """The table with the step's columns, for rows that the step was not fitted on."""


@runtime_checkable
class FeatureStep(Protocol):
    """Feature engineering that is fitted inside each fold. A step may also declare these, each false if absent.

    is_stateless : whether it learns nothing from the rows
    picks_columns : whether it only keeps some columns, and can be called on a table to show which
    is_built_in : whether only stacker's code is handed its tables, so that other candidates may share them
    """

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        """The training rows with the step's columns (cross-fitted if they see the target), and the fitted step."""
