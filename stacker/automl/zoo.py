"""The built-in zoo: each member's settings for the data at hand, its cost, and what it is expected to add.

`experiments/portfolio.py` measures the gains and costs from stored runs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from stacker import features, models
from stacker.automl.dataset_stats import DatasetStats
from stacker.models.network import ROUNDS

EXTRAS = {"catboost": "catboost", "nn": "torch"}
Recipe = tuple[Any, list[Any]]


class ParamSampler:
    """Picks a member's settings: the first of each for its first version.

    Later versions take the first setting's choices in turn, so that they differ, and the others at random.
    `rounds` is where the first version stopped.
    """

    def __init__(self, version: int, seed: int, rounds: int | None = None) -> None:
        self.rounds = rounds
        self.version, self.rng, self.turn = version, np.random.default_rng([seed, version]), 0

    def __call__(self, *choices: Any) -> Any:
        self.turn += 1
        at_random = self.version and self.turn > 1
        return choices[int(self.rng.integers(len(choices))) if at_random else self.version % len(choices)]


@dataclass(frozen=True)
class ZooEntry:
    """One line of the zoo.

    gain : the percentage of error that it is expected to take off a blend
    build : its model and feature steps at an effort; effort 2 takes about twice as long as effort 1
    seconds, boosts : its cost at effort 1 on one core: these seconds, plus this many times the plain booster's
    efforts : the range in which effort means something; below it rows are sampled, above it seeds are averaged
    per_row : the least seconds that one fold takes to predict a row, however little was spent on fitting
    row_bytes : its peak memory for each fit row of each fold; a plain booster's bins are too small to count
    """

    name: str
    gain: float
    build: Callable[[DatasetStats, float, ParamSampler], Recipe]
    seconds: float = 0.0
    boosts: float = 0.0
    efforts: tuple[float, float] = (0.4, 5.0)
    extra: str | None = None
    per_row: float = 1.5e-6
    row_bytes: float = 0.0


def missing_extras() -> list[str]:
    return [extra for extra, module in EXTRAS.items() if not find_spec(module)]


def boost_seconds(shape: DatasetStats) -> float:
    """A guess at the plain booster's cost, until it has run."""
    rounds = 60 + 1.2 * np.sqrt(shape.rows)
    each = 1e-4 + 4e-6 * shape.columns + (shape.rows * (12 + 1.6 * shape.columns) + 22 * shape.test_rows) * 1e-9
    return float(0.1 + shape.folds * shape.trees * rounds * each * (_leaves(shape) / 16) ** 0.35)


def _leaves(shape: DatasetStats) -> int:
    return int(np.clip(shape.rows / 800, 16, 96))


def _lightgbm(shape: DatasetStats, effort: float, pick: ParamSampler, columns: float, **params: Any) -> Any:
    chosen = {
        "learning_rate": round(0.08 / effort, 4),
        "num_leaves": int(_leaves(shape) * pick(1, 0.4, 0.7, 1.5, 2.5)),
        "min_child_samples": pick(20, 3, 8, 40) if shape.rows > 1500 else pick(8, 3, 15),
        "colsample_bytree": round(max(columns * pick(1, 0.6, 1.3), min(0.8, 2 / shape.columns)), 2),
        "reg_lambda": pick(1, 0.1, 5, 20),
        "path_smooth": pick(5, 0, 20, 50),
        "feature_fraction_bynode": pick(1.0, 0.7),
        "bin_construct_sample_cnt": 50_000 if columns >= 0.6 else 8000,
    }
    return models.LightGBM(**chosen | params)


