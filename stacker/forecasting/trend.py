"""Each series' trend: its typical growth from one year to the next, shrunk towards that of related series."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stacker.forecasting.series_history import History, SeriesPoints, divide

_MAX_WINDOWS, _MAX_LOG_GROWTH = 12, 0.7
# The share of a series' own growth that is kept where history is too short to tell whether it lasts.
_UNTESTED_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Trend:
    """A slope for each series, of the values or their logarithms. It fades over `reach` steps after the `end`."""

    slopes: np.ndarray
    end: int
    reach: float

    @classmethod
    def fit(cls, history: History, is_additive: bool) -> "Trend":
        cycle = max(history.cycles, default=1)
        lag = history.year or max(1, history.values.shape[1] // (2 * cycle)) * cycle
        slopes = _shrunk(_growths(history, lag, is_additive), history) / lag
        return cls(slopes, history.end, 3.0 * max(lag, history.panel.horizon))

    def __call__(self, points: SeriesPoints) -> np.ndarray:
        """The change from the end of the history to each row."""
        ahead = points.step - self.end
        return self.slopes[points.series] * np.where(ahead > 0, self.reach * np.tanh(ahead / self.reach), ahead)


def _growths(history: History, lag: int, is_additive: bool) -> np.ndarray:
    """Each series' change over `lag` steps, in the latest windows first: `(n_series, n_windows)`."""
    overlap, series = history.values.shape[1] - lag, np.arange(len(history.series))[:, None]
    if overlap < max(1, lag // 12):
        return np.zeros((len(series), 1))
    window = max(1, min(lag // 4, overlap))
    ends = history.end - window * np.arange(min(_MAX_WINDOWS, overlap // window))
    now, then = (history.mean(series, ends - back, window) for back in (0, lag))
    if is_additive:
        return now - then
    floor = 0.02 * history.sizes[:, None]
    ratios = divide(np.maximum(now, 0) + floor, np.maximum(then, 0) + floor)
    return np.clip(np.log(ratios), -_MAX_LOG_GROWTH, _MAX_LOG_GROWTH)


def _shrunk(growths: np.ndarray, history: History) -> np.ndarray:
    """The growth of all series, plus as much of each group's and series' own as has lasted in the past."""
    total, half = np.zeros(len(growths)), growths.shape[1] // 2
    for level, members in enumerate([np.zeros(len(total), dtype=np.intp), *history.members, np.arange(len(total))]):
        by_window = pd.DataFrame(growths - total[:, None]).groupby(members).median().reindex(members).to_numpy()
        with warnings.catch_warnings(action="ignore"):  # A young series has no growth.
            parts = by_window, by_window[:, :half], by_window[:, half:]
            whole, late, early = (np.nan_to_num(np.nanmedian(part, axis=1)) for part in parts)
        lasting = max(0.0, 2 * (late @ early) / (late @ late + early @ early + 1e-300))
        total += whole * (1 if level == 0 else 2 * lasting / (1 + lasting) if half >= 4 else _UNTESTED_SHARE)
    return total
