"""Blends under metrics that judge an error relative to the target, such as MAPE and SMAPE."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stacker.blends.blend_data import BlendData, BlendInputs, Rule, WeightedSum, thin
from stacker.core import Target

_MAX_ROWS = 20_000


def reweighted(data: BlendData) -> BlendData:
    """Weight the rows so that their absolute or squared error becomes a relative one. Zero targets get no weight."""
    sizes, probe = np.abs(data.target.values[:, 0]), Target(data.task, np.geomspace(10, 10_000, 60)[:, None])
    exact, double, half = (data.loss(probe, factor * probe.values) for factor in (1, 2, 0.5))
    if double - exact < 1.5 * (half - exact):  # Like SMAPE, it divides by the prediction too.
        for rows in data.inputs.chunks(data.rows(range(len(data.subfolds)))):
            sizes[rows] += np.abs(np.median(data.inputs.block(rows)[:, 0], axis=0)) * (sizes[rows] > 0)
    weight = np.divide(np.abs(data.sample).mean() or 1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    weight = weight ** (1 if data.metric.absolute else 2) * data.weight(np.arange(len(sizes)))
    return replace(data, target=replace(data.target, weight=weight))


def best_on_metric(data: BlendData, rows: np.ndarray, rule: Rule) -> Rule:
    """The best on these rows of: the rule, the rule with exact zeros, and the best member.

    The rule minimised only a stand-in for the metric, and on a target of 0 SMAPE accepts nothing but 0.
    """
    target, best = data.target.take(rows := thin(rows, _MAX_ROWS)), data.best_member(rows)
    blended, member = rule.predict_all(data.inputs, rows), data.inputs.member(best, rows)
    losses = {rule: data.loss(target, blended)}
    losses[WeightedSum(data.task, np.eye(data.n_members)[best])] = data.loss(target, member)
    for cut in () if target.values.all() else np.unique([0, *np.quantile(np.abs(blended), np.linspace(0, 1, 21))]):
        losses[_ZeroedRule(rule, cut, [])] = data.loss(target, _zeroed(blended, cut, []))
        losses[_ZeroedRule(rule, cut, [best])] = data.loss(target, _zeroed(blended, cut, [member]))
    return min(losses, key=losses.__getitem__)


def _zeroed(blended: np.ndarray, cut: float, gates: list[np.ndarray]) -> np.ndarray:
    return np.where(np.any([np.abs(blended) < cut, *(gate == 0 for gate in gates)], axis=0), 0.0, blended)


@dataclass(frozen=True, eq=False)
class _ZeroedRule(Rule):
    """Predicts 0 where `rule` is nearer to it than `cut`, and where a member in `gate` predicts 0."""

    rule: Rule
    cut: float
    gate: list[int]

    @property
    def used(self) -> list[int] | None:
        return None if self.rule.used is None else sorted({*self.rule.used, *self.gate})

    @property
    def terms(self) -> dict[str, np.ndarray]:
        return self.rule.terms

    @property
    def details(self) -> dict[str, Any]:
        return self.rule.details | {"zero_below": float(self.cut)}

    def predict(self, inputs: BlendInputs, rows: np.ndarray) -> np.ndarray:
        return _zeroed(self.rule.predict(inputs, rows), self.cut, [inputs.member(t, rows) for t in self.gate])
