"""What the zoo's entries cost: guessed from the data's size, then corrected by the jobs that have run.

Costs are seconds on one core, for all folds, at effort 1.
"""

from collections.abc import Sequence
from statistics import median

import numpy as np

from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import JobHistory, ZooEntry


class CostGuesses:
    """The costs of learners and feature steps on data of this size."""

    def __init__(self, stats: DatasetStats) -> None:
        rows, folds, outputs, columns = stats.rows, stats.folds, stats.outputs, stats.columns
        # The millions of rows that all folds train on, and that they train on or predict.
        fitted, seen = rows * folds * 1e-6, (1.25 * rows + stats.test_rows) * folds * 1e-6
        # Several steps and learners first rank the columns with a small booster.
        ranking = folds * min(outputs, 3) * (0.005 + min(rows, 8000) * columns * 2.5e-7)

        each_round = 1e-4 + 4e-6 * columns + (rows * (12 + 1.6 * columns) + 22 * stats.test_rows) * 1e-9
        self.booster = 0.1 + folds * outputs * (60 + 1.2 * rows**0.5) * each_round * (n_leaves(stats) / 16) ** 0.35

        leaf, width = min(rows, 2400), min(stats.width, 320)
        self.kernel = ranking + folds * (0.09 + width * 4e-4) + seen * (stats.width * 0.03 + leaf * 4e-3)
        self.kernel += fitted * leaf * (0.008 + width * 5e-5) * max(1, rows / 3000) ** 0.19

        each_row = 1.3e-6 + 9e-8 * (stats.numeric + 10) + 1e-7 * len(stats.large) + 6e-9 * stats.width
        each_step = 6e-4 + folds * (batch_size(stats) * each_row + 4e-4)
        self.network = ranking + network_steps(stats) * each_step * network_width(stats) / 128 + 5 * seen

        self.linear = 0.1 + (fitted + 0.002) * (2 + 0.25 * columns) * outputs**0.9
        self.forest = 0.3 + fitted * (12 + 5 * columns**0.5) * (1 + outputs / 8)
        self.encoding = 2 * ranking + seen * min(stats.discrete**2, 50) * (0.06 + 0.05 * min(outputs, 4))
        self.arithmetic, self.neighbours = 4 * ranking + 2 * seen, 3 * ranking + 20 * seen
        self.distance_row = (1 + stats.are_counts) * (3e-6 + min(rows, 4500) * (1.5e-9 + 2e-11 * min(stats.width, 200)))
        self.distances = ranking + 1e6 * seen * self.distance_row


def n_leaves(stats: DatasetStats) -> int:
    """The plain booster's leaves."""
    return int(np.clip(stats.rows / 800, 16, 96))


def batch_size(stats: DatasetStats) -> int:
    """A network's batch size."""
    return 256 if stats.rows < 6000 else 512 if stats.rows < 30_000 else 1024


def network_width(stats: DatasetStats) -> int:
    """The units in a network's hidden layers."""
    return 256 if stats.outputs >= 10 or stats.outputs * stats.rows > 250_000 else 128


def network_steps(stats: DatasetStats) -> float:
    """A network's optimiser steps at effort 1."""
    each_epoch = stats.rows / batch_size(stats)
    return float(np.clip(10 * each_epoch, 120, max(450, 4 * each_epoch)))


def expected_costs(zoo: Sequence[ZooEntry], runs: Sequence[JobHistory], stats: DatasetStats) -> dict[str, float]:
    """Each entry's cost by name: as measured, or else its guess, corrected by how far off the other guesses were."""
    measured: dict[str, float] = {}
    for entry in zoo:
        own = (run for run in runs if run.member == entry.key and not run.failed)
        if costs := [run.seconds / run.effort for run in own if run.seconds]:
            measured[entry.name] = median(costs)
    others = [entry for entry in zoo if entry.name in measured and not entry.boosts and not entry.is_included]
    slowness = (2 + sum(measured[entry.name] for entry in others)) / (2 + sum(entry.seconds for entry in others))
    # The first booster, which is the plain one unless that is excluded, corrects the guess for all boosters.
    guess, first = CostGuesses(stats).booster, next((entry for entry in zoo if entry.boosts), None)
    boost = guess * slowness
    if first and first.name in measured:
        boost = guess * measured[first.name] / (first.seconds + first.boosts * guess)
    return {entry.name: entry.seconds * slowness + entry.boosts * boost for entry in zoo} | measured
