"""The zoo's entries for tables that were generated from original data, as Playground's are."""

from dataclasses import replace

from stacker import models
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import ParamSampler, Recipe, ZooEntry


def with_synthetic_entries(zoo: list[ZooEntry], stats: DatasetStats) -> list[ZooEntry]:
    """The zoo, and an encoded booster that also trains on the original's rows."""
    encoded = next(entry for entry in zoo if entry.name == "lgb_encoded")

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        model, steps = encoded.build(stats, effort, pick)
        return models.ExtraRows(model), steps

    return [*zoo, replace(encoded, name="lgb_original", gain=2 * bool(stats.original_rows), build=build)]
