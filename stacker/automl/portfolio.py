"""What `experiments/portfolio.py` has learnt about the zoo's entries, which `portfolio.json` holds."""

import json
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import TypedDict

from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import Settings, ZooEntry


class Learnt(TypedDict):
    """Factors on an entry's gain, by task, and on its guessed cost, and its versions in order."""

    gain: dict[str, float]
    cost: float
    versions: list[Settings]


@cache
def shipped_portfolio() -> dict[str, Learnt]:
    return json.loads(files(__package__).joinpath("portfolio.json").read_bytes())


def with_portfolio(entry: ZooEntry, stats: DatasetStats) -> ZooEntry:
    """The entry with what was learnt about it, if anything was."""
    if (learnt := shipped_portfolio().get(entry.name)) is None:
        return entry
    task = "regression" if stats.is_regression else "binary" if stats.outputs == 1 else "multiclass"
    gain, cost = entry.gain * learnt["gain"][task], learnt["cost"]
    return replace(
        entry, gain=gain, seconds=entry.seconds * cost, boosts=entry.boosts * cost, versions=learnt["versions"]
    )
