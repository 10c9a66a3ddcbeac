"""Which settings a zoo entry tries next: those of the portfolio, and then neighbours of its best so far."""

from collections.abc import Sequence

import numpy as np

from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import JobHistory, ParamSampler, Settings, ZooEntry

_MAX_DRAWS = 30


def offered(entry: ZooEntry, stats: DatasetStats, settings: Settings) -> dict[str, list[str]]:
    """The choices that an entry has under these settings, by name. The first of each is its default."""
    entry.build(stats, 1.0, pick := ParamSampler(settings))
    return pick.offered


def applied(entry: ZooEntry, stats: DatasetStats, settings: Settings) -> Settings:
    """The settings without those that are defaults, or that do not apply to this data."""
    choices = offered(entry, stats, settings)
    return {name: value for name, value in settings.items() if value in choices.get(name, [])[1:]}


def neighbour(
    entry: ZooEntry, stats: DatasetStats, settings: Settings, n_changes: int, rng: np.random.Generator
) -> Settings:
    """The settings with up to `n_changes` choices drawn anew."""
    choices = offered(entry, stats, settings)
    names = rng.permutation(list(choices))[:n_changes].tolist()
    return applied(entry, stats, settings | {name: choices[name][rng.integers(len(choices[name]))] for name in names})


def best_first(tried: Sequence[JobHistory]) -> list[Settings]:
    """The settings of the jobs that have a score."""
    return [
        run.settings for run in sorted((run for run in tried if run.loss is not None), key=lambda run: run.loss or 0)
    ]


def next_settings(entry: ZooEntry, stats: DatasetStats, tried: Sequence[JobHistory], seed: int) -> Settings:
    """Settings that were not tried, or the best ones if none are found.

    An entry without a portfolio starts with each choice of its first parameter, so that its versions differ.
    """
    seen, choices = [run.settings for run in tried], offered(entry, stats, {})
    first = entry.versions or [{name: value} for name in list(choices)[:1] for value in choices[name]]
    for settings in first:
        if (settings := applied(entry, stats, settings)) not in seen:
            return settings
    best, rng = next(iter(best_first(tried)), {}), np.random.default_rng([seed, len(tried)])
    draws = (neighbour(entry, stats, best, 2 + draw // 10, rng) for draw in range(_MAX_DRAWS))
    return next((settings for settings in draws if settings not in seen), best)
