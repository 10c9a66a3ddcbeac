"""A user's training function as a model. A generator is stopped early, at one epoch for all folds."""

import inspect
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, StackerError, Table, Target, Task
from stacker.models.early_stopping import MAX_ROUNDS, IterativeModel
from stacker.models.epochs import EpochRun, train_epochs
from stacker.models.fitting import in_proportion
from stacker.models.learner import Learner, all_classes

_PATIENCE = 10


class Function(IterativeModel):
    """Your own training code as a model.

    Parameters
    ----------
    fit : callable
        `fit(frame, y)` trains on one fold and returns a predictor: a function from a frame to values or
        probabilities (of the second class, or a column for each class). `y` holds numbers, or positions in the class
        order. It also gets those of `weight`, `seed`, `sparse`, `device` and `threads` that it names. If it names
        `sparse` (a CSR matrix, or `None`), so must its predictor.

        A generator yields a predictor after each epoch instead. All folds then advance together, and keep the
        epoch with the best mean validation loss. Each predictor is copied, so it may use the live network.
    **params
        Passed to `fit`. A generator also takes `patience` (default 10): how many epochs without a gain end the
        training. With `patience=None` it runs to its end, and the last epoch is kept.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> def in_batches(frame, y):
    ...     model = GaussianNB()
    ...     for rows in np.array_split(np.arange(len(y)), 4):
    ...         model.partial_fit(frame.iloc[rows], y[rows], classes=[0, 1])
    ...         yield model.predict_proba
    >>> comp.train(models.Function(in_batches, patience=None)).record.rounds
    4
    """

    takes_any_params = takes_frame = has_own_loss = needs_true_target = True
    predicts_in_parallel = False
    sparse_fix = f"Give your function, and the one it returns, a parameter `sparse`. Or else: {Learner.sparse_fix}"

    def __init__(self, fit: Callable[..., object], **params: object) -> None:
        if not callable(fit):
            raise StackerError(f"Function takes a function fit(frame, y), not {fit!r}.")
        super().__init__(**params)
        self.function: Callable[..., Any] = fit

    @property
    def is_iterative(self) -> bool:  # type: ignore[override]
        calls = self.function, inspect.unwrap(self.function), type(self.function).__call__
        return any(map(inspect.isgeneratorfunction, calls))

    @property
    def takes_sparse(self) -> bool:  # type: ignore[override]
        return self._asks_for("sparse")

    @property
    def gpu_users(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.family,) if self._asks_for("device") else ()

    def _asks_for(self, name: str) -> bool:
        return name in inspect.signature(self.function).parameters and name not in self.given

    def _predictors(self, table: Table, target: Target, context: Context) -> Generator[Predictor, None, None]:
        """Call the function on these rows, and yield the predictor that it returns or each one that it yields."""
        named = inspect.signature(self.function).parameters
        if target.weight is not None and "weight" not in named:
            rows = in_proportion(target.weight, context.seed)
            table, target = table.take(rows), target.take(rows)
        offered = {"weight": target.weight, "seed": context.seed, "sparse": table.sparse}
        offered |= {"device": context.device, "threads": context.threads}
        params = {name: value for name, value in offered.items() if name in named} | self.params
        if self.is_iterative and "patience" not in named:
            params.pop("patience", None)
        seen = np.unique(target.codes) if target.task.kind == "multiclass" else None
        result = self.function(table.frame, target.y.copy(), **params)
        for predict in result if self.is_iterative else [result]:
            if not callable(predict):
                raise StackerError(
                    f"Your function gave a {type(predict).__name__}, not a predictor such as model.predict. "
                    "If it only calls a generator function, pass that one instead: Function(generator, **params)."
                )
            yield FunctionPredictor(predict, target.task, self.takes_sparse, seen)

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        return (IterativeModel if self.is_iterative else Learner).fit(self, folds, context)

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        return next(self._predictors(table, target, context))

    def fixed_rounds(self) -> int | None:
        return MAX_ROUNDS if self.given.get("patience", _PATIENCE) is None else None

    def fit_rounds(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        patience = self.given.get("patience", _PATIENCE)
        if patience is not None and (not isinstance(patience, Integral) or int(patience) < 1):
            raise StackerError(f"Function's patience must be a whole number of 1 or more, or None, not {patience!r}.")
        runs = [EpochRun(self._predictors(fold.train, fold.target, context), fold, context) for fold in folds]
        return train_epochs(runs, int(patience or MAX_ROUNDS), context)


@dataclass(frozen=True)
class FunctionPredictor:
    """A user's predictor. `seen` are the training rows' classes, in case it gives a column for each of those only."""

    function: Callable[..., Any]
    task: Task
    takes_sparse: bool = False
    seen: np.ndarray | None = None

    def predict(self, table: Table) -> np.ndarray:
        sparse = {"sparse": table.sparse} if self.takes_sparse else {}
        output = np.asarray(self.function(table.frame, **sparse), dtype=np.float64).reshape(len(table), -1)
        if self.seen is not None and output.shape[1] == len(self.seen):
            return all_classes(self.task, self.seen, output)
        return output[:, 1:] if self.task.kind == "binary" and output.shape[1] == 2 else output
