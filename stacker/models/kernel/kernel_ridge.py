"""The kernel model: its inputs, and its outputs as values or probabilities."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stacker.core import Context, Predictor, Table, Target, Task
from stacker.core.protocols import Library
from stacker.features.importance import probe
from stacker.features.scaling import Scaler, deviation
from stacker.models.gpu import torch_device
from stacker.models.kernel.metric_learning import LearnedMetric, learn, mapped
from stacker.models.kernel.partition import KernelLeaf, KernelSolver, KernelSplit
from stacker.models.learner import Learner
from stacker.models.linear import calibrated, fit_calibration


class Kernel(Learner):
    """Kernel ridge regression with a learnt metric. Classes are fitted one-hot and calibrated leave-one-out.

    Parameters
    ----------
    steps : int, default 40
        The optimiser's steps for learning the metric.
    batch : int, default 384
        The rows in each step.
    learning_rate : float, default 0.15
        The learning rate of the column scales.
    mixing : float, default 0.15
        The learning rate of a full matrix after the column scales; 0 learns scales alone.
    prior : float, default 1.0
        How strongly the scales are held to where they start.
    emphasis : float, default 0.25
        The power of a small booster's column gains that the scales start from.
    decay : float, default 8.0
        How strongly the full matrix is held to the identity.
    inputs : int, default 320
        The most inputs kept, strongest first.
    cell : int, default 3000
        The most rows solved at once; time grows with its square.
    log : bool, default False
        Fit the logarithm of a positive target.

    Examples
    --------
    >>> comp.train(models.Kernel(steps=5)).score > 0.95
    True
    """

    defaults: ClassVar[dict[str, Any]] = {
        "steps": 40,
        "batch": 384,
        "learning_rate": 0.15,
        "mixing": 0.15,
        "prior": 1.0,
        "emphasis": 0.25,
        "decay": 8.0,
        "inputs": 320,
        "cell": 3000,
        "log": False,
    }
    libraries = (Library("scipy.linalg"), Library("lightgbm"))
    gpu_users = ("torch",)
    search_space: ClassVar[dict[str, Any]] = {
        "steps": (20, 100),
        "mixing": [0.0, 0.03, 0.1],
        "prior": (0.01, 1.0, "log"),
    }
    fits_means, takes_sparse = True, False

    def start_up(self, device: str) -> None:
        super().start_up(device)
        torch_device(device)

    def fit_one(self, table: Table, target: Target, context: Context) -> Predictor:
        rng, scaler = np.random.default_rng(context.seed), Scaler.fit(table, max_levels=24, min_rows=5)
        logged = bool(self.params["log"] and target.task.is_regression and target.values.min() > 0)
        y = np.log(target.values) if logged else target.matrix
        centre, weight = np.average(y, axis=0, weights=target.weight), target.relative_weight + 1e-6
        spread = deviation(y, centre, target.weight) if target.task.is_regression else np.ones(1)
        x, y = _inputs(scaler, table), ((y - centre) / spread).astype(np.float32)
        emphasis = probe(table, target, context.seed, 4000).emphasis(self.params["emphasis"])
        scales = np.resize(emphasis[scaler.numeric + scaler.owners + scaler.numeric or [0]], x.shape[1])
        kept = np.argsort(-scales * x.std(axis=0), kind="stable")[: self.params["inputs"]]
        x = x[:, kept]
        geometry = learn(x, y, weight, scales[kept], self.params, rng)
        n_checked = 0 if target.task.is_regression and not logged else 1000
        device = torch_device(context.device)
        solver = KernelSolver(mapped(x, geometry), y, weight, geometry, self.params["cell"], n_checked, rng, [], device)
        tree, link = solver.solve(np.arange(len(y))), None
        if n_checked:
            rows, outputs = map(np.concatenate, zip(*solver.checks, strict=True))
            some = rng.permutation(len(rows))[:5000]
            link = _fit_link(outputs[some] * spread + centre, target.take(rows[some]))
        return KernelPredictor(
            Table(table.values, table.columns), scaler, kept, geometry, tree, centre, spread, target.task, link
        )


def _inputs(scaler: Scaler, table: Table) -> np.ndarray:
    """The kernel's inputs. Each number enters as a score and as a rank, so the metric can choose between them."""
    return np.hstack([scaler.dense(table, limit=6), 3 * scaler.ranks(table) - 1.5])


def _terms(shares: np.ndarray, task: Task) -> np.ndarray:
    """Rising functions of a class's raw share, `(n_rows, n_outputs, n_terms)`."""
    soft = [np.log(np.hypot(side, 0.03) + side) for side in (shares, 1 - shares)]
    return np.stack(
        [4 * shares, soft[0], -soft[1]] if task.kind == "multiclass" else [4 * shares - 2, soft[0] - soft[1]], axis=2
    )


def _fit_link(outputs: np.ndarray, target: Target) -> np.ndarray:
    """What turns raw outputs into predictions: a factor that undoes the logarithm's bias, or a calibration."""
    if target.task.is_regression:
        return target.mean / np.average(np.exp(outputs), axis=0, weights=target.weight)
    return fit_calibration(_terms(outputs, target.task), target)


@dataclass(frozen=True)
class KernelPredictor:
    """A fitted `Kernel`. It keeps the training rows as they came, which packs far smaller than their mapped points."""

    table: Table
    scaler: Scaler
    kept: np.ndarray
    geometry: LearnedMetric
    tree: KernelSplit | KernelLeaf
    centre: np.ndarray
    spread: np.ndarray
    task: Task
    link: np.ndarray | None

    def predict(self, table: Table) -> np.ndarray:
        points, fit_points = (
            mapped(_inputs(self.scaler, rows)[:, self.kept].astype(np.float64), self.geometry)
            for rows in (table, self.table)
        )
        outputs = self.tree.predict(points, fit_points, self.geometry) * self.spread + self.centre
        if self.link is None:
            return outputs
        if self.task.is_regression:
            return np.exp(outputs) * self.link
        return calibrated(_terms(outputs, self.task), self.link, self.task)
