"""What to try next, as sentences. Each rests on a figure in the report."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from stacker.core import StackerError
from stacker.report.evidence import Evidence
from stacker.report.snippets import number

# The families that add most to a blend, most promising first.
_FAMILIES = ("LightGBM", "Network", "Kernel", "ExtraTrees", "Linear", "CatBoost", "XGBoost")


def _listed(names: Iterable[str], max_names: int = 3) -> str:
    names = list(names)
    return ", ".join(names[:max_names]) + (f" and {len(names) - max_names} more" if len(names) > max_names else "")


def _blend(evidence: Evidence) -> str | None:
    singles = {name: record for name, record in evidence.records.items() if not record.members and not record.flags}
    offered = {key for record in evidence.blends.values() for key in evidence.resolver.shares(record)}
    left_out = [name for name, record in singles.items() if record.key not in offered]
    if len(singles) < 2 or not left_out:
        return None
    return f"Blend {'again' if offered else 'your models'}. No blend has been offered {_listed(left_out)}."


def _strongest(evidence: Evidence) -> str | None:
    name, gain = next(evidence.contributions.items())
    if gain <= 0:
        return None
    return (
        f"Tune {name}, or train variants of it. It is the model that a blend would miss most: "
        f"{evidence.smooth_metric.name} is {number(gain, 2)} worse without it."
    )


def _segment(evidence: Evidence) -> str | None:
    if (marked := evidence.segments.query("loss_ratio >= 1.25")).empty:
        return None
    worst = marked.iloc[0]
    return (
        f"Look at the rows where {worst.name}. These {worst['rows']:,} have {worst['loss_ratio']:.1f} times the mean "
        f"loss: they may need a feature of their own, or their targets may be noisier."
    )


def _useful(evidence: Evidence) -> str | None:
    if not (columns := evidence.useful_columns[:3]):
        return None
    return f"Build features from {_listed(columns)}, which the score rests on most. comp.try_features judges each idea."


def _useless(evidence: Evidence) -> str | None:
    """The columns whose importance may be nothing, and is surely small beside the largest."""
    table, useful = evidence.importance[0], evidence.useful_columns
    is_small = table["importance"] + 2 * table["error"] < 0.05 * table["importance"].max()
    if not useful or not (columns := [name for name in table.index[is_small][::-1] if name not in useful]):
        return None
    return f"Try dropping {_listed(columns)}. Shuffling {'them' if len(columns) > 1 else 'it'} does no clear harm."


def _families(evidence: Evidence) -> str | None:
    tried = {row["family"] for row in evidence.rows if row["kind"] == "model"}
    if not (missing := [family for family in _FAMILIES if family not in tried][:3]):
        return None
    return f"Try another kind of model: {_listed(missing)}. A new family usually adds more than another of the same."


def _alike(evidence: Evidence) -> str | None:
    correlation = evidence.covariance.correlation.to_numpy()
    if (typical := np.median(correlation[np.triu_indices(len(correlation), 1)])) < 0.95:
        return None
    return f"Look for new features. The members' errors correlate at {typical:.2f}, so they all miss the same rows."


def _unfinished(evidence: Evidence) -> str | None:
    names = [name for name, record in evidence.records.items() if record.cut_short]
    return f"Allow more time. The clock stopped {_listed(names)} early." if names else None


def _trouble(evidence: Evidence) -> str | None:
    """The failed and the flagged. An unscored candidate has a flag but no score, and is neither."""
    flagged = {name for name, record in evidence.records.items() if record.flags}
    names = [
        row["name"] for row in evidence.rows if (row["score"] is None and not row["flags"]) or row["name"] in flagged
    ]
    return f"Check what failed or was flagged: {_listed(names)}. The leaderboard's notes say why." if names else None


def _drift(evidence: Evidence) -> str | None:
    drifted = evidence.drift.query("distance > noise + 0.1").index
    if drifted.empty:
        return None
    return f"Check the drift in {_listed(drifted)}. Test differs from train there, so CV may not carry over."


def _public(evidence: Evidence) -> str | None:
    if len(evidence.public) < 4 or not (agreement := evidence.public.corr("spearman").iloc[0, 1]) < 0.3:
        return None
    return (
        f"Check the folds. CV and public scores rank candidates differently (correlation {agreement:.2f}): "
        "the public set may be small, or the folds may need groups or time order."
    )


def next_steps(evidence: Evidence) -> list[str]:
    """The advice that applies, most pressing first."""
    steps = []
    for rule in (
        _blend,
        _public,
        _drift,
        _trouble,
        _segment,
        _useful,
        _strongest,
        _useless,
        _unfinished,
        _families,
        _alike,
    ):
        with suppress(StackerError):
            steps.append(rule(evidence))
    return list(filter(None, steps))
