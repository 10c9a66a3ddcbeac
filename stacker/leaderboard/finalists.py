"""Two final submissions that hedge each other.

The better of the two counts. So the second is the candidate that raises the expected better score most: one that is
nearly as good as the recommended one, and errs on other rows.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stacker.core import StackerError
from stacker.leaderboard import ranking
from stacker.leaderboard.entries import best_first, current
from stacker.leaderboard.gaps import GapTest, is_sound
from stacker.store import Record, Store

# Below this chance of winning, the second finalist is not called a hedge.
_MIN_CHANCE = 0.02


class _Prospect(NamedTuple):
    """A rival's lead over the first finalist in CV, and the deviation of that lead on the test rows."""

    lead: float
    spread: float

    @property
    def _z(self) -> float:
        """The expected lead, in deviations. A rival is ahead only by luck, or it would be the recommended one."""
        return min(self.lead, 0) / self.spread if self.spread else -math.inf

    @property
    def chance(self) -> float:
        return NormalDist().cdf(self._z)

    @property
    def gain(self) -> float:
        """The expected lead where it is positive: what a second submission adds. Nothing if the spread is unknown."""
        if not 0 < self.spread < math.inf:
            return 0.0
        return max(0.0, self.spread * (self._z * self.chance + NormalDist().pdf(self._z)))


def finalists(store: Store) -> dict[str, str]:
    """The recommended candidate, and the best hedge for it among the unflagged ones: each name with its reason."""
    first, ranked = ranking.recommended(store), best_first(current(store), store)
    test, sign = GapTest(ranked, higher := store.about["greater_is_better"]), 1 if higher else -1
    oof, n_test = store.predictions(ranked[first].key, "oof"), len(store.predictions(ranked[first].key, "test"))
    # The gap is uncertain from the luck of the validation rows, and then again from that of the test rows.
    widening = math.sqrt(1 + np.isfinite(oof[:, 0]).sum() / n_test) if n_test else 1.0
    prospects = {}
    for name, record in ranked.items():
        if is_sound(record) and record.key != ranked[first].key:
            gap = test.compare((name, first), record, ranked[first])
            prospects[name] = _Prospect(sign * gap.difference, gap.error * widening)
    by_gain = sorted(prospects, key=lambda name: (-prospects[name].gain, prospects[name].spread == 0))
    second = next((name for name in by_gain if not _are_twins(store, ranked[first], ranked[name])), "")
    if not second:
        raise StackerError(f"It takes two different candidates to hedge, and there is only {first}. Train another.")
    why_first = next(row["reason"] for row in ranking.leaderboard(store) if row["recommended"])
    why_first = why_first or f"{first} has the best CV score, and is recommended."
    return {first: why_first, second: _why_second(second, first, prospects[second])}


def _are_twins(store: Store, first: Record, second: Record) -> bool:
    """Whether two candidates predict the same, as a blend does that gives one member all the weight."""
    a, b = (store.predictions(record.key, "oof") for record in (first, second))
    return bool(np.nanmax(np.abs(a - b)) <= 1e-5 * np.nanstd(a))


def _why_second(name: str, first: str, prospect: _Prospect) -> str:
    standing = f"{abs(prospect.lead):.2g} {'ahead of' if prospect.lead > 0 else 'behind'} {first} in CV"
    standing = standing if prospect.lead else f"level with {first} in CV"
    if math.isinf(prospect.spread):
        return f"{name} is the best of the rest, {standing}. There are too few rows to judge how they differ."
    if prospect.chance < _MIN_CHANCE:
        return f"{name} is the best hedge there is, but a weak one: it is {standing}, and is unlikely to beat it."
    return (
        f"{name} is the best hedge. It is {standing} and its errors differ, so on the test rows their gap may move "
        f"by {prospect.spread:.2g} either way. Its chance of winning is about {prospect.chance:.0%}."
    )
