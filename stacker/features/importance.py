"""Which columns matter, judged quickly on a fold's train rows."""

from dataclasses import dataclass

import numpy as np

from stacker.core import Table, Target
from stacker.features.scaling import deviation


def signals(target: Target, max_columns: int = 4) -> np.ndarray:
    """The target as at most `max_columns` numeric columns: its outputs, or the directions in which they vary most."""
    matrix = target.matrix
    if matrix.shape[1] <= max_columns:
        return matrix.astype(np.float64)
    directions = np.linalg.eigh(np.cov(matrix[:50_000], rowvar=False))[1]
    return matrix @ directions[:, -max_columns:]


@dataclass(frozen=True)
class Probe:
    """What a small booster found on a sample of `rows`: each column's gain, and the residuals."""

    rows: np.ndarray
    gains: np.ndarray
    residuals: np.ndarray

    def emphasis(self, power: float) -> np.ndarray:
        """A starting scale for each column, larger for more important ones, with a mean square of one."""
        scales = (self.gains / (self.gains.mean() + 1e-300) + 0.02) ** power
        return scales / np.sqrt(np.square(scales).mean())

    def strongest(self, among: list[int], n: int) -> list[int]:
        """The `n` of these columns with the highest gain."""
        return sorted(among, key=lambda i: -self.gains[i])[:n]


def probe(table: Table, target: Target, seed: int, n_rows: int = 8000) -> Probe:
    """Fit a small LightGBM model on at most `n_rows` rows."""
    import lightgbm

    rows = np.sort(np.random.default_rng(seed).permutation(len(table))[:n_rows])
    values, target = table.values[rows], target.take(rows)
    outputs, weight = signals(target, max_columns=3), None if target.weight is None else target.relative_weight
    if target.task.is_regression:  # LightGBM holds labels as float32, and ignores tiny gains.
        outputs = (outputs - outputs.mean(axis=0)) / deviation(outputs).max()
    params = {"num_leaves": 12, "learning_rate": 0.25, "max_bin": 63, "feature_fraction": 0.7, "min_data_in_leaf": 10}
    params |= {"num_threads": 1, "force_col_wise": True, "verbosity": -1, "seed": seed}
    params |= {"bin_construct_sample_cnt": 1000, "enable_bundle": False}
    gains, residuals = np.zeros(values.shape[1]), outputs.copy()
    for k, column in enumerate(outputs.T):
        booster = lightgbm.train(params, lightgbm.Dataset(values, np.ascontiguousarray(column), weight=weight), 24)
        gains += booster.feature_importance("gain")
        residuals[:, k] -= booster.predict(values, num_threads=1)
    return Probe(rows, gains, residuals)


def numeric(table: Table) -> list[int]:
    """The positions of numeric columns with more than two values."""
    sample = table.values[:: max(1, len(table) // 2000)]
    return [i for i, c in enumerate(table.columns) if not c.is_coded and len(np.unique(sample[:, i])) > 2]


def discrete(table: Table) -> list[int]:
    """The positions of categories, and of numeric columns whose values repeat enough to serve as categories."""
    sample = table.values[:: max(1, len(table) // 20_000)]
    distinct = [len(np.unique(column)) for column in sample.T]
    return [i for i, c in enumerate(table.columns) if 1 < distinct[i] <= len(sample) * (0.8 if c.is_coded else 0.4)]
