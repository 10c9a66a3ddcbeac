"""The quick models that judge feature ideas, and that stand in for a candidate in the report."""

from typing import Any

from stacker import features, models
from stacker.engine.competition_data import CompetitionData

_MIN_ROWS, _MIN_RARE_ROWS = 2000, 100


def with_enough_rare_rows(n_rows: int, data: CompetitionData) -> int:
    """A sample's size, up to four times as large if a binary target's rare class would have few rows in it."""
    if data.target.task.kind != "binary":
        return n_rows
    share = data.target.values.mean()
    return int(min(max(n_rows, _MIN_RARE_ROWS / max(min(share, 1 - share), 1e-9)), 4 * n_rows))


def _n_rows(data: CompetitionData, max_cells: int) -> int:
    """The rows to fit on, for about `max_cells` rows x columns x outputs."""
    affordable = max_cells // max(1, len(data.train.columns)) // data.target.task.n_outputs
    return min(len(data.train), with_enough_rare_rows(max(_MIN_ROWS, affordable), data))


def _sampled(model: Any, data: CompetitionData, n_rows: int) -> Any:
    return models.Sample(model, n_rows) if n_rows < len(data.train) else model


def _booster(n_rows: int, **params: object) -> Any:
    """It draws neither rows nor columns at random, so a column that no tree uses leaves its predictions as they are."""
    sizes = {"min_child_samples": min(20, 2 + n_rows // 50), "min_data_per_group": min(100, 2 + n_rows // 50)}
    sizes |= {"num_leaves": min(max(n_rows // 500, 8), 31), "max_cat_to_onehot": 8}
    return models.LightGBM(colsample_bytree=1.0, subsample=1.0, **sizes, **params)


def judge(data: CompetitionData) -> Any:
    """The model that scores ideas in seconds. A booster grows a tree for each output, so many get a linear model."""
    n_rows = _n_rows(data, 2_000_000)
    model = _booster(n_rows, learning_rate=0.1) if data.target.task.n_outputs <= 20 else models.Linear()
    return _sampled(model, data, n_rows)


def stand_in(data: CompetitionData) -> Any:
    """A model of trees that takes about a second. A forest's trees serve all outputs at once."""
    n_rows = _n_rows(data, 100_000)
    if data.target.task.n_outputs > 3:
        return _sampled(models.ExtraTrees(n_estimators=20, max_features="sqrt", min_samples_leaf=3), data, n_rows)
    return _sampled(_booster(n_rows, learning_rate=0.15, n_estimators=60, early_stopping_rounds=10), data, n_rows)


def quick_steps(data: CompetitionData, model: Any) -> list[Any]:
    """The steps that these models need last, to read free text and not to overfit large categories."""
    steps: list[Any] = [features.TextScore()] if any(column.kind == "text" for column in data.train.columns) else []
    return [*steps, features.Codes(100)] if model.family == "LightGBM" else steps
