"""The built-in zoo: each entry's model and steps for the data at hand, its cost, and how well it suits the data.

The portfolio then scales those gains and costs, and orders each entry's versions.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stacker import features, models
from stacker.automl.cost_model import CostGuesses, batch_size, n_leaves, network_steps, network_width
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.forecast_zoo import with_forecasters
from stacker.automl.pivot_zoo import with_pivot_entries
from stacker.automl.portfolio import with_portfolio
from stacker.automl.synthetic_zoo import with_synthetic_entries
from stacker.automl.text_zoo import with_text_entries
from stacker.automl.zoo_entry import ParamSampler, Recipe, ZooEntry
from stacker.models.network import ROUNDS

# Among more numbers, periodic embeddings cost more than they gain.
_MAX_EMBEDDED = 36


def built_in_zoo(stats: DatasetStats, is_learnt: bool = True) -> list[ZooEntry]:
    """Every built-in entry. One that does not apply to this data, or is not installed, has no gain.

    `is_learnt` applies the portfolio.
    """
    cost, width = CostGuesses(stats), stats.width
    # Boosters grow a tree for each class, and learn little from few rows of each.
    boosting = 1 / (1 + (stats.outputs / 10) ** 2)
    others, small = boosting**-0.5, 1 / (1 + stats.rows / 30_000)
    numbers, levels = stats.numeric >= 2, stats.discrete >= 1
    # Distances tell most about classes, and in many like columns.
    near = numbers * (1 + (stats.outputs > 2)) * (1 + 2 * stats.are_counts) * (stats.outputs <= 100)
    dense_row = 1e-6 + 6e-8 * width
    dense, encoded = partial(ZooEntry, row_bytes=10 * width), partial(ZooEntry, row_bytes=4 * (stats.columns + 48))
    network = partial(ZooEntry, learner=models.Network, per_row=2 * dense_row)
    zoo = [
        ZooEntry("lgb", boosting, _plain, boosts=1),
        dense("linear", (0.25 + 0.75 * small) * others, _splines, cost.linear, 0, (1, 1), models.Linear, dense_row),
        dense("kernel", small * others, _kernel, cost.kernel, 0, (0.4, 3), models.Kernel, dense_row + 8e-6),
        encoded("lgb_encoded", boosting * levels, _encoded, cost.encoding, boosts=1.3),
        encoded("lgb_arithmetic", boosting * numbers, _arithmetic, cost.arithmetic, boosts=1.6),
        ZooEntry("lgb_neighbours", boosting * numbers, _neighbours, cost.neighbours, boosts=1.1, per_row=2e-5),
        ZooEntry("lgb_random", boosting, _random_splits, boosts=2.2),
        ZooEntry("xgb", boosting, _shallow, boosts=1.1, learner=models.XGBoost),
        ZooEntry("catboost", boosting, _catboost, 0.4, boosts=3, learner=models.CatBoost),
        network("network", others, _network, cost.network, efforts=(0.5, 12), row_bytes=4 * width),
        network(
            "network_levels",
            bool(stats.repeating),
            _network_levels,
            1.5 * cost.network,
            efforts=(0.5, 4),
            row_bytes=4 * (width + 28 * min(stats.repeating, 16)),
        ),
        network(
            "network_distances",
            near * others,
            _network_distances,
            cost.network + cost.distances,
            efforts=(0.5, 8),
            per_row=2 * dense_row + cost.distance_row,
            row_bytes=4 * width + 60 * stats.outputs,
        ),
        dense("lgb_distances", near * boosting, _distances, cost.distances, 0.7, per_row=1.5e-6 + cost.distance_row),
        dense("forest", 1, _forest, cost.forest, efforts=(0.5, 2), learner=models.ExtraTrees, per_row=6e-6),
    ]
    zoo = [with_portfolio(entry, stats) for entry in zoo] if is_learnt else zoo
    zoo = with_synthetic_entries(with_pivot_entries(zoo, stats), stats)
    zoo = with_text_entries(zoo, stats)
    zoo = with_forecasters(zoo, stats, stats.panel) if stats.panel else zoo
    return [entry if _can_run(entry.learner, stats) else replace(entry, gain=0) for entry in zoo]


def _can_run(learner: Any, stats: DatasetStats) -> bool:
    return all(library.is_installed for library in learner.libraries) and (learner.takes_sparse or not stats.is_sparse)


def _lightgbm(stats: DatasetStats, effort: float, pick: ParamSampler, columns: float, **params: Any) -> Any:
    leaf_rows = (20 if stats.rows > 1500 else 8) * pick(leaf_rows=(1, 0.15, 0.4, 2, 4))
    chosen = {
        "learning_rate": round(0.08 / effort, 4),
        "num_leaves": int(n_leaves(stats) * pick(leaves=(1, 0.25, 0.4, 0.7, 1.5, 2.5))),
        "min_child_samples": max(2, round(min(leaf_rows, stats.rows / 10))),
        "colsample_bytree": round(max(columns * pick(columns=(1, 0.35, 0.6, 1.3)), min(0.8, 2 / stats.columns)), 2),
        "reg_lambda": pick(reg_lambda=(1, 0.1, 5, 20)),
        "path_smooth": pick(path_smooth=(5, 0, 20, 50)),
        "feature_fraction_bynode": pick(bynode=(1.0, 0.7, 0.4)),
        "bin_construct_sample_cnt": 50_000 if columns >= 0.6 else 8000,
    }
    return models.LightGBM(**chosen | params)


def _plain(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    params = {"min_data_per_group": pick(min_data_per_group=(100, 20)), "cat_smooth": pick(cat_smooth=(10, 40))}
    params |= {"max_bin": pick(max_bin=(255, 1023))}
    return _lightgbm(stats, effort, pick, 0.6, **params), [features.Codes(pick(codes=(100, 30, 8)))]


def _encoded(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    crosses = ((3, 20), (2, 30), (1, 40), (3, 40)) if stats.rows < 150_000 else ((2, 12), (1, 30), (2, 20))
    (order, most), smoothing = pick(crosses=crosses), pick(smoothing=(5.0, 1.5, 20.0))
    encode = features.TargetEncode(order=order, most=most, smoothing=smoothing, counts=pick(counts=(True, False)))
    params = {"max_bin": pick(max_bin=(63, 255)), "extra_trees": pick(extra_trees=(False, True))}
    return _lightgbm(stats, effort, pick, 0.25, **params), [encode, features.Codes(8)]


def _arithmetic(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    steps: list[Any] = [features.Arithmetic(most=pick(most=(24, 12, 40))), features.Rotate(pick(axes=(6, 0, 12)))]
    steps += [features.GroupStats()] if stats.levels and pick(group_stats=(False, True)) else []
    model = _lightgbm(stats, effort, pick, 0.3, extra_trees=pick(extra_trees=(False, True)))
    return model, [*steps, features.Codes(30)]


def _neighbours(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    steps: list[Any] = [features.Neighbours(sizes=pick(sizes=((3, 10, 30), (2, 6, 20), (5, 15, 50))))]
    steps += [features.Arithmetic(most=12)] if pick(arithmetic=(False, True)) else []
    return _lightgbm(stats, effort, pick, 0.4), [*steps, features.Codes(30)]


def _distance_step(stats: DatasetStats, pick: ParamSampler) -> features.Distances:
    of_counts = ("log", "cosine"), ("scaled", "cosine"), ("log", "cosine", "scaled")
    spaces: Any = pick(spaces=of_counts) if stats.are_counts else ("scaled",)
    return features.Distances(spaces, pick(sizes=((1, 3, 8), (1, 2, 4, 16), (2, 8, 24))))


def _distances(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    step, params = _distance_step(stats, pick), {"max_bin": 63, "extra_trees": pick(extra_trees=(False, True))}
    return _lightgbm(stats, effort, pick, 0.25, **params), [step, features.Codes(30)]


def _random_splits(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    model = _lightgbm(stats, effort, pick, 0.7, extra_trees=True, min_data_per_group=10)
    params = {"num_leaves": 2 * model.params["num_leaves"], "learning_rate": round(0.1 / effort, 4)}
    params |= {"min_child_samples": max(2, model.params["min_child_samples"] // 4)}
    params |= {"objective": "tweedie"} if stats.skewed and pick(tweedie=(True, False)) else {}
    return model.with_params(**params), [features.Codes(200)]


def _shallow(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    params = {
        "max_depth": pick(depth=(3, 2, 4, 5, 7)) + 2 * (stats.rows > 50_000),
        "colsample_bytree": pick(columns=(0.4, 0.25, 0.7)),
        "min_child_weight": pick(min_child_weight=(0.3, 0.01, 3)),
        "reg_lambda": pick(reg_lambda=(1, 8)),
        "max_bin": pick(max_bin=(1024, 256)),
        "max_cat_to_onehot": pick(one_hot=(4, 32)),
    }
    return models.XGBoost(learning_rate=round(0.12 / effort, 4), **params), [features.Codes(100)]


def _catboost(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    params = {
        "depth": pick(depth=(6, 4, 5, 7)),
        "l2_leaf_reg": pick(l2_leaf_reg=(3, 1, 8)),
        "border_count": pick(borders=(128, 254)),
        "rsm": round(min(1, max(0.15, 10 / stats.columns)), 2),
        "one_hot_max_size": pick(one_hot=(48, 16)),
    }
    steps: dict[str, list[Any]] = {
        "none": [],
        "arithmetic": [features.Arithmetic(most=12)],
        "encoded": [features.TargetEncode(order=2, most=12)],
        "categories": [features.Categories(most=8)],
    }
    return models.CatBoost(learning_rate=round(0.13 / effort, 4), **params), steps[pick(steps=list(steps))]


def _kernel(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    mixing, decay = pick(mixing=((0.15, 8.0), (0.1, 0.0), (0.0, 0.0), (0.2, 3.0), (0.25, 25.0)))
    params = {"mixing": mixing, "decay": decay, "prior": pick(prior=(1.0, 0.3, 2.0))}
    params |= {"emphasis": pick(emphasis=(0.25, 0.1, 0.4)), "log": stats.skewed and pick(log=(False, True))}
    params |= {"steps": round(40 * effort**0.4), "batch": round(384 * effort**0.3), "cell": round(2600 * effort**0.6)}
    # Large categories, which one-hot columns cannot cover, enter by their mean target.
    steps: list[Any] = [features.TargetEncode(stats.large)] if stats.large else []
    return models.Kernel(**params), steps + [features.Arithmetic(most=8)] * pick(arithmetic=(False, True))


def _perceptron(stats: DatasetStats, effort: float, pick: ParamSampler, is_embedded: bool) -> models.Network:
    # A network that was still learning at the end gets more epochs; one that overfitted early gets more members.
    reached = (pick.rounds or ROUNDS / 2) / ROUNDS
    members = 2 * effort ** (1 - reached) / min(1, 0.4 + 2 * reached) * pick(members=(1, 2, 0.5))
    members, batch = int(np.clip(round(members), 1, 12)), batch_size(stats)
    return models.Network(
        members=members,
        epochs=round(network_steps(stats) * batch / stats.rows * 2 * effort / members, 1),
        batch=batch,
        log=stats.skewed,
        optimizer="muon",
        width=network_width(stats),
        depth=pick(depth=(2, 3)),
        learning_rate=pick(learning_rate=(0.015, 0.007, 0.03)),
        weight_decay=pick(weight_decay=(0.4, 0.15, 1.0)),
        dropout=pick(dropout=(0.0, 0.1, 0.2)) + 0.1 * stats.are_counts,
        input_dropout=pick(input_dropout=(0.0, 0.05)) + 0.1 * stats.are_counts,
        frequencies=6 if is_embedded != pick(other_embedding=(False, True)) else 0,
        sigma=pick(sigma=(0.3, 0.1, 1.0)),
        emphasis=pick(emphasis=(0.3, 0.1, 0.5)),
    )


def _network(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    most = pick(arithmetic=(10, 5, 0))
    return _perceptron(stats, effort, pick, stats.numeric <= _MAX_EMBEDDED), [
        features.Arithmetic(most=most)
    ] if most else []


def _network_levels(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    is_encoded = pick(encoded=(False, True))
    step = features.TargetEncode(order=2, most=16, counts=True) if is_encoded else features.Categories(most=16)
    return _perceptron(stats, effort, pick, stats.numeric <= _MAX_EMBEDDED), [step]


def _network_distances(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    step, network = _distance_step(stats, pick), _perceptron(stats, effort, pick, is_embedded=False)
    return network.with_params(frequencies=0) if stats.numeric > _MAX_EMBEDDED else network, [step]


def _splines(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    knots = pick(knots=(8, 0, 4, 16) if stats.numeric * stats.outputs < 1500 else (0, 3))
    return models.Linear(knots=knots), []


def _forest(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    share = round(min(pick(columns=(0.5, 0.3, 0.9)), 2.5 / np.sqrt(stats.columns)), 2)
    return models.ExtraTrees(n_estimators=round(60 * effort), max_features=share), []
