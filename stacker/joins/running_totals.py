"""Totals over each row's records, up to the row's time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from stacker.data.key_codes import pick

Total = Literal["sum", "min", "max"]
_REDUCERS: dict[Total, np.ufunc] = {"sum": np.add, "min": np.fmin, "max": np.fmax}


@dataclass(frozen=True, eq=False)
class Viewers:
    """The rows that look at records. Each sees those of its group (-1: none), and with `times` only earlier ones.

    `sees_same_time` is whether a record of the very same time counts as earlier.
    """

    groups: np.ndarray
    times: np.ndarray | None = None
    sees_same_time: bool = True


@dataclass(frozen=True)
class Positions:
    """Numbers records by group and then by time, so that a viewer sees its group's records up to one position."""

    times: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, times: np.ndarray | None) -> tuple["Positions", np.ndarray]:
        """The numbering, and the position of each of these records. Records without `times` are always seen."""
        ranks, known = (0, np.array([-np.inf])) if times is None else pd.factorize(times, sort=True)
        return (numbering := cls(known)), groups * numbering.span + ranks + 1

    @property
    def span(self) -> int:
        """The positions that a group takes. No record has the first of them."""
        return len(self.times) + 1

    def limits(self, viewers: Viewers, before: float = 0.0) -> np.ndarray:
        """The last position that each viewer sees, or would have seen so long `before`."""
        times = np.full(len(viewers.groups), np.nan) if viewers.times is None else viewers.times - before
        is_timed = len(self.times) and self.times[0] > -np.inf
        side: Literal["left", "right"] = "right" if viewers.sees_same_time or not is_timed else "left"
        ranks = np.searchsorted(self.times, np.nan_to_num(times, nan=-np.inf), side)
        return np.where(viewers.groups < 0, 0, viewers.groups * self.span + ranks)


class RunningTotals:
    """Records sorted by `positions`, as seen up to some `limits`.

    A total runs within one group only, so it does not depend on other groups, other viewers or later records.
    """

    def __init__(self, positions: np.ndarray, span: int, limits: np.ndarray) -> None:
        self._starts = np.flatnonzero(np.diff(positions, prepend=-1))
        moments = positions[self._starts]
        groups = moments // span
        codes = np.cumsum(np.diff(groups, prepend=-1) > 0) - 1
        # Totals need to run on only where a group has several moments.
        is_running = len(codes) and codes[-1] + 1 < len(codes)
        self._by_group = pd.Categorical.from_codes(codes, pd.RangeIndex(codes[-1] + 1)) if is_running else None
        last = np.searchsorted(moments, limits, "right") - 1
        self._last = np.where(pick(groups, last, -1) == limits // span, last, -1)

    def total(self, values: np.ndarray, how: Total = "sum") -> np.ndarray:
        """For each limit, the total of the values that it sees. Without any, a sum is 0 and an extreme NaN."""
        by_moment = self._by_moment(values, how)
        if self._by_group is not None:
            filled = np.where(np.isnan(by_moment), np.inf if how == "min" else -np.inf, by_moment)
            by_moment = pd.Series(filled).groupby(self._by_group, observed=False).transform(f"cum{how}").to_numpy()
        totals = pick(by_moment, self._last, 0 if how == "sum" else np.nan)
        return np.where(np.isinf(totals), np.nan, totals)

    def latest(self, values: np.ndarray) -> np.ndarray:
        """For each limit, the mean of the values at the last time that it sees."""
        with np.errstate(invalid="ignore"):
            means = self._by_moment(values, "sum") / self._by_moment(~np.isnan(values), "sum")
        return pick(means, self._last, np.nan)

    def _by_moment(self, values: np.ndarray, how: Total) -> np.ndarray:
        values = np.where(np.isnan(values), 0.0, values) if how == "sum" else values
        return np.asarray(_REDUCERS[how].reduceat(values, self._starts))
