"""Reading a blend's stored members x terms table."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from stacker.leaderboard.entries import role_of
from stacker.store import Record

# A standardised meta-feature is followed this many deviations either side of its mean.
_SPAN = np.array([-2.0, 2.0])


class TargetWeights(NamedTuple):
    """The weights for one target column.

    constant : `(n_members,)`
    profiles : for each meta-feature, some of its values and what it adds to the weights there, `(n_members, n_values)`
    """

    constant: np.ndarray
    profiles: dict[str, tuple[np.ndarray, np.ndarray]]

    @property
    def typical(self) -> np.ndarray:
        """The weights midway along every meta-feature."""
        return self.constant + sum(added.mean(axis=1) for _, added in self.profiles.values())


def weights_by_target(record: Record) -> dict[str, TargetWeights]:
    """A blend's weights by target column, or by "" if all share them. A column's terms are "NAME: term"."""
    assert record.weights
    table = dict(zip(record.weights["terms"], np.array(record.weights["values"], dtype=float).T, strict=True))
    if "constant" in table:
        return {"": _target_weights(table, role_of(record))}
    found, targets = {}, [term.removesuffix(": constant") for term in table if term.endswith(": constant")]
    for target in targets:
        own = [term for term in table if term.startswith(f"{target}: ")]
        found[target] = _target_weights({term[len(target) + 2 :]: table.pop(term) for term in own}, role_of(record))
    return found | {term: TargetWeights(weights, {}) for term, weights in table.items()}


def _target_weights(table: dict[str, np.ndarray], role: str) -> TargetWeights:
    constant = table.pop("constant")
    if role != "gated":
        return TargetWeights(constant, {name: (_SPAN, np.outer(slopes, _SPAN)) for name, slopes in table.items()})
    gates: dict[str, dict[float, np.ndarray]] = defaultdict(dict)
    for term, heights in table.items():
        name, _, knot = term.rpartition(" at ")
        gates[name][float(knot)] = heights
    return TargetWeights(constant, {n: (np.array([*at]), np.array([*at.values()]).T) for n, at in gates.items()})


def typical_weights(record: Record) -> dict[str, float]:
    """One weight for each member, averaged over target columns, largest first; equal if the blend has none."""
    if not record.weights:
        return dict.fromkeys(record.members, 1 / max(len(record.members), 1))
    weights = np.mean([own.typical for own in weights_by_target(record).values()], axis=0).tolist()
    return dict(sorted(zip(record.weights["members"], weights, strict=True), key=lambda item: -abs(item[1])))
