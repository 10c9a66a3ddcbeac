"""Calibration, as a blend of one member, so that it is cross-fitted like any other."""

from dataclasses import dataclass

import numpy as np

from stacker.blends.blend import Blend
from stacker.blends.blend_data import BlendData, BlendInputs, Fitter, Rule, as_valid
from stacker.blends.linear import Linear
from stacker.core import StackerError, Task


@dataclass(frozen=True)
class Calibrate(Blend):
    """Calibrate one member's predictions.

    Parameters
    ----------
    method : {"platt", "isotonic"}, default "platt"
        A temperature and intercepts (for regression, a line), or a rising curve for each output.
    """

    method: str = "platt"

    def __post_init__(self) -> None:
        self._one_of("method", ("platt", "isotonic"))

    def check(self, task: Task, n_members: int) -> None:
        if n_members != 1:
            raise StackerError(
                f"Calibrate takes one member, not {n_members}. Name one, or use Linear, which calibrates."
            )

    def prepare(self, data: BlendData) -> Fitter:
        return Linear(penalty=1.0).prepare(data) if self.method == "platt" else super().prepare(data)

    def _fit_rule(self, data: BlendData, rows: np.ndarray) -> Rule:
        from sklearn.isotonic import IsotonicRegression

        target = data.target.take(rows)
        # No run of rows proves a probability of exactly 0 or 1.
        min_proba = 1 / (len(rows) + 2)
        bounds = {} if data.task.is_regression else {"y_min": min_proba, "y_max": 1 - min_proba}
        outputs = zip(data.inputs.member(0, rows).T.astype(np.float64), target.matrix.T, strict=True)
        curves = [IsotonicRegression(**bounds).fit(x, y, sample_weight=target.weight) for x, y in outputs]
        return _CalibrationCurves(data.task, [(curve.X_thresholds_, curve.y_thresholds_) for curve in curves])


@dataclass(frozen=True, eq=False)
class _CalibrationCurves(Rule):
    """A piecewise linear curve for each output."""

    task: Task
    curves: list[tuple[np.ndarray, np.ndarray]]

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        outputs = zip(inputs.member(0, rows).T, self.curves, strict=True)
        return as_valid(self.task, np.column_stack([np.interp(values, *curve) for values, curve in outputs]))
