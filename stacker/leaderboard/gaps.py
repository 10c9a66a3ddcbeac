"""The one test of whether a gap between two scores is real. It reads metadata only.

The recommendation, `Competition.compare` and the report all ask `GapTest`, so they cannot disagree.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from stacker.core import StackerError
from stacker.store import Record

# How often any of a kind's equally good candidates may be called different.
_FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Comparison:
    """The gap between two candidates' scores.

    Attributes
    ----------
    difference : float
        The first one's score less the second's.
    error : float
        The paired standard error of the difference; infinite if it cannot be estimated.
    ahead : str
        The name of the one with the better score.
    margin : float
        The largest difference that luck could explain, given how many candidates there are to pick from.
    """

    difference: float
    error: float
    ahead: str
    margin: float

    @property
    def is_clear(self) -> bool:
        """Whether the difference is beyond the margin."""
        return abs(self.difference) > self.margin

    def __str__(self) -> str:
        verdict = "more than noise" if self.is_clear else "within noise"
        return f"{self.ahead} is ahead by {abs(self.difference):.3g} ± {self.error:.2g}, which is {verdict}"


class GapTest:
    """A paired t-test on two candidates' block scores, corrected for the number of `candidates` on the leaderboard."""

    def __init__(self, candidates: Mapping[str, Record], greater_is_better: bool) -> None:
        self._greater_is_better = greater_is_better
        self._rivals = Counter(record.kind == "blend" for record in candidates.values() if is_sound(record))

    def compare(self, names: tuple[str, str], first: Record, second: Record) -> Comparison:
        """Judge the gap between two records, which go by `names`."""
        if first.score is None or second.score is None:
            name, record = (names[0], first) if first.score is None else (names[1], second)
            raise StackerError(
                f"{name!r} {'failed' if record.error else 'is unscored'}, so it has no score to compare."
            )
        difference = first.score - second.score
        name, leader = (names[0], first) if (difference >= 0) == self._greater_is_better else (names[1], second)
        # Folds serve where the metric is undefined on most blocks, and for format 1, which has no block scores.
        by_fold = _gaps(first.fold_scores, second.fold_scores)
        error = standard_error(gaps := max(by_fold, _gaps(first.block_scores, second.block_scores), key=len))
        if len(by_fold) > 1 and len(gaps) <= 2 * len(by_fold):  # Halves of one time fold share their luck.
            error = max(error, standard_error(by_fold))
        if math.isinf(error):
            return Comparison(difference, error, name, math.inf)
        rivals = max(self._rivals[leader.kind == "blend"], 1)
        if first.block_scores and second.block_scores:
            critical = t_quantile(1 - _FALSE_ALARMS / 2 / rivals, len(gaps) - 1)
        else:  # Format 1's own threshold, so that its workspaces keep their recommendation.
            critical = (1.5 + 0.75 * math.log(rivals)) * 1.5
        # The test is of the blocks' mean gap. Under a metric that is no mean of rows, the pooled gap differs from it.
        pooling = abs(difference) - math.copysign(1, difference) * fmean(gaps)
        return Comparison(difference, error, name, max(critical * error + pooling, 0))


def is_sound(record: Record) -> bool:
    """Whether a candidate finished and has no flag."""
    return record.score is not None and not record.flags


def _gaps(first: Sequence[float | None], second: Sequence[float | None]) -> list[float]:
    return [a - b for a, b in zip(first, second, strict=False) if a is not None and b is not None]


def deviation(values: Sequence[float]) -> float:
    """The population standard deviation. `statistics.pstdev` is exact, and too slow for a long leaderboard."""
    return math.dist(values, [fmean(values)] * len(values)) / math.sqrt(len(values))


def standard_error(scores: Sequence[float | None]) -> float:
    """The standard error of the defined scores' mean; infinite if there are fewer than two."""
    values = [score for score in scores if score is not None]
    return deviation(values) / math.sqrt(len(values) - 1) if len(values) > 1 else math.inf


def t_quantile(probability: float, degrees: int) -> float:
    """An upper quantile of Student's t, by a closed-form approximation that spares the command importing SciPy."""
    z = NormalDist().inv_cdf(probability) * (8 * degrees + 3) / (8 * degrees + 1)
    return math.sqrt(degrees * math.expm1(z * z / degrees))
