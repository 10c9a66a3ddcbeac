"""The zoo for a forecast of series. Its entries differ in how they judge the level, where most error lies."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stacker import features, models
from stacker.automl.cost_model import CostGuesses
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import ParamSampler, Recipe, ZooEntry
from stacker.forecasting.panel import Panel

# The rows that a booster on ratios is fitted on at effort 1.
_RATIO_ROWS = 40_000
# The most rows for a network on ratios, and about how many columns of history and calendar it gets.
_NETWORK_ROWS, _RATIO_COLUMNS = 30_000, 25
# The share of its gain that an entry of the general zoo keeps, where there are columns for it to learn from.
# On more rows it would take time that the boosters on ratios use better.
_GENERAL_SHARE, _MAX_GENERAL_ROWS = 0.3, 60_000


def with_forecasters(general: list[ZooEntry], stats: DatasetStats, panel: Panel) -> list[ZooEntry]:
    """The forecasting entries, then the general ones. Those cannot follow a level, so they need covariates."""
    fits, year = stats.folds + 1, panel.timeline.year
    has_year = bool(year and stats.rows >= 0.5 * year * panel.n_series)
    reading = 0.05 + fits * stats.rows * 3e-7 + stats.test_rows * 1e-6
    decomposing = 0.1 + reading * (3 + 0.4 * min(stats.covariates, 16))
    boosting = 0.5 + reading * 1.5 + fits * min(stats.rows, _RATIO_ROWS) * 2.5e-5 + stats.test_rows * 1e-5
    fixed = partial(ZooEntry, efforts=(1, 1), learner=models.SeasonalNaive, per_row=3e-7)
    boosted = partial(ZooEntry, efforts=(0.2, 6))
    own = [
        fixed("level", 5, partial(_multiplicative, 0.0, (None, _recent(panel))), decomposing),
        fixed("trend", 4, partial(_multiplicative, 1.0, (None, year or _recent(panel))), decomposing),
        fixed("long_level", 2, partial(_multiplicative, 0.0, (year or 8 * _recent(panel), 10**6)), decomposing),
        fixed("last_year", 3 * has_year, _last_year, 1.5 * reading),
        fixed("naive", 0.5, partial(_naive, panel), reading),
        boosted("ratio_recent", 4, partial(_ratio, None), boosting),
        boosted("ratio_level", 4, partial(_ratio, models.Multiplicative(trend=0.5)), boosting + decomposing),
        boosted("ratio_last_year", 2 * has_year, partial(_ratio, models.LastYear()), boosting + reading),
    ]
    own = [replace(entry, seconds=entry.seconds * stats.outputs) for entry in own]
    own += [_on_ratios(entry, stats, reading) for entry in general if entry.name == "network"]
    share = _GENERAL_SHARE * bool(stats.covariates and stats.rows <= _MAX_GENERAL_ROWS)
    return own + [replace(entry, gain=entry.gain * share) for entry in general]


def _on_ratios(network: ZooEntry, stats: DatasetStats, reading: float) -> ZooEntry:
    """The general zoo's network under `Ratio`. It follows covariates smoothly, where trees take steps."""
    # There is one more fit, on all rows, and no other predicts test.
    seen = replace(stats, rows=min(stats.rows, _NETWORK_ROWS), folds=stats.folds + 1, test_rows=0, skewed=False)
    seen = replace(seen, columns=stats.columns + _RATIO_COLUMNS, numeric=stats.numeric + _RATIO_COLUMNS)

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        level = pick(level=(None, models.Multiplicative(trend=0.5)))
        return models.Ratio(network.build(seen, effort, pick)[0], level, _NETWORK_ROWS), [features.Calendar()]

    gain, seconds = 3.0 * bool(stats.covariates), CostGuesses(seen).network + 2 * reading
    return replace(network, name="ratio_network", gain=gain, build=build, seconds=seconds, row_bytes=0, versions=())


def _recent(panel: Panel) -> int:
    return 2 * max(panel.timeline.cycles, default=2)


def _multiplicative(
    trend: float, windows: tuple[int | None, ...], stats: DatasetStats, effort: float, pick: ParamSampler
) -> Recipe:
    return models.Multiplicative(trend=trend, window=pick(window=windows)), []


def _last_year(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    smoothing, growth = pick(caution=((1.0, 0.7), (2.0, 0.4)))
    return models.LastYear(smoothing=smoothing, growth=growth), []


def _naive(panel: Panel, stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    season, n = pick(seasons=((None, 1), (max(panel.timeline.cycles, default=1), 4)))
    return models.SeasonalNaive(season=season, n=n), []


def _ratio(level: Any, stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    n_rows = round(_RATIO_ROWS * effort)
    fitted = min(n_rows, stats.rows)
    # Effort buys rows while there are more, and then a lower learning rate.
    rate = 0.1 / np.clip(n_rows / max(stats.rows, _RATIO_ROWS), 1, 3)
    booster = models.LightGBM(
        num_leaves=int(np.clip(fitted / 1000, 12, 96) * pick(leaves=(1, 0.5, 2))),
        min_child_samples=int(np.clip(fitted / 100, 5, pick(leaf_rows=(40, 20, 100)))),
        colsample_bytree=pick(columns=(0.5, 0.3, 0.7)),
        extra_trees=pick(extra_trees=(False, True)),
        learning_rate=round(float(rate), 4),
        max_bin=63,
    )
    return models.Ratio(booster, level, n_rows), [features.Calendar(), features.Codes(100)]
