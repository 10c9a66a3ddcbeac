"""The values that a fitted blend's terms take on the training rows. They turn its table into real weights."""

from typing import TypedDict

import numpy as np

from stacker.blends.blend_data import BlendInputs, Members, Rule, thin
from stacker.blends.fitted import Fitted, PerTargetRule
from stacker.blends.linear import LinearRule
from stacker.core import Table

_MAX_ROWS, _MAX_BINS = 100_000, 12


class TermCurve(TypedDict):
    """Rows in bins along one meta-feature: each bin's median of it, and each term's mean in each bin."""

    points: list[float]
    means: dict[str, list[float]]


class TermSummary(TypedDict):
    """For one target: each term's mean over the rows, and a curve for each meta-feature."""

    means: dict[str, float]
    curves: dict[str, TermCurve]


def summarise_terms(
    fitted: Fitted, members: Members, meta: Table | None, table: Table | None, rows: np.ndarray
) -> dict[str, TermSummary]:
    """A summary for each target column, or under "" if all share their weights; none if no weight varies by row."""
    inputs, rows = BlendInputs(members, meta, table, fitted.space), thin(rows, _MAX_ROWS)
    if not isinstance(rule := fitted.rule, PerTargetRule):
        found = {"": _summary(rule, list(rule.terms), inputs, rows)}
    else:
        names, found = iter(rule.terms), {}
        for i, (target, own) in enumerate(rule.rules.items()):
            found[target] = _summary(own, [next(names) for _ in own.terms], inputs.column(i), rows)
    return found if any(summary["curves"] for summary in found.values()) else {}


def _summary(rule: Rule, names: list[str], inputs: BlendInputs, rows: np.ndarray) -> TermSummary:
    rule = getattr(rule, "rule", rule)  # Under a relative error, a rule may be wrapped in one that adds exact zeros.
    if not isinstance(rule, LinearRule) or not rule.factors.features:
        return TermSummary(means=dict.fromkeys(names, 1.0), curves={})
    terms, curves = dict(zip(names, rule.factors(inputs, rows), strict=True)), {}
    for feature in rule.factors.features:
        # A gate's terms are named "FEATURE at KNOT".
        name = feature.names[0].rpartition(" at ")[0] if len(feature.names) > 1 else feature.names[0]
        curves[name] = _curve(feature.read(inputs, rows), terms)
    return TermSummary(means={name: float(term.mean()) for name, term in terms.items()}, curves=curves)


def _curve(values: np.ndarray, terms: dict[str, np.ndarray]) -> TermCurve:
    """A bin for each value if there are few, and otherwise bins of equally many rows."""
    known = np.flatnonzero(np.isfinite(values))
    if len(edges := np.unique(values[known])) > _MAX_BINS:
        edges = np.quantile(values[known], np.linspace(0, 1, _MAX_BINS + 1)[1:])
    positions = edges.searchsorted(values[known])
    bins = [known[positions == position] for position in np.unique(positions)]
    return TermCurve(
        points=[float(np.median(values[rows])) for rows in bins],
        means={name: [float(term[rows].mean()) for rows in bins] for name, term in terms.items()},
    )
