"""What a small booster gets wrong on a fold's train rows."""

import numpy as np

from stacker.core import Table, Target
from stacker.features.importance import signals
from stacker.features.scaling import deviation

_MAX_FITTED_ROWS = 40_000
# With so few bins and leaves, it cannot learn single values or rows by heart.
_PARAMS = {"num_leaves": 16, "learning_rate": 0.3, "max_bin": 63, "feature_fraction": 0.7, "lambda_l2": 5}


def residuals_of(table: Table, target: Target, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's residuals and its weight. For classes they are Newton steps, so rows that are sure count little."""
    import lightgbm

    outputs, weight = signals(target), target.relative_weight
    are_classes = not target.task.is_regression and outputs.shape == target.matrix.shape
    if not are_classes:
        outputs = (outputs - outputs.mean(axis=0)) / deviation(outputs)
    params = _PARAMS | {"objective": "binary" if are_classes else "l2", "min_data_in_leaf": 30, "seed": seed}
    params |= {"num_threads": 1, "force_col_wise": True, "verbosity": -1, "bin_construct_sample_cnt": 5000}
    rows = np.random.default_rng(seed).permutation(len(table))[:_MAX_FITTED_ROWS]
    rounds = int(np.clip(len(rows) // 200, 5, 32))
    fitted = np.empty(outputs.shape)
    for k, column in enumerate(outputs.T):
        booster = lightgbm.train(
            params, lightgbm.Dataset(table.values[rows], column[rows], weight=weight[rows]), rounds
        )
        fitted[:, k] = booster.predict(table.values, num_threads=1)
    curvature = (fitted * (1 - fitted)).mean(axis=1) + 1e-6 if are_classes else np.ones(len(table))
    return (outputs - fitted) / curvature[:, None], weight * curvature / curvature.mean()