def _plain(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    rare = {"min_data_per_group": pick(100, 20), "cat_smooth": pick(10, 40), "max_bin": pick(255, 1023)}
    return _lightgbm(shape, effort, pick, 0.6, **rare), [features.Codes(pick(100, 30, 8))]


def _encoded(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    order, most = pick((3, 20), (2, 30), (1, 40), (3, 40)) if shape.rows < 150_000 else pick((2, 12), (1, 30), (2, 20))
    encode = features.TargetEncode(
        order=order, most=most, smoothing=pick(5.0, 1.5, 20.0), counts=pick(True, True, False)
    )
    return _lightgbm(shape, effort, pick, 0.25, max_bin=pick(63, 255)), [encode, features.Codes(8)]


def _arithmetic(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    steps: list[Any] = [features.Arithmetic(most=pick(24, 12, 40)), features.Rotate(pick(6, 0, 12))]
    steps += [features.GroupStats()] if shape.levels and pick(False, False, True) else []
    return _lightgbm(shape, effort, pick, 0.3, extra_trees=pick(False, False, True)), [*steps, features.Codes(30)]


def _neighbours(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    steps = [features.Neighbours(sizes=pick((3, 10, 30), (2, 6, 20), (5, 15, 50)))]
    return _lightgbm(shape, effort, pick, 0.4), [*steps, *pick([], [features.Arithmetic(most=12)]), features.Codes(30)]


def _random_splits(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    params = {"extra_trees": True, "min_child_samples": pick(5, 2, 12), "min_data_per_group": 10}
    params |= {"num_leaves": int(_leaves(shape) * pick(2, 0.5, 1, 4)), "learning_rate": round(0.1 / effort, 4)}
    params |= {"objective": "tweedie"} if shape.skewed and pick(True, False) else {}
    return _lightgbm(shape, effort, pick, 0.7, **params), [features.Codes(200)]


def _on_text(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    steps = pick([], [features.Tfidf(components=24)], [features.Tfidf(most=1000)], [features.Tfidf(components=48)])
    return _lightgbm(shape, effort, pick, 0.5), [*steps, features.Codes(30)]


def _reading(member: ZooEntry, seconds: float, per_row: float) -> ZooEntry:
    """The member with the texts' scores among its columns, at this further cost."""

    def build(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        model, steps = member.build(shape, effort, pick)
        return model, [features.TextScore(alpha=pick(2.0, 1.0, 5.0)), *steps]

    return replace(member, build=build, seconds=member.seconds + seconds, per_row=member.per_row + per_row)


def _shallow(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    depth = pick(3, 2, 4, 5) + 2 * (shape.rows > 50_000)
    params = {
        "colsample_bytree": pick(0.4, 0.25, 0.7),
        "min_child_weight": pick(0.3, 0.01, 3),
        "reg_lambda": pick(1, 8),
    }
    params |= {"max_bin": 1024, "max_cat_to_onehot": pick(4, 32)}
    return models.XGBoost(max_depth=depth, learning_rate=round(0.12 / effort, 4), **params), [features.Codes(100)]


def _catboost(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    params = {"depth": pick(6, 4, 5, 7), "l2_leaf_reg": pick(3, 1, 8), "border_count": pick(128, 254)}
    params |= {"rsm": round(min(1, max(0.15, 10 / shape.columns)), 2), "one_hot_max_size": pick(48, 16)}
    steps = pick(
        [], [features.Arithmetic(most=12)], [features.TargetEncode(order=2, most=12)], [features.Categories(most=8)]
    )
    return models.CatBoost(learning_rate=round(0.13 / effort, 4), **params), steps


def _kernel_steps(shape: DatasetStats) -> list[Any]:
    """Large categories, which one-hot columns cannot cover, enter by their mean target."""
    return [features.TargetEncode(shape.large)] if shape.large else []


def _kernel(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    mixing, decay = pick((0.15, 8.0), (0.1, 0.0), (0.0, 0.0), (0.2, 3.0), (0.25, 25.0))
    params = {"mixing": mixing, "decay": decay, "prior": pick(1.0, 0.3, 2.0), "emphasis": pick(0.25, 0.1, 0.4)}
    params |= {"steps": round(40 * effort**0.4), "batch": round(384 * effort**0.3), "cell": round(2600 * effort**0.6)}
    steps = _kernel_steps(shape) + pick([], [features.Arithmetic(most=8)])
    return models.Kernel(log=shape.skewed and pick(False, True), **params), steps


def _network_steps(shape: DatasetStats) -> float:
    """The optimiser steps of a network at effort 1."""
    return float(np.clip(shape.rows * 10 / _batch(shape), 250, max(900, shape.rows * 4 / _batch(shape))))


def _batch(shape: DatasetStats) -> int:
    return 128 if shape.rows < 6000 else 256 if shape.rows < 60_000 else 1024


def _network(shape: DatasetStats, effort: float, pick: ParamSampler, steps: tuple[Any, ...] = ()) -> Recipe:
    # A network that was still learning at the end gets more epochs; one that overfitted early gets more members.
    reached = (pick.rounds or ROUNDS / 2) / ROUNDS
    members = int(np.clip(round(2 * effort ** (1 - reached) / min(1, 0.4 + 2 * reached)), 1, 12))
    epochs = _network_steps(shape) * _batch(shape) / shape.rows * 2 * effort / members
    params = {"depth": pick(2, 3), "sigma": pick(0.3, 0.1, 1.0), "dropout": pick(0.1, 0.0, 0.2)}
    params |= {"learning_rate": pick(0.007, 0.004, 0.01), "width": 128 if shape.trees < 10 else 256}
    params |= {"frequencies": pick(6, 0, 12), "emphasis": pick(0.3, 0.1, 0.5)}
    network = models.Network(members=members, epochs=round(epochs, 1), batch=_batch(shape), log=shape.skewed, **params)
    return network, list(steps) or pick([features.Arithmetic(most=10)], [features.Arithmetic(most=5)], [])


def _network_on_levels(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    return _network(shape, effort, pick, (features.Categories(most=16),))


def _splines(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    knots = pick(8, 0, 4, 16) if shape.numeric * shape.trees < 1500 else pick(0, 3)
    return models.Linear(knots=knots), [features.Tfidf()] if shape.words else []


def _forest(shape: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    share = round(min(pick(0.5, 0.3, 0.9), 2.5 / np.sqrt(shape.columns)), 2)
    return models.ExtraTrees(n_estimators=round(60 * effort), max_features=share), []


def built_in_zoo(shape: DatasetStats) -> list[ZooEntry]:
    """The members that apply to this data and are installed."""
    fitted, seen = shape.rows * shape.folds * 1e-6, (1.25 * shape.rows + shape.test_rows) * shape.folds * 1e-6
    probes = shape.folds * min(shape.trees, 3) * (0.005 + min(shape.rows, 8000) * shape.columns * 2.5e-7)
    cell = min(shape.rows, 2400)
    kernel = probes + shape.folds * (0.09 + min(shape.width, 320) * 4e-4) + seen * (shape.width * 0.03 + cell * 4e-3)
    kernel += fitted * cell * (0.008 + min(shape.width, 320) * 5e-5) * max(1, shape.rows / 3000) ** 0.19
    each_step = 6e-4 + shape.folds * _batch(shape) * (
        1.3e-6 + 9e-8 * (shape.numeric + 10) + 1e-7 * len(shape.large) + 6e-9 * shape.width
    )
    network = probes + _network_steps(shape) * each_step * (1 if shape.trees < 10 else 2) + 5 * seen
    linear = 0.1 + (fitted + 0.002) * (2 + 0.25 * shape.columns) * shape.trees**0.9
    # Counting the words once, and weighing them in each fold.
    counting = shape.words * seen * (0.1 + 0.8 / shape.folds)
    linear += counting + 0.5 * fitted * shape.words * shape.trees**0.9
    forest = 0.3 + fitted * (12 + 5 * np.sqrt(shape.columns)) * (1 + shape.trees / 8)
    encoding = 2 * probes + seen * min(shape.discrete**2, 50) * (0.06 + 0.05 * min(shape.trees, 4))
    # Boosters grow a tree for each class, and learn little from few rows of each.
    trees = 1 / (1 + (shape.trees / 10) ** 2)
    small = 1 / (1 + shape.rows / 30_000)
    numbers, levels = shape.numeric >= 2, shape.discrete >= 1
    members = [
        ZooEntry("lgb", 5 * trees, _plain, boosts=1),
        ZooEntry(
            "linear", (0.1 + 0.3 * small + 1.5 * bool(shape.words)) / trees**0.5, _splines, linear, efforts=(1, 1)
        ),
        ZooEntry("kernel", 1.8 * small / trees**0.5, _kernel, kernel, efforts=(0.4, 3)),
        ZooEntry("lgb_encoded", 1.3 * trees * levels, _encoded, encoding, 1.3),
        ZooEntry("lgb_arithmetic", 1.0 * trees * numbers, _arithmetic, 4 * probes + 2 * seen, 1.6),
        ZooEntry("lgb_neighbours", 0.45 * trees * numbers, _neighbours, 3 * probes + 20 * seen, 1.1),
        ZooEntry("lgb_text", 4 * trees * bool(shape.words), _on_text, boosts=1.1),
        ZooEntry("lgb_random", 0.3 * trees, _random_splits, boosts=2.2),
        ZooEntry("xgb", 0.25 * trees, _shallow, boosts=1.1),
        ZooEntry("catboost", 0.5 * trees, _catboost, 0.4, 3, extra="catboost"),
        ZooEntry("network", 0.6 / trees**0.5, _network, network, efforts=(0.5, 12), extra="nn"),
        ZooEntry("network_levels", 0.3 * bool(shape.repeating), _network_on_levels, 1.5 * network, 0, (0.5, 4), "nn"),
        ZooEntry("forest", 0.12, _forest, forest, efforts=(0.5, 2)),
    ]
    dense = 1e-6 + 6e-8 * shape.width
    per_row = {"kernel": dense + 8e-6, "lgb_neighbours": 2e-5, "forest": 6e-6}
    per_row |= {"network": 2 * dense, "network_levels": 2 * dense, "linear": dense + 3e-7 * shape.words}
    valid = dict.fromkeys(("linear", "kernel", "forest"), 10 * shape.width)
    valid |= {"network": 4 * shape.width, "network_levels": 4 * (shape.width + 28 * min(shape.repeating, 16))}
    valid |= dict.fromkeys(("lgb_encoded", "lgb_arithmetic"), 4 * (shape.columns + 48))
    members = [replace(m, per_row=per_row.get(m.name, m.per_row), row_bytes=valid.get(m.name, 0)) for m in members]
    if shape.words:
        # The baseline must be quick, and the linear model reads the words themselves.
        scoring = counting + (0.02 * shape.folds + 0.4 * fitted * shape.words) * min(shape.trees, 4)
        members = [m if m.name in ("lgb", "linear") else _reading(m, scoring, 3e-7 * shape.words) for m in members]
    missing = missing_extras()
    return [member for member in members if member.gain and member.extra not in missing]
