"""The zoo for tables with many sparse counts beside a large category, as aggregated side tables make them."""

from dataclasses import replace

from stacker import features, models
from stacker.automl.cost_model import n_leaves
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import ParamSampler, Recipe, ZooEntry

_MIN_COUNTS = 30
# These search among the columns or measure distances in all of them, which many rare ones make slow and no better.
_DEMOTED = ("linear", "lgb_arithmetic", "lgb_distances", "lgb_neighbours", "network", "network_levels", "forest")


def with_pivot_entries(zoo: list[ZooEntry], stats: DatasetStats) -> list[ZooEntry]:
    """The zoo with a booster, a forest and a network that suit such tables, if this is one."""
    if stats.n_counts < _MIN_COUNTS or not stats.large:
        return zoo
    by_name = {entry.name: entry for entry in zoo}
    plain, forest, network = by_name["lgb"], by_name["forest"], by_name["network"]

    def encoded_network(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        return network.build(stats, effort, pick)[0], [features.TargetEncode(stats.large), features.Drop(stats.large)]

    added = [
        replace(plain, name="lgb_sparse", gain=0.5 * plain.gain, build=_sparse_booster, versions=()),
        replace(network, name="network_encoded", gain=1.5, build=encoded_network, versions=()),
        replace(forest, name="forest_log", gain=1.5, build=_log_forest, seconds=1.5 * forest.seconds, versions=()),
    ]
    return [*(replace(entry, gain=0.05 * entry.gain) if entry.name in _DEMOTED else entry for entry in zoo), *added]


def _sparse_booster(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    """Small leaves, since a rare count concerns few rows."""
    steps = [features.TargetEncode(stats.large)] * pick(encoded=(False, True))
    booster = models.LightGBM(
        learning_rate=round(0.07 / effort, 4),
        num_leaves=int(n_leaves(stats) * pick(leaves=(1.5, 0.7, 2.5))),
        colsample_bytree=pick(columns=(0.25, 0.15, 0.4)),
        min_child_samples=pick(leaf_rows=(3, 8)),
        min_child_weight=0.3,
        reg_lambda=pick(reg_lambda=(2, 0.5, 8)),
        subsample=0.9,
        subsample_freq=1,
    )
    return booster, [*steps, features.Codes(30)]


def _log_forest(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    kind = models.RandomForest if pick(best_splits=(False, True)) else models.ExtraTrees
    forest = kind(n_estimators=round(80 * effort), max_features=pick(columns=(0.2, 0.12, 0.3)))
    return forest, [features.TargetEncode(stats.large), features.SignedLog()]
