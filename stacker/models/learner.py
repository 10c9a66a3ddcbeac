"""What the learners share: parameters, fitting fold by fold, and the shapes of inputs and outputs."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from stacker.core import Context, FitResult, FoldData, Model, Predictor, StackerError, Table, Target, Task, suggest
from stacker.features.cloning import is_seed


class Learner(Model):
    """The base of every learner. A subclass sets the declarations of `Model` and those below, and defines `fit_one`.

    defaults : its parameters, with their default values
    common_names : the names that other libraries give its parameters, under which runs are logged and compared
    takes_any_params : whether it also takes parameters that `defaults` lacks
    splits_float32 : whether it splits on float32 values, and so needs ranks where those would merge neighbours
    fits_means : whether it averages targets, and so needs extreme ones capped under an absolute error
    has_own_loss : whether the user's code picks its loss, so that a relative metric must not move it to a log scale
    needs_true_target : whether a target far from zero must not be shifted for it
    predicts_in_parallel : whether its fold models may predict at the same time, sharing the threads
    takes_margins : whether it can start from a teacher's margins
    sparse_fix : what to tell a user who gives it sparse features that it does not take
    """

    defaults: ClassVar[dict[str, Any]] = {}
    common_names: ClassVar[dict[str, str]] = {}
    takes_any_params = takes_margins = splits_float32 = fits_means = False
    has_own_loss = needs_true_target = predicts_in_parallel = False
    sparse_fix = "Make them dense, as with Tfidf(components=32)."

    def __init__(self, **params: object) -> None:
        if not self.takes_any_params:
            self.refuse_unknown(params, self.defaults)
        self.given = dict(sorted(params.items()))

    def refuse_unknown(self, names: Iterable[str], known: Collection[str], where: str = "") -> None:
        """Raise `StackerError` for a parameter whose name is not among the known ones."""
        for name in sorted(set(names) - set(known)):
            raise StackerError(f"{self.family} has no parameter {name!r}{where}. {suggest(name, sorted(known))}")

    @property
    def family(self) -> str:  # type: ignore[override]
        """The learner's name, such as "LightGBM"."""
        return type(self).__name__

    @property
    def params(self) -> dict[str, Any]:  # type: ignore[override]
        """The parameters, with defaults for those that were not given."""
        return {**self.defaults, **self.given}

    @property
    def is_built_in(self) -> bool:  # type: ignore[override]
        """Whether its class is stacker's own."""
        return type(self).__module__.startswith("stacker.")

    def with_params(self, **params: object) -> Self:
        """Copy the model with other parameters.

        Parameters
        ----------
        **params
            The parameters to change, as the class takes them.

        Returns
        -------
        model
            The copy. This model stays as it is.
        """
        changed = copy(self)
        Learner.__init__(changed, **{**self.given, **params})
        return changed

    def with_shifted_seeds(self, shift: int) -> Self:
        """Copy the learner with other seeds.

        Parameters
        ----------
        shift : int
            What to add to every seed among its parameters.

        Returns
        -------
        model
        """
        seeds = {name: value + shift for name, value in self.params.items() if is_seed(name, value)}
        return self.with_params(**seeds) if seeds else self

    def is_tunable(self, name: str) -> bool:
        """Tell whether tuning should vary a parameter: it applies, and the user left it unset.

        Parameters
        ----------
        name : str
            A key of `search_space`.

        Returns
        -------
        bool
        """
        return name not in self.given

    def rounds_for_more_rows(self, rounds: int, ratio: float) -> int:
        """The rounds for a refit on `ratio` times the rows."""
        return rounds

    def start_up(self, device: str) -> None:
        """Load its libraries and start the device. The time this takes is added to the fit's deadline.

        Parameters
        ----------
        device : str
            "cpu" or "cuda".
        """
        for library in self.libraries:
            library.load()

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        """Fit one fold's training rows.

        Parameters
        ----------
        table : Table
            The features, after the feature steps.
        target : Target
            The target, with any weights.
        context : Context
            The seed, threads, device and deadline.

        Returns
        -------
        Predictor
        """
        raise NotImplementedError

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        predictors = []
        for fold in folds:
            if context.seconds_left < 0:
                raise TimeoutError("the time ran out before all folds were fitted")
            predictors.append(self.fit_one(fold.train, fold.target, context))
        return FitResult(predictors, importance=total_importance(predictors))

    def __repr__(self) -> str:
        return f"{self.family}({', '.join(f'{name}={value!r}' for name, value in self.given.items())})"


