"""A penalised linear model on splines and one-hot columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, FitResult, FoldData, Predictor, Table, Target, Task
from stacker.core.protocols import Library
from stacker.features.scaling import Scaler, deviation
from stacker.models.early_stopping import IterativeModel
from stacker.models.learner import with_fewer_valid_rows

_PENALTIES = 300 * 0.3 ** np.arange(12)


def minimise(loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, steps: int) -> np.ndarray:
    """L-BFGS on a function that returns its value and gradient."""
    from scipy import optimize

    def flat(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(point.reshape(start.shape))
        return value, gradient.ravel()

    options = {"maxiter": steps, "ftol": 1e-6, "maxcor": 6}
    return optimize.minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(start.shape)


def fit_calibration(terms: np.ndarray, target: Target) -> np.ndarray:
    """For `(n_rows, n_outputs, n_terms)` scores: a slope for each term, then an intercept for each output."""
    weight, size = target.relative_weight[:, None], target.values.size / (2 if target.task.is_regression else 1)

    def loss(calibration: np.ndarray) -> tuple[float, np.ndarray]:
        predictions = calibrated(terms, calibration, target.task)
        errors = (predictions - target.matrix) * weight
        gradient = np.r_[np.tensordot(errors, terms, 2), errors.sum(axis=0)]
        return target.loss(predictions) * size + calibration @ calibration / 2, gradient + calibration

    return minimise(loss, np.zeros(terms.shape[2] + terms.shape[1]), steps=40)


def calibrated(terms: np.ndarray, calibration: np.ndarray, task: Task) -> np.ndarray:
    """The predictions from scores, by what `fit_calibration` gave."""
    return task.inverse_link(terms @ calibration[: terms.shape[2]] + calibration[terms.shape[2] :])


class Linear(IterativeModel):
    """Ridge or logistic regression, on linear splines of the numbers and one-hot categories.

    Parameters
    ----------
    knots : int, default 8
        The spline's knots for each numeric column, at evenly spaced ranks; 0 keeps it linear.
    alpha : float, optional
        The ridge penalty. By default it is chosen, the same for all folds, on their mean validation loss.

    Examples
    --------
    >>> comp.train(models.Linear(knots=0)).score > 0.95
    True
    """

    defaults: ClassVar[dict[str, Any]] = {"knots": 8, "alpha": None}
    libraries = (Library("scipy.optimize"),)
    search_space: ClassVar[dict[str, Any]] = {"knots": (2, 40, "log")}
    fits_means = True

    def fixed_rounds(self) -> int | None:
        return None if self.params["alpha"] is None else 1

    def fit_rounds(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        paths = [_RegularisationPath(with_fewer_valid_rows(fold, 20_000), self.params["knots"]) for fold in folds]
        if context.rounds:
            alpha = _PENALTIES[context.rounds - 1] if self.params["alpha"] is None else self.params["alpha"]
            return FitResult([path.solve(alpha, steps=300) for path in paths], context.rounds)
        curve: list[tuple[int, float]] = []
        best: list[Predictor] = []
        for number, alpha in enumerate(_PENALTIES, 1):
            began = context.seconds_left
            fitted = [path.solve(alpha, steps=40) for path in paths]
            loss = float(np.mean([path.valid_loss(model) for path, model in zip(paths, fitted, strict=True)]))
            curve.append((number, loss))
            if best and loss > curve[-2][1] * (1 - 1e-4):
                return FitResult(best, number - 1, curve)
            best = [*fitted]
            if 2.5 * context.seconds_left < 1.5 * began:
                return FitResult(best, number, curve, cut_short=True)
        return FitResult(best, len(_PENALTIES), curve)


def linear_design(scaler: Scaler, knots: int, table: Table) -> tuple[np.ndarray, Any]:
    """A dense block (a constant and the scores) and a sparse one (indicators, hats and the table's own)."""
    from scipy import sparse

    blocks = [scaler.one_hot(table), *([] if table.sparse is None else [3 * table.sparse])]
    if knots and scaler.numeric:
        place = scaler.ranks(table).clip(0, 1 - 1e-6) * (knots - 1)
        left, width = place.astype(np.int32) + knots * np.arange(place.shape[1]), 2 * place.shape[1]
        shares, where = np.stack([1 - place % 1, place % 1], axis=2), np.stack([left, left + 1], axis=2)
        csr = shares.ravel(), where.ravel(), np.arange(len(table) + 1) * width
        blocks.append(sparse.csr_matrix(csr, shape=(len(table), knots * place.shape[1])))
    dense = np.hstack([np.ones((len(table), 1)), scaler.scores(table, limit=6)])
    return dense, sparse.hstack(blocks, format="csr", dtype=np.float64)


def _times(design: tuple[np.ndarray, Any], coefficients: np.ndarray) -> np.ndarray:
    dense, wide = design
    return dense @ coefficients[: dense.shape[1]] + wide @ coefficients[dense.shape[1] :]


@dataclass(frozen=True)
class LinearPredictor:
    """A fitted `Linear`. `values` are its coefficients."""

    scaler: Scaler
    knots: int
    task: Task
    values: np.ndarray

    def predict(self, table: Table) -> np.ndarray:
        return self.task.inverse_link(_times(linear_design(self.scaler, self.knots, table), self.values))


class _RegularisationPath:
    """One fold's solutions for falling penalties, each started from the last."""

    def __init__(self, fold: FoldData, knots: int) -> None:
        self.scaler, self.knots = Scaler.fit(fold.train, max_levels=20_000, min_rows=1), knots
        self.design = dense, wide = linear_design(self.scaler, knots, fold.train)
        self.valid = None if fold.valid is None else linear_design(self.scaler, knots, fold.valid)
        self.valid_target, target = fold.valid_target, fold.target
        self.centre, self.spread = np.zeros(1), np.ones(1)
        if target.task.is_regression:
            self.centre, self.spread = target.mean, deviation(target.values)
        self.target = Target(target.task, (target.values - self.centre) / self.spread, target.weight)
        self.weight = target.relative_weight[:, None]
        self.means = np.concatenate([dense.mean(axis=0), np.asarray(wide.mean(axis=0)).ravel()])
        squares = np.concatenate([np.square(dense).mean(axis=0), np.asarray(wide.power(2).mean(axis=0)).ravel()])
        self.means[0] = 0
        self.curvature = len(target) * (squares - self.means**2) * (1 if target.task.is_regression else 0.1)
        self.solution = np.zeros((len(squares), target.task.n_outputs))

    def _uncentred(self, solution: np.ndarray) -> np.ndarray:
        return np.vstack([solution[0] - self.means @ solution, solution[1:]])

    def solve(self, alpha: float, steps: int) -> LinearPredictor:
        """Fit with one penalty. Columns are centred and scaled by their curvature, to save L-BFGS steps."""
        task, (dense, wide) = self.target.task, self.design
        penalty = np.r_[1e-3, np.full(len(self.solution) - 1, alpha * (3 if task.is_regression else 1))][:, None]
        scale = 1 / np.sqrt(self.curvature[:, None].clip(0) + penalty + 1e-9)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            solution = point * scale
            predictions = task.inverse_link(_times(self.design, self._uncentred(solution)))
            errors = (predictions - self.target.matrix) * self.weight
            gradient = np.vstack([dense.T @ errors, wide.T @ errors]) - np.outer(self.means, errors.sum(axis=0))
            total = self.target.loss(predictions) * len(errors) * len(task.names) / (2 if task.is_regression else 1)
            return total + (penalty * solution**2).sum() / 2, (gradient + penalty * solution) * scale

        self.solution = minimise(loss, self.solution / scale, steps) * scale
        values = self._uncentred(self.solution) * self.spread
        values[0] += self.centre
        return LinearPredictor(self.scaler, self.knots, task, values)

    def valid_loss(self, model: LinearPredictor) -> float:
        assert self.valid is not None and self.valid_target is not None
        return self.valid_target.loss(model.task.inverse_link(_times(self.valid, model.values)))
