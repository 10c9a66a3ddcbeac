"""A zoo entry, and the jobs that train it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from stacker import models
from stacker.automl.dataset_stats import DatasetStats

# A model and its feature steps.
Recipe = tuple[Any, list[Any]]
# What sets a version apart: the `repr` of each choice that is not the first, by name.
Settings = dict[str, str]


class ParamSampler:
    """Answers an entry's `pick(name=choices)` with the choice that `settings` names, or else with the first.

    rounds : where the entry's first version stopped
    offered : the choices that were asked about, as settings write them
    """

    def __init__(self, settings: Settings, rounds: int | None = None) -> None:
        self.settings, self.rounds = settings, rounds
        self.offered: dict[str, list[str]] = {}

    def __call__(self, **named: Sequence[Any]) -> Any:
        ((name, choices),) = named.items()
        self.offered[name] = list(map(repr, choices))
        return next((choice for choice in choices if repr(choice) == self.settings.get(name)), choices[0])


@dataclass(frozen=True)
class ZooEntry:
    """A kind of model that the automatic run may train, in several versions, with its expected gain and cost.

    gain : the percentage of error that it is expected to take off a blend; zero if it does not apply to the data
    build : its model and feature steps at an effort; effort 2 takes about twice as long as effort 1
    seconds, boosts : its cost at effort 1 on one core: these seconds, plus this many times the plain booster's
    efforts : the range in which effort means something; below it rows are sampled, above it seeds are averaged
    learner : the model or its class, which declares the libraries that it needs and the input that it takes
    per_row : the seconds that one fold takes to predict a row, however little was spent on fitting
    row_bytes : its peak memory for each training row of each fold; a plain booster's bins are too small to count
    is_included : whether it is the user's model, whose cost is not known until it has been measured
    versions : the settings to try first, in order
    digest : of the user's model and steps in it, so that changed code makes a new entry
    """

    name: str
    gain: float
    build: Callable[[DatasetStats, float, ParamSampler], Recipe]
    seconds: float = 0.0
    boosts: float = 0.0
    efforts: tuple[float, float] = (0.4, 5.0)
    learner: Any = models.LightGBM
    per_row: float = 1.5e-6
    row_bytes: float = 0.0
    is_included: bool = False
    versions: Sequence[Settings] = ()
    digest: str = ""

    @property
    def key(self) -> str:
        """What the stored history knows it by."""
        return self.name + self.digest


@dataclass(frozen=True)
class PlannedJob:
    """A version of an entry to train next.

    seconds : the expected cost on one core
    max_seconds : the wall time after which an included model is stopped
    is_probe : whether it only fits the first fold: to time an included model, or to race a built-in entry's settings
    """

    entry: ZooEntry
    version: int
    effort: float
    seconds: float
    threads: int
    max_seconds: float = 0.0
    is_probe: bool = False
    settings: Settings = field(default_factory=dict)


@dataclass
class JobHistory:
    """A job that was started. The store keeps these fields as JSON.

    member : its entry's key
    key : its record's key, once it has succeeded
    seconds : what it cost on one core, once it is done
    is_starved : whether the clock cut it short before it had done real work
    loss : its score, with the sign that makes lower better
    """

    member: str
    effort: float
    name: str
    key: str | None = None
    seconds: float | None = None
    failed: bool = False
    rounds: int | None = None
    is_starved: bool = False
    settings: Settings = field(default_factory=dict)
    loss: float | None = None
