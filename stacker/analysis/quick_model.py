"""The quick model that judges feature ideas, and that stands in for a candidate in the report."""

from typing import Any

from stacker import features, models
from stacker.engine.competition_data import CompetitionData

# A booster grows a tree for each output, so beyond this many a linear model is the quick one.
_MAX_OUTPUTS = 20
_MIN_ROWS = 2000


def quick_model(data: CompetitionData, max_cells: int, **params: object) -> Any:
    """A model that fits on at most `max_cells` rows x columns x outputs; `params` are LightGBM's.

    It draws neither rows nor columns at random, so a column that no tree uses leaves its predictions as they are.
    """
    table, outputs = data.train, data.target.task.n_outputs
    n_rows = min(len(table), max(_MIN_ROWS, max_cells // max(1, len(table.columns)) // outputs))
    size = {"num_leaves": min(max(n_rows // 500, 8), 31), "min_child_samples": min(20, 2 + n_rows // 50)}
    size |= {"min_data_per_group": min(100, 2 + n_rows // 50), "max_cat_to_onehot": 8}
    model: Any = models.LightGBM(learning_rate=0.15, colsample_bytree=1.0, subsample=1.0, **size, **params)
    model = model if outputs <= _MAX_OUTPUTS else models.Linear()
    return models.Sample(model, n_rows) if n_rows < len(table) else model


def quick_steps(data: CompetitionData) -> list[Any]:
    """The steps that the quick model needs last, to read free text and not to overfit large categories."""
    steps: list[Any] = [features.TextScore()] if any(column.kind == "text" for column in data.train.columns) else []
    return [*steps, features.Codes(100)] if data.target.task.n_outputs <= _MAX_OUTPUTS else steps
