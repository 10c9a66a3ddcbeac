"""A blend's mean weights, for its members and through inner blends for its models. It reads metadata only."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from stacker.leaderboard.entries import present_names, role_of
from stacker.store import Record, Store, Weights


def _term_means(record: Record) -> dict[str, dict[str, float]]:
    """By target column or class, the mean of each of its terms over the rows; empty if they are unknown."""
    if not record.weights:
        return {}
    if summaries := record.weights.get("summaries"):
        return {target: summary["means"] for target, summary in summaries.items()}
    terms = record.weights["terms"]
    constants = [term for term in terms if term.rpartition(": ")[2] == "constant"]
    if not constants or "meta" not in record.params:
        return {term: {term: 1.0} for term in terms}
    # Format 1 has no summaries. FWLS's other terms are centred, and nothing says how many rows each gate has.
    return {} if role_of(record) == "gated" else {term.rpartition(": ")[0]: {term: 1.0} for term in constants}


def weigh(weights: Weights, terms: dict[str, float] | dict[str, list[float]]) -> np.ndarray:
    """The members' weights where the terms have these values: `(n_members,)`, or `(n_members, n_values)` for lists."""
    return np.array(weights["values"])[:, [*map(weights["terms"].index, terms)]] @ np.array([*terms.values()])


def member_weights(record: Record, target: str | None = None) -> dict[str, float]:
    """Each member's mean weight over the rows, by key; empty if the blend has no linear weights.

    They are those for `target` if it has its own, and otherwise the mean over the target columns or classes.
    """
    if not record.weights or not (means := _term_means(record)):
        return {}
    chosen = [means[target]] if target in means else means.values()
    found = np.mean([weigh(record.weights, terms) for terms in chosen], axis=0)
    return _summed(list(zip(record.members.values(), found.tolist(), strict=True)))


def _summed(pairs: list[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for key, weight in pairs:
        totals[key] += weight
    return dict(totals)


def _heaviest_first(weights: dict[str, float]) -> dict[str, float]:
    return dict(sorted(weights.items(), key=lambda item: -abs(item[1])))


class BlendResolver:
    """Follows a store's blends down to their models, and knows each candidate's present name."""

    def __init__(self, store: Store) -> None:
        self.store, self._record = store, cache(store.record)

    @cached_property
    def _names(self) -> dict[str, str]:
        return present_names(self.store.aliases())

    def name(self, key: str) -> str:
        """What a candidate is called now. A blend recorded its members' names, which others may have taken since."""
        return self._names.get(key, key)

    def members(self, record: Record) -> dict[str, str]:
        """A blend's own members: their keys by their present names."""
        return {self.name(key): key for key in record.members.values()}

    def _down(self, weights: dict[str, float], split: Callable[[Record], dict[str, float]]) -> dict[str, float]:
        """Hand each member's weight on to those that `split` gives for it, until it gives none."""
        pairs = []
        for key, weight in weights.items():
            inner = split(record) if (record := self._record(key)) else {}
            pairs += [(leaf, weight * share) for leaf, share in (self._down(inner, split) or {key: 1.0}).items()]
        return _summed(pairs)

    def mean_weights(self, record: Record) -> dict[str, float]:
        """Each model's mean weight by name, heaviest first. An inner blend without weights stands for its models."""
        weights = self._down(member_weights(record), member_weights)
        return _heaviest_first({self.name(key): weight for key, weight in weights.items()})

    def shares(self, record: Record) -> dict[str, float]:
        """By key and heaviest first, a weight for every model under a blend. One without weights splits equally."""

        def split(blend: Record) -> dict[str, float]:
            return member_weights(blend) or {key: 1 / len(blend.members) for key in blend.members.values()}

        return _heaviest_first(self._down(split(record), split))

    def table(self, record: Record, rename: bool = False) -> Weights | None:
        """A blend's table of weights. If it blends blends, the rows are their models, under their present names.

        Otherwise they have the names that they were blended under, unless it is to `rename` them.
        """
        keys = list(record.members.values())
        inner = [member for member in map(self._record, keys) if member and member_weights(member)]
        if not record.weights or not (inner or rename):
            return record.weights
        targets = {term: target for target, means in _term_means(record).items() for term in means}
        columns = []
        for term, weights in zip(record.weights["terms"], np.transpose(record.weights["values"]), strict=True):
            own = _summed(list(zip(keys, weights.tolist(), strict=True)))
            columns.append(self._down(own, partial(member_weights, target=targets.get(term))))
        values = [[column[key] for column in columns] for key in columns[0]]
        return Weights(members=[*map(self.name, columns[0])], terms=record.weights["terms"], values=values)
