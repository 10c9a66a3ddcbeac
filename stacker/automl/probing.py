"""Scheduling an included model, whose cost is not known beforehand, by timing it on one fold."""

import math
from collections.abc import Sequence

import numpy as np

from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import JobHistory, PlannedJob, ZooEntry

_FIRST_ROWS, _MAX_GROWTH = 500, 4


def plan_included(
    entry: ZooEntry, probes: Sequence[JobHistory], stats: DatasetStats, seconds: float, share: float, free: int
) -> PlannedJob | None:
    """The next probe, or the job on as many rows as the probes show to be affordable. Effort is the share of rows.

    `seconds` is the wall time left, and `share` the core-seconds that this entry may use. Probes grow until the
    whole fold is affordable even at a cubic cost, or the time for a fold is used up, or one fails. The result is
    `None` while a probe runs, and if the model fails or is too slow on the fewest rows.
    """
    threads, whole = min(free, stats.folds), min(1, stats.first_fold)
    n_waves, allowance = math.ceil(stats.folds / threads), min(0.8 * seconds, share / threads)
    # The probes together take about as long as one more fold.
    per_fold = allowance / (n_waves + 1)

    def probe(effort: float) -> PlannedJob:
        effort = effort if effort < 0.9 * whole else whole
        return PlannedJob(entry, 0, effort, per_fold * threads, threads, 1.6 * per_fold, is_probe=True)

    if not probes:
        return probe(max(_FIRST_ROWS, 20 * stats.outputs) / stats.rows) if seconds > 0.5 else None
    if (last := probes[-1]).seconds is None:
        return None
    if not (timings := [(each.effort, each.seconds) for each in probes if each.seconds and not each.failed]):
        # A model that fails at once may just need more rows.
        return probe(1) if last.effort < whole and last.seconds < per_fold else None
    sampled, took = timings[-1]
    if took > per_fold and len(timings) > 1:
        # The last probe was too large, so the affordable size lies between it and the one before.
        efforts, times = zip(*timings[-2:], strict=True)
        sampled, took = float(np.interp(per_fold, times, efforts)), max(per_fold, times[0])
    room = 1 if last.failed else max(1, per_fold / took)
    if (effort := min(1, sampled * room ** (1 / 3))) < 1 and room > 2 and last.effort < whole:
        return probe(sampled * min(room, _MAX_GROWTH))
    # An iterative model can be cut short, and any other must finish.
    if (took := took * effort / sampled) * n_waves > 0.85 * seconds and not entry.learner.is_iterative:
        return None
    return PlannedJob(entry, 0, effort, took * stats.folds, threads, max(allowance, 2 * took * n_waves))
