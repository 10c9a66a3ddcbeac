"""The built-in zoo: each entry's model and steps for the data at hand, its cost, and what it is expected to add.

`experiments/portfolio.py` measures the gains and costs from stored runs.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stacker import features, models
from stacker.automl.cost_model import CostGuesses, batch_size, n_leaves, network_steps
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.synthetic_zoo import with_synthetic_entries
from stacker.automl.zoo_entry import ParamSampler, Recipe, ZooEntry
from stacker.models.network import ROUNDS


def built_in_zoo(stats: DatasetStats) -> list[ZooEntry]:
    """Every built-in entry. One that does not apply to this data, or is not installed, has no gain."""
    cost, width = CostGuesses(stats), stats.width
    # Boosters grow a tree for each class, and learn little from few rows of each.
    boosting = 1 / (1 + (stats.outputs / 10) ** 2)
    others, small = boosting**-0.5, 1 / (1 + stats.rows / 30_000)
    numbers, levels, text = stats.numeric >= 2, stats.discrete >= 1, bool(stats.words)
    dense_row = 1e-6 + 6e-8 * width
    dense, encoded = partial(ZooEntry, row_bytes=10 * width), partial(ZooEntry, row_bytes=4 * (stats.columns + 48))
    network = partial(ZooEntry, learner=models.Network, per_row=2 * dense_row)
    zoo = [
        # The baseline must be quick, and the linear model reads the words themselves.
        ZooEntry("lgb", 5 * boosting, _plain, boosts=1, scores_text=False),
        dense(
            "linear",
            (0.1 + 0.3 * small + 1.5 * text) * others,
            _splines,
            cost.linear,
            efforts=(1, 1),
            learner=models.Linear,
            per_row=dense_row + 3e-7 * stats.words,
            scores_text=False,
        ),
        dense("kernel", 1.8 * small * others, _kernel, cost.kernel, 0, (0.4, 3), models.Kernel, dense_row + 8e-6),
        encoded("lgb_encoded", 1.3 * boosting * levels, _encoded, cost.encoding, boosts=1.3),
        encoded("lgb_arithmetic", boosting * numbers, _arithmetic, cost.arithmetic, boosts=1.6),
        ZooEntry("lgb_neighbours", 0.45 * boosting * numbers, _neighbours, cost.neighbours, boosts=1.1, per_row=2e-5),
        ZooEntry("lgb_text", 4 * boosting * text, _on_text, boosts=1.1),
        ZooEntry("lgb_random", 0.3 * boosting, _random_splits, boosts=2.2),
        ZooEntry("xgb", 0.25 * boosting, _shallow, boosts=1.1, learner=models.XGBoost),
        ZooEntry("catboost", 0.5 * boosting, _catboost, 0.4, boosts=3, learner=models.CatBoost),
        network("network", 0.6 * others, _network, cost.network, efforts=(0.5, 12), row_bytes=4 * width),
        network(
            "network_levels",
            0.3 * bool(stats.repeating),
            partial(_network, steps=(features.Categories(most=16),)),
            1.5 * cost.network,
            efforts=(0.5, 4),
            row_bytes=4 * (width + 28 * min(stats.repeating, 16)),
        ),
        dense("forest", 0.12, _forest, cost.forest, efforts=(0.5, 2), learner=models.ExtraTrees, per_row=6e-6),
    ]
    zoo = with_synthetic_entries(zoo, stats)
    zoo = [_scoring_text(entry, cost.text_score, stats.words) if text and entry.scores_text else entry for entry in zoo]
    return [entry if _can_run(entry.learner, stats) else replace(entry, gain=0) for entry in zoo]


def _can_run(learner: Any, stats: DatasetStats) -> bool:
    return all(library.is_installed for library in learner.libraries) and (learner.takes_sparse or not stats.is_sparse)


def _scoring_text(entry: ZooEntry, seconds: float, words: float) -> ZooEntry:
    """The entry with a `TextScore` step in front, and that step's cost."""

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        model, steps = entry.build(stats, effort, pick)
        return model, [features.TextScore(alpha=pick(2.0, 1.0, 5.0)), *steps]

    return replace(entry, build=build, seconds=entry.seconds + seconds, per_row=entry.per_row + 3e-7 * words)


def _lightgbm(stats: DatasetStats, effort: float, pick: ParamSampler, columns: float, **params: Any) -> Any:
    chosen = {
        "learning_rate": round(0.08 / effort, 4),
        "num_leaves": int(n_leaves(stats) * pick(1, 0.4, 0.7, 1.5, 2.5)),
        "min_child_samples": pick(20, 3, 8, 40) if stats.rows > 1500 else pick(8, 3, 15),
        "colsample_bytree": round(max(columns * pick(1, 0.6, 1.3), min(0.8, 2 / stats.columns)), 2),
        "reg_lambda": pick(1, 0.1, 5, 20),
        "path_smooth": pick(5, 0, 20, 50),
        "feature_fraction_bynode": pick(1.0, 0.7),
        "bin_construct_sample_cnt": 50_000 if columns >= 0.6 else 8000,
    }
    return models.LightGBM(**chosen | params)