def total_importance(predictors: Sequence[Any]) -> dict[str, float]:
    """The leading columns' shares of the importance that predictors, fits or records report."""
    total: dict[str, float] = {}
    for predictor in predictors:
        for name, value in getattr(predictor, "importance", {}).items():
            total[name] = total.get(name, 0.0) + float(value)
    whole = sum(total.values())
    return {name: total[name] / whole for name in sorted(total, key=lambda name: -total[name])[:100] if total[name]}


@dataclass(frozen=True)
class ConstantPredictor:
    """Predicts the same values for every row."""

    values: np.ndarray

    def predict(self, table: Table) -> np.ndarray:
        return np.tile(self.values, (len(table), 1))


@dataclass(frozen=True)
class PerTargetPredictor:
    """One predictor for each target column."""

    predictors: list[Predictor]

    @property
    def importance(self) -> dict[str, float]:
        return total_importance(self.predictors)

    def predict(self, table: Table) -> np.ndarray:
        return np.hstack([predictor.predict(_margin_column(k, table)) for k, predictor in enumerate(self.predictors)])


def by_column(fit: Callable[[Target], Predictor], target: Target) -> Predictor:
    """Fit a single-target learner to each target column. A column with one value needs no learner."""
    columns = [target.column(k) for k in range(len(target.task.names))]
    fitted = [fit(column) if np.ptp(column.values) else ConstantPredictor(column.mean) for column in columns]
    return fitted[0] if len(fitted) == 1 else PerTargetPredictor(fitted)


def columns_of(fold: FoldData) -> list[FoldData]:
    """Split a fold into one for each target column."""
    if (n_columns := len(fold.target.task.names)) == 1:
        return [fold]
    return [fold.map(partial(_margin_column, k), partial(Target.column, index=k)) for k in range(n_columns)]


def _margin_column(k: int, table: Table) -> Table:
    return table if table.margin is None else replace(table, margin=table.margin[:, [k]])


def with_fewer_valid_rows(fold: FoldData, max_rows: int) -> FoldData:
    """The fold with at most this many validation rows, evenly spread, which is enough to draw its curve."""
    if fold.valid is None or fold.valid_target is None or len(fold.valid) <= max_rows:
        return fold
    rows = np.linspace(0, len(fold.valid) - 1, max_rows).astype(np.intp)
    return replace(fold, valid=fold.valid.take(rows), valid_target=fold.valid_target.take(rows))


def all_classes(task: Task, seen: np.ndarray, proba: np.ndarray) -> np.ndarray:
    """Probabilities of the classes that a fold saw, as the task's outputs."""
    full = np.zeros((len(proba), len(task.classes)))
    full[:, np.asarray(seen, dtype=np.intp)] = proba
    return full if task.kind == "multiclass" else full[:, 1:]


def beside_sparse(values: np.ndarray, table: Table) -> Any:
    """`values` alone, or a CSR matrix with the table's sparse block after them."""
    if table.sparse is None:
        return values
    from scipy import sparse

    return sparse.hstack([sparse.csr_matrix(values), table.sparse], format="csr")


def checked_predictions(predictions: np.ndarray, n_rows: int, task: Task) -> np.ndarray:
    """The predictions, once they are known to have the task's shape and range."""
    if predictions.shape != (expected := (n_rows, task.n_outputs)):
        raise ValueError(f"the predictions have shape {predictions.shape}, not {expected}")
    if not task.is_regression and not -1e-6 <= predictions.min() <= predictions.max() <= 1 + 1e-6:
        raise ValueError("the predictions are not probabilities between 0 and 1")
    return predictions
