"""What original data adds to the zoo, and the entries for tables that were generated from it, as Playground's are.

A generator reuses the original's exact values, so a number also says which original rows it came from.
"""

from dataclasses import replace

from stacker import features, models
from stacker.automl.cost_model import CostGuesses, n_leaves
from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo_entry import ParamSampler, Recipe, ZooEntry

# Trees gain most from the original's rows, and the other learners from its statistics.
_BY_STATS = ("linear", "kernel", "network", "lgb_arithmetic")
# The original may add this many rows, or twice a fold's own if that is more.
_MAX_ADDED_ROWS = 20_000


def with_synthetic_entries(zoo: list[ZooEntry], stats: DatasetStats) -> list[ZooEntry]:
    """The zoo with entries that encode exact values. All but the baseline use the original, if it agrees with train.

    An original that does not agree gets one entry, so that it costs little if it is as useless as it looks.
    """
    by_name, agrees = {entry.name: entry for entry in zoo}, stats.original_agrees
    plain, encoded, levels = by_name["lgb"], by_name["lgb_encoded"], by_name["network_levels"]
    values = replace(
        encoded,
        name="lgb_values",
        gain=plain.gain * bool(stats.repeating) * (0.6 if agrees else 0.04),
        build=_values,
        versions=(),
    )
    network = _on_encoded_values(by_name["network"], stats, agrees * bool(levels.gain))
    gain = plain.gain * bool(stats.original_rows) * (0.25 if agrees else 0.05)
    rows = _using_original(replace(plain, name="lgb_original", gain=gain), stats, ("rows", "stats"))
    others = [*(entry for entry in zoo if entry is not plain), values, network]
    if agrees:
        others = [_using_original(entry, stats, _ways(entry)) for entry in others]
    return [plain, *others, rows]


def _ways(entry: ZooEntry) -> tuple[str, ...]:
    return ("stats", "rows", "none") if entry.name.startswith(_BY_STATS) else ("rows", "stats", "none")


def _max_added(stats: DatasetStats) -> int:
    return max(_MAX_ADDED_ROWS, 2 * int(stats.rows))


def _using_original(entry: ZooEntry, stats: DatasetStats, ways: tuple[str, ...]) -> ZooEntry:
    """The entry with the original's "rows", its "stats" or "none" of it, at the cost of the first of these ways."""

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        model, steps = entry.build(stats, effort, pick)
        if (way := pick(original=ways)) == "rows":
            return models.ExtraRows(model, weight=pick(original_weight=(1.0, 0.5, 2.0)), most=_max_added(stats)), steps
        return models.OriginalStats(model) if way == "stats" else model, steps

    if ways[0] == "rows":
        more = 1 + min(stats.original_rows, _max_added(stats)) / stats.rows
        seconds, boosts = entry.seconds * more, entry.boosts * more**0.7
        return replace(entry, build=build, seconds=seconds, boosts=boosts, row_bytes=entry.row_bytes * more)
    per_row = 1e-6 * (1 + 1.5 * stats.outputs)
    seconds = 1.4 * entry.seconds + 0.2 * stats.outputs + per_row * (stats.rows * stats.folds + stats.n_predicted)
    row_bytes = entry.row_bytes + 8 * (12 * (1 + min(stats.outputs, 4)) + stats.outputs)
    return replace(entry, build=build, seconds=seconds, per_row=entry.per_row + per_row, row_bytes=row_bytes)


def _values(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
    """Small trees on few columns each, since the encodings of a column are much alike."""
    smoothing = pick(smoothing=(5.0, 1.5, 15.0))
    encode = features.TargetEncode(most=16, smoothing=smoothing, counts=True, residuals=pick(residuals=(True, False)))
    model = models.LightGBM(
        learning_rate=round(0.08 / effort, 4),
        num_leaves=max(8, int(n_leaves(stats) * pick(leaves=(0.4, 0.25, 0.7)))),
        colsample_bytree=pick(columns=(0.25, 0.15, 0.4)),
        min_child_samples=pick(leaf_rows=(20, 8, 50)) if stats.rows > 1500 else 5,
        reg_lambda=pick(reg_lambda=(5, 1, 20)),
        max_bin=pick(max_bin=(255, 1023)),
    )
    return model, [encode, features.Codes(8)]


def _on_encoded_values(network: ZooEntry, stats: DatasetStats, share: float) -> ZooEntry:
    """The network on target and count encodings, with this share of the network's gain."""

    def build(stats: DatasetStats, effort: float, pick: ParamSampler) -> Recipe:
        encode = features.TargetEncode(most=12, counts=True, residuals=pick(residuals=(False, True)))
        return network.build(stats, effort, pick)[0], [encode]

    seconds, row_bytes = 1.7 * network.seconds + CostGuesses(stats).encoding / 3, network.row_bytes + 400
    return replace(
        network,
        name="network_values",
        gain=share * max(network.gain, 1.5),
        build=build,
        seconds=seconds,
        row_bytes=row_bytes,
    )