def _plain(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    rare = {"min_data_per_group": pick(100, 20), "cat_smooth": pick(10, 40), "max_bin": pick(255, 1023)}
    return _lightgbm(stats, effort, pick, 0.6, **rare), [features.Codes(pick(100, 30, 8))]


def _encoded(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    order, most = pick((3, 20), (2, 30), (1, 40), (3, 40)) if stats.rows < 150_000 else pick((2, 12), (1, 30), (2, 20))
    smoothing, counts = pick(5.0, 1.5, 20.0), pick(True, True, False)
    encode = features.TargetEncode(order=order, most=most, smoothing=smoothing, counts=counts)
    return _lightgbm(stats, effort, pick, 0.25, max_bin=pick(63, 255)), [encode, features.Codes(8)]


def _arithmetic(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    steps: list[Any] = [features.Arithmetic(most=pick(24, 12, 40)), features.Rotate(pick(6, 0, 12))]
    steps += [features.GroupStats()] if stats.levels and pick(False, False, True) else []
    return _lightgbm(stats, effort, pick, 0.3, extra_trees=pick(False, False, True)), [*steps, features.Codes(30)]


def _neighbours(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    steps = [features.Neighbours(sizes=pick((3, 10, 30), (2, 6, 20), (5, 15, 50)))]
    return _lightgbm(stats, effort, pick, 0.4), [*steps, *pick([], [features.Arithmetic(most=12)]), features.Codes(30)]


def _random_splits(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    params = {"extra_trees": True, "min_child_samples": pick(5, 2, 12), "min_data_per_group": 10}
    params |= {"num_leaves": int(n_leaves(stats) * pick(2, 0.5, 1, 4)), "learning_rate": round(0.1 / effort, 4)}
    params |= {"objective": "tweedie"} if stats.skewed and pick(True, False) else {}
    return _lightgbm(stats, effort, pick, 0.7, **params), [features.Codes(200)]


def _on_text(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    steps = pick([], [features.Tfidf(components=24)], [features.Tfidf(most=1000)], [features.Tfidf(components=48)])
    return _lightgbm(stats, effort, pick, 0.5), [*steps, features.Codes(30)]


def _shallow(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    depth = pick(3, 2, 4, 5) + 2 * (stats.rows > 50_000)
    params = {"colsample_bytree": pick(0.4, 0.25, 0.7), "min_child_weight": pick(0.3, 0.01, 3)}
    params |= {"reg_lambda": pick(1, 8), "max_bin": 1024, "max_cat_to_onehot": pick(4, 32)}
    return models.XGBoost(max_depth=depth, learning_rate=round(0.12 / effort, 4), **params), [features.Codes(100)]


def _catboost(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    params = {"depth": pick(6, 4, 5, 7), "l2_leaf_reg": pick(3, 1, 8), "border_count": pick(128, 254)}
    params |= {"rsm": round(min(1, max(0.15, 10 / stats.columns)), 2), "one_hot_max_size": pick(48, 16)}
    steps = pick(
        [], [features.Arithmetic(most=12)], [features.TargetEncode(order=2, most=12)], [features.Categories(most=8)]
    )
    return models.CatBoost(learning_rate=round(0.13 / effort, 4), **params), steps


def _kernel(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    mixing, decay = pick((0.15, 8.0), (0.1, 0.0), (0.0, 0.0), (0.2, 3.0), (0.25, 25.0))
    params = {"mixing": mixing, "decay": decay, "prior": pick(1.0, 0.3, 2.0), "emphasis": pick(0.25, 0.1, 0.4)}
    params |= {"steps": round(40 * effort**0.4), "batch": round(384 * effort**0.3), "cell": round(2600 * effort**0.6)}
    # Large categories, which one-hot columns cannot cover, enter by their mean target.
    steps = ([features.TargetEncode(stats.large)] if stats.large else []) + pick([], [features.Arithmetic(most=8)])
    return models.Kernel(log=stats.skewed and pick(False, True), **params), steps


def _network(stats: DatasetStats, effort: float, pick: ParamSampler, steps: tuple[Any, ...] = ()) -> Recipe:
    # A network that was still learning at the end gets more epochs; one that overfitted early gets more members.
    reached = (pick.rounds or ROUNDS / 2) / ROUNDS
    members = int(np.clip(round(2 * effort ** (1 - reached) / min(1, 0.4 + 2 * reached)), 1, 12))
    batch = batch_size(stats)
    epochs = network_steps(stats) * batch / stats.rows * 2 * effort / members
    params = {"depth": pick(2, 3), "sigma": pick(0.3, 0.1, 1.0), "dropout": pick(0.1, 0.0, 0.2)}
    params |= {"learning_rate": pick(0.007, 0.004, 0.01), "width": 128 if stats.outputs < 10 else 256}
    params |= {"frequencies": pick(6, 0, 12), "emphasis": pick(0.3, 0.1, 0.5)}
    network = models.Network(members=members, epochs=round(epochs, 1), batch=batch, log=stats.skewed, **params)
    return network, list(steps) or pick([features.Arithmetic(most=10)], [features.Arithmetic(most=5)], [])


def _splines(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    knots = pick(8, 0, 4, 16) if stats.numeric * stats.outputs < 1500 else pick(0, 3)
    return models.Linear(knots=knots), [features.Tfidf()] if stats.words else []


def _forest(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    share = round(min(pick(0.5, 0.3, 0.9), 2.5 / np.sqrt(stats.columns)), 2)
    return models.ExtraTrees(n_estimators=round(60 * effort), max_features=share), []
