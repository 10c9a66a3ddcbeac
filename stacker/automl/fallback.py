"""The model that gives a real submission when the zoo's baseline has no time to."""

from typing import Any

from stacker import features, models
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo import Recipe

# A fit that the clock cut short before this round is no better than the fallback.
MIN_ROUNDS = 30
_MAX_TREES = 20


def fallback(shape: DatasetStats) -> Recipe:
    """A fixed, small amount of work, to be done whatever the clock says. A booster grows a tree for each class."""
    steps: list[Any] = [features.TextScore()] if shape.words else []
    n_rows = int(min(max(2e6 / shape.columns / min(shape.trees, 10), 1000, 20 * shape.trees), 20_000))
    model: Any = models.KNN()
    if shape.trees <= _MAX_TREES:
        size = {"num_leaves": 8, "min_child_samples": int(min(20, 1 + shape.rows // 20)), "max_bin": 31}
        model = models.LightGBM(n_estimators=MIN_ROUNDS, learning_rate=0.12, **size)
    return models.Sample(model, n_rows) if n_rows < shape.rows else model, steps
