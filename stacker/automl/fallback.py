"""The model that gives a real submission when the zoo's baseline has no time to."""

from typing import Any

from stacker import models
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.text_zoo import text_scores
from stacker.automl.zoo_entry import Recipe

# A fit that the clock cut short before this round is no better than the fallback.
MIN_ROUNDS = 30
_MAX_OUTPUTS = 20


def fallback(stats: DatasetStats) -> Recipe:
    """A small model of fixed size. A booster grows a tree for each class, so many classes get nearest neighbours."""
    n_rows = int(min(max(2e6 / stats.columns / min(stats.outputs, 10), 1000, 20 * stats.outputs), 20_000))
    model: Any = models.KNN()
    if stats.outputs <= _MAX_OUTPUTS:
        size = {"num_leaves": 8, "min_child_samples": int(min(20, 1 + stats.rows // 20)), "max_bin": 31}
        model = models.LightGBM(n_estimators=MIN_ROUNDS, learning_rate=0.12, **size)
    return models.Sample(model, n_rows) if n_rows < stats.rows else model, text_scores(stats)
