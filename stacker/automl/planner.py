"""Choosing the next job, and how much to spend on it, by its expected gain to the blend per second."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from stacker import models
from stacker.automl.cost_model import expected_costs
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.probing import plan_included
from stacker.automl.settings_search import best_first, next_settings
from stacker.automl.zoo_entry import JobHistory, ParamSampler, PlannedJob, Recipe, ZooEntry

# A budget is split into at most about this many candidates, since each one more makes the blend slower and noisier.
_MAX_CANDIDATES = 40
# On small data, an entry runs out of effort to add before the time is used up, and there are more.
_MAX_JOBS = 300
_MAX_SEEDS, _MAX_INCLUDED_SEEDS = 12, 5
_MIN_ROWS = 2000
# From its third version, an entry spends this share of a job on a race, if that buys enough fits of one fold.
_RACING_SHARE, _MIN_TRIALS, _MAX_TRIALS = 0.3, 4, 12
_TORCH_IMPORT = 1.5


@dataclass
class Planner:
    """Plans a baseline, the included models, a version of each entry that is worth its cost, then further versions.

    capacity : the core-seconds of the whole budget
    runs : the jobs so far, with those of earlier calls and of entries that are not in this zoo
    weights : each entry's share of the latest blend, by key
    memory : the bytes that a job's encoded rows may take
    finished : the keys of the entries that an earlier call has finished with
    trials : the fits of one fold that have raced settings
    """

    zoo: list[ZooEntry]
    stats: DatasetStats
    capacity: float
    runs: list[JobHistory]
    seed: int = 0
    weights: dict[str, float] = field(default_factory=dict)
    memory: float = 1e9
    finished: frozenset[str] = frozenset()
    trials: list[JobHistory] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.entries = {entry.name: entry for entry in self.zoo if entry.key not in self.finished}
        self.probes: dict[str, list[JobHistory]] = {name: [] for name in self.entries}
        self.n_earlier = len(self.runs)
        # The trials that each version has started, by its entry's name and its number.
        self._n_raced = Counter[tuple[str, int]]()

    def versions(self, entry: ZooEntry) -> list[JobHistory]:
        return [run for run in self.runs if run.member == entry.key]

    @property
    def costs(self) -> dict[str, float]:
        """Each entry's seconds at effort 1, by name."""
        return expected_costs(self.zoo, self.runs, self.stats)

    @property
    def waiting(self) -> list[ZooEntry]:
        """The included entries that this call has not started, unless an earlier one trained them on all rows."""
        started = {run.member for i, run in enumerate(self.runs) if i >= self.n_earlier or run.effort > 0.9}
        return [entry for entry in self.entries.values() if entry.is_included and entry.key not in started]

    def _gain(self, entry: ZooEntry) -> float:
        versions, weight = self.versions(entry), self.weights.get(entry.key, 0.0)
        if not versions:
            return 0.0 if entry.is_included else entry.gain
        if entry.is_included:
            used_up = len(versions) >= _MAX_INCLUDED_SEEDS or weight < 0.05 or versions[-1].seconds is None
        else:
            # An entry that takes no effort has no randomness either, so two versions are all it has.
            used_up = len(versions) >= 2 and (entry.efforts == (1, 1) or self.weights.get(entry.key, 1.0) < 0.002)
        if used_up or any(run.failed for run in versions) or versions[0].seconds is None:
            return 0.0
        # An entry without weight keeps a little hope, as other parameters may suit the data.
        return (weight + 0.03 * min(entry.gain, 1) / len(versions)) / len(versions) ** 1.3

    def next(self, seconds: float, spare: float, free: int) -> PlannedJob | None:
        """The best job for `free` idle cores, with `seconds` to go and `spare` core-seconds not promised to a job."""
        gains = {name: gain for name, entry in self.entries.items() if (gain := self._gain(entry))}
        if gains and not self.runs:
            # The baseline must be quick, which rules out what is slow to predict with.
            quick = [name for name in gains if self.entries[name].per_row * self.stats.n_predicted < 0.1 * spare]
            gains = {name: gains[name] for name in quick or list(gains)[:1]}
        else:
            for number, entry in enumerate(waiting := self.waiting):
                # Each gets an equal share of the time, and so do the other entries together.
                if job := self._included(entry, seconds, spare / (len(waiting) - number + bool(gains)), free):
                    return job
        if len(self.runs) - self.n_earlier >= _MAX_JOBS:
            return None
        costs, untried = self.costs, [name for name in gains if not self.versions(self.entries[name])]
        efforts = self._efforts(gains, costs, untried, spare)
        for name in sorted(gains, key=lambda name: -gains[name] * (1 + (name in untried)) / costs[name] ** 0.6):
            if (entry := self.entries[name]).is_included:
                job = self._included(entry, seconds, spare / 2, free)
            else:
                job = self._sized(entry, efforts[name], costs[name], seconds, free)
            is_worth = job and (job.is_probe or job.effort >= self._min_effort(entry) or not self.runs)
            if job and is_worth and (job := job if entry.is_included else self._with_settings(job, costs[name])):
                return job
        return None

    def _with_settings(self, job: PlannedJob, cost: float) -> PlannedJob | None:
        """The job with its settings; or a trial of the race for them, or `None` while its last trials run."""
        entry, versions = job.entry, self.versions(job.entry)
        trials, race = [trial for trial in self.trials if trial.member == entry.key], (entry.name, job.version)
        n_trials = min(int(_RACING_SHARE * job.effort * self.stats.folds), _MAX_TRIALS)
        # There are no weights until the target shows a signal, and a race would only find lucky settings.
        if self.weights and job.version >= 2 and n_trials >= _MIN_TRIALS and self._n_raced[race] < n_trials:
            settings = next_settings(entry, self.stats, trials, self.seed)
            if settings not in [trial.settings for trial in trials]:
                self._n_raced[race] += 1
                return PlannedJob(entry, 0, 1.0, cost / self.stats.folds, 1, is_probe=True, settings=settings)
        if any(trial.seconds is None for trial in trials):
            return None
        trained = [run.settings for run in versions]
        winners = [settings for settings in best_first(trials) if settings not in trained]
        return replace(job, settings=winners[0] if winners else next_settings(entry, self.stats, versions, self.seed))

    def note_start(self, job: PlannedJob, name: str) -> JobHistory:
        """Add a job that is starting to the history."""
        run = JobHistory(job.entry.key, job.effort, name, settings=job.settings)
        probes = self.probes[job.entry.name] if job.entry.is_included else self.trials
        (probes if job.is_probe else self.runs).append(run)
        return run

    def _included(self, entry: ZooEntry, seconds: float, share: float, free: int) -> PlannedJob | None:
        job = plan_included(entry, self.probes[entry.name], self.stats, seconds, share, free)
        return job and replace(job, version=len(self.versions(entry)))

    def _efforts(
        self, gains: dict[str, float], costs: dict[str, float], untried: list[str], spare: float
    ) -> dict[str, float]:
        """Each entry's fair effort. Past its first version, more weight or more cost earns more of the time."""
        claims, efforts = {name: gains[name] * np.sqrt(costs[name]) for name in gains}, {}
        for name in gains:
            cost, high = costs[name], self.entries[name].efforts[1]
            if name in untried:
                even = float(np.clip(0.35 * spare / sum(costs[other] for other in untried), 1, 3))
                efforts[name] = min(even, (0.45 if self.runs else 0.2) * spare / cost, high)
            else:
                allowance = max(0.5 * spare * claims[name] / sum(claims.values()), self.capacity / _MAX_CANDIDATES)
                efforts[name] = float(np.clip(allowance / cost, 1, high * (_MAX_SEEDS if high > 1 else 1)))
        return efforts

    def _sized(self, entry: ZooEntry, effort: float, cost: float, seconds: float, free: int) -> PlannedJob:
        """A job with the threads to finish within `seconds`, and with less effort if the free cores cannot."""
        threads = min(free, 8 if self.stats.is_large else max(1, int(np.ceil(effort * cost / (0.6 * seconds)))))
        # The cost at effort 1 covers predicting, but less effort does not shrink that part.
        predicting = entry.per_row * self.stats.n_predicted * max(0.0, 1 - effort) / threads
        load = _TORCH_IMPORT * any(library.name == "torch" for library in entry.learner.libraries) + 2 * predicting
        effort = min(effort, 0.85 * (seconds - load - 0.2) * threads**0.85 / cost)
        effort = effort if self.runs else max(effort, entry.efforts[0] * min(1, 5000 / self.stats.rows))
        return PlannedJob(entry, len(self.versions(entry)), effort, effort * cost + load, threads)

    def _min_effort(self, entry: ZooEntry) -> float:
        """A first version may sample rows if there are plenty; a later one must be not much weaker than the others."""
        if versions := self.versions(entry):
            return 0.7 * min(1, *(run.effort for run in versions))
        return entry.efforts[0] * min(1, max(0.3, 30_000 / self.stats.rows))

    def recipe(self, job: PlannedJob) -> Recipe:
        """The job's model and feature steps."""
        entry, (low, high) = job.entry, job.entry.efforts
        n_seeds = max(1, round(job.effort / high))
        rounds = next((run.rounds for run in self.versions(entry) if run.rounds), None)
        n_rows = max(1 if entry.is_included else _MIN_ROWS, self.stats.rows * job.effort / low)
        if entry.row_bytes:
            n_rows = min(n_rows, self.memory / entry.row_bytes / self.stats.folds)
        stats = replace(self.stats, rows=n_rows) if n_rows < self.stats.rows * 0.9 else self.stats
        pick = ParamSampler(job.settings, rounds)
        model, steps = entry.build(stats, float(np.clip(job.effort / n_seeds, low, high)), pick)
        if n_seeds > 1:
            model = models.Seeds(model, n_seeds)
        if stats is not self.stats:
            model = models.Sample(model, int(n_rows))
        return model, steps

    def seed_of(self, job: PlannedJob) -> int:
        """The job's seed. Versions leave room for each other's averaged seeds."""
        return self.seed + _MAX_SEEDS * job.version
