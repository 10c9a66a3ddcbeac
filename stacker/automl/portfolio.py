"""What `experiments/portfolio.py` has learnt about the zoo's entries, which `portfolio.json` holds."""

import json
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import TypedDict

from stacker.automl.zoo_entry import Settings, ZooEntry


class Learnt(TypedDict):
    """Factors on an entry's gain and on its guessed cost, and its versions in the order to train them."""

    gain: float
    cost: float
    versions: list[Settings]


@cache
def shipped_portfolio() -> dict[str, Learnt]:
    return json.loads(files(__package__).joinpath("portfolio.json").read_bytes())


def with_portfolio(entry: ZooEntry) -> ZooEntry:
    """The entry with what was learnt about it, if anything was."""
    if (learnt := shipped_portfolio().get(entry.name)) is None:
        return entry
    seconds, boosts = entry.seconds * learnt["cost"], entry.boosts * learnt["cost"]
    return replace(entry, gain=entry.gain * learnt["gain"], seconds=seconds, boosts=boosts, versions=learnt["versions"])
