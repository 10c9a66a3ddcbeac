"""Choosing the next member, and how much to spend on it, by expected gain to the blend per second."""

from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from stacker import models
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo import ParamSampler, Recipe, ZooEntry, boost_seconds, built_in_zoo

# A budget is split into at most about this many candidates, since each one more makes the blend slower and noisier.
_MAX_CANDIDATES = 40
_MAX_SEEDS = 12
_MIN_ROWS = 2000
_TORCH_IMPORT = 1.5


@dataclass(frozen=True)
class PlannedJob:
    """`seconds` is the expected cost on one core."""

    member: ZooEntry
    version: int
    effort: float
    seconds: float
    threads: int


@dataclass
class JobHistory:
    """An order that was placed. Once it is done, `seconds` is what it cost on one core.

    is_starved : whether the clock cut it short before it had done real work
    """

    member: str
    effort: float
    name: str
    key: str | None = None
    seconds: float | None = None
    failed: bool = False
    rounds: int | None = None
    is_starved: bool = False


@dataclass
class Planner:
    """First a version of each member that is worth its cost, then more of those that hold weight in the blend.

    capacity : the core-seconds of the whole budget
    weights : each member's share of the latest blend
    memory : the bytes that a job's encoded rows may take
    """

    shape: DatasetStats
    capacity: float
    runs: list[JobHistory]
    seed: int = 0
    weights: dict[str, float] = field(default_factory=dict)
    memory: float = 1e9

    def __post_init__(self) -> None:
        self.members = {member.name: member for member in built_in_zoo(self.shape)}
        self.n_earlier = len(self.runs)

    def _versions(self, member: ZooEntry) -> list[JobHistory]:
        return [run for run in self.runs if run.member == member.name]

    def _measured(self, member: ZooEntry) -> float | None:
        costs = [run.seconds / run.effort for run in self._versions(member) if run.seconds and not run.failed]
        return median(costs) if costs else None

    def cost(self, member: ZooEntry) -> float:
        """Seconds at effort 1: as measured, or else from the data's shape and from what others have cost."""
        if measured := self._measured(member):
            return measured
        others = [(self._measured(m), m.seconds) for m in self.members.values() if not m.boosts]
        slowness = (2 + sum(took for took, _ in others if took)) / (2 + sum(guess for took, guess in others if took))
        boost = self._measured(self.members["lgb"]) or boost_seconds(self.shape) * slowness
        return member.seconds * slowness + member.boosts * boost

    def _gain(self, member: ZooEntry) -> float:
        versions = self._versions(member)
        if not versions:
            return member.gain
        hopeless = self.weights.get(member.name, 1.0) < 0.002
        # A member that takes no effort has no randomness either, so two versions are all it has.
        used_up = len(versions) >= 2 and (member.efforts == (1, 1) or hopeless)
        if used_up or any(run.failed for run in versions) or versions[0].seconds is None:
            return 0.0
        # A member without weight keeps a little hope, as other settings may suit the data.
        promise = self.weights.get(member.name, 0.0) + 0.03 * min(member.gain, 1) / len(versions)
        return promise / len(versions) ** 1.3

    def next(self, seconds: float, spare: float, free: int) -> PlannedJob | None:
        """For `free` idle cores, with `seconds` to go and `spare` core-seconds not yet promised to a job."""
        if len(self.runs) - self.n_earlier >= 2 * _MAX_CANDIDATES:
            return None
        gains = {name: gain for name, member in self.members.items() if (gain := self._gain(member))}
        if not self.runs:
            # The baseline must be quick, which rules out what is slow to predict with.
            quick = {n: g for n, g in gains.items() if self.members[n].per_row * self.shape.n_predicted < 0.1 * spare}
            gains = quick or {"lgb": gains["lgb"]}
        costs = {name: self.cost(self.members[name]) for name in gains}
        untried = [name for name in gains if not self._versions(self.members[name])]
        efforts = self._efforts(gains, costs, untried, spare)
        for name in sorted(gains, key=lambda name: -gains[name] * (1 + (name in untried)) / costs[name] ** 0.6):
            order = self._fitted(self.members[name], efforts[name], costs[name], seconds, free)
            if order.effort >= self._least(order.member) or not self.runs:
                return order
        return None

    def _efforts(
        self, gains: dict[str, float], costs: dict[str, float], untried: list[str], spare: float
    ) -> dict[str, float]:
        """Each member's fair effort. Past its first version, more weight or more cost earns more of the time."""
        claims, efforts = {name: gains[name] * np.sqrt(costs[name]) for name in gains}, {}
        for name, cost in costs.items():
            most = self.members[name].efforts[1]
            if name in untried:
                even = float(np.clip(0.35 * spare / sum(costs[other] for other in untried), 1, 3))
                efforts[name] = min(even, (0.45 if self.runs else 0.2) * spare / cost, most)
            else:
                allowance = max(0.5 * spare * claims[name] / sum(claims.values()), self.capacity / _MAX_CANDIDATES)
                efforts[name] = float(np.clip(allowance / cost, 1, most * (_MAX_SEEDS if most > 1 else 1)))
        return efforts

    def _fitted(self, member: ZooEntry, effort: float, cost: float, seconds: float, free: int) -> PlannedJob:
        """An order with the threads to finish within `seconds`, and with less effort if the free cores cannot."""
        threads = (
            min(free, 8) if self.shape.is_large else int(np.clip(np.ceil(effort * cost / (0.6 * seconds)), 1, free))
        )
        # The cost at effort 1 covers predicting, but less effort does not shrink that part.
        predicting = member.per_row * self.shape.n_predicted * max(0.0, 1 - effort) / threads
        load = _TORCH_IMPORT * (member.extra == "nn") + 2 * predicting
        effort = min(effort, 0.85 * (seconds - load - 0.2) * threads**0.85 / cost)
        effort = effort if self.runs else max(effort, member.efforts[0] * min(1, 5000 / self.shape.rows))
        return PlannedJob(member, len(self._versions(member)), effort, effort * cost + load, threads)

    def _least(self, member: ZooEntry) -> float:
        """A first version may sample rows if there are plenty; a later one must be not much weaker than the others."""
        versions = self._versions(member)
        if versions:
            return 0.7 * min(1, *(run.effort for run in versions))
        return member.efforts[0] * min(1, max(0.3, 30_000 / self.shape.rows))

    def recipe(self, order: PlannedJob) -> Recipe:
        """The model and its feature steps."""
        (least, most), effort = order.member.efforts, order.effort
        n_seeds = max(1, round(effort / most))
        rounds = [run.rounds for run in self._versions(order.member) if run.rounds]
        pick = ParamSampler(order.version, self.seed + len(order.member.name), rounds[0] if rounds else None)
        n_rows = max(_MIN_ROWS, self.shape.rows * effort / least)
        if order.member.row_bytes:
            n_rows = min(n_rows, self.memory / order.member.row_bytes / self.shape.folds)
        shape = replace(self.shape, rows=n_rows) if n_rows < self.shape.rows * 0.9 else self.shape
        model, steps = order.member.build(shape, float(np.clip(effort / n_seeds, least, most)), pick)
        if n_seeds > 1:
            model = models.Seeds(model, n_seeds)
        if shape is not self.shape:
            model = models.Sample(model, int(n_rows))
        return model, steps

    def seed_of(self, order: PlannedJob) -> int:
        """Versions leave room for each other's averaged seeds."""
        return self.seed + _MAX_SEEDS * order.version
