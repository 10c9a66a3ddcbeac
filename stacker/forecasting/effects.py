"""A series as its level times the effects of its drivers, or plus them, fitted one driver after another.

Each driver has an effect on all series, then on each group, then on each series. Each is shrunk by how well two halves
of the history agree on it, so nothing needs tuning, and a shock that hit all series once is not taken for a season.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stacker.forecasting.drivers import Driver, Pace
from stacker.forecasting.series_history import History, SeriesPoints, divide

# An effect whose square is this many times its variance is real, however small the others are.
_CLEAR = 8.0
_HUBER, _MIN_FACTOR = 2.5, 0.001


@dataclass(frozen=True)
class LinkFunction:
    """How effects combine. They are kept as sums, of logarithms unless `is_additive`."""

    is_additive: bool

    def apply(self, level: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return level + effect if self.is_additive else level * np.exp(effect)

    def without(
        self, history: History, points: SeriesPoints, y: np.ndarray, effect: np.ndarray, weight: np.ndarray
    ) -> History:
        """The history with these effects taken out. A row that they silence, such as a closed day, counts little."""
        if self.is_additive:
            return history.of_values(points, weight * (y - effect), weight)
        return history.of_values(points, weight * y, weight * np.exp(effect))


@dataclass(frozen=True, eq=False)
class Effect:
    """What one driver adds, by group and state. `driver` and `grouping` are positions in their lists."""

    driver: int
    grouping: int
    values: np.ndarray


def total_effect(effects: Sequence[Effect], drivers: Sequence[Driver], groups: Sequence[np.ndarray]) -> np.ndarray:
    total = np.zeros(len(groups[0]))
    for effect in effects:
        total += effect.values[groups[effect.grouping], drivers[effect.driver].states]
    return total


@dataclass(frozen=True, eq=False)
class EffectFitter:
    """The training rows. `groups` holds each row's group in each grouping: all series first, and single ones last."""

    history: History
    points: SeriesPoints
    y: np.ndarray
    drivers: Sequence[Driver]
    groups: Sequence[np.ndarray]
    sizes: Sequence[int]
    link: LinkFunction

    def fit(self, trend: np.ndarray, is_robust: bool) -> tuple[list[Effect], np.ndarray, np.ndarray]:
        """The effects, their total on each row, and the rows' weights. A rough pass finds levels and outliers first."""
        size = self.history.sizes[self.points.series]
        # Noise grows with a series' size, though more slowly.
        weight = np.ones(len(size)) if self.link.is_additive else divide(np.ones(len(size)), np.sqrt(size), 1.0)
        rough = self._pass(self._level(trend, trend, weight), weight, max(1, len(self.groups) - 1))[1]
        level = self._level(trend, trend + rough, weight)
        if is_robust:
            weight = weight * self._huber(self.y - self.link.apply(level, rough))
        return *self._pass(level, weight, len(self.groups)), weight

    def _level(self, trend: np.ndarray, effect: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each row's level, with its trend: the mean of the year around it, so that the seasons stay out of it."""
        history, series = self.history, self.points.series
        window = history.year or 2 * history.recent
        first, last = history.first[series], history.last[series]
        ends = np.minimum(np.maximum(self.points.step + window // 2, first + window - 1), last)
        means = self.link.without(history, self.points, self.y, effect, weight).mean(series, ends, window)
        return self.link.apply(np.nan_to_num(means), trend)

    def _huber(self, residuals: np.ndarray) -> np.ndarray:
        series, errors = self.points.series, np.abs(residuals)
        limit = _HUBER * divide(np.bincount(series, errors), np.bincount(series), 0.0)[series]
        return np.minimum(1, divide(limit, errors, 1.0))

    def _halves(self, pace: Pace) -> np.ndarray:
        """Each row's half: the later or the earlier one; by short seasons; or by years, and with one year by series."""
        history, back = self.history, self.history.end - self.points.step
        if pace == "slowly":
            return 2 * back // history.values.shape[1] % 2
        if pace == "often":
            # Not by turns, since promotions may come every other week.
            blocks = back // max(history.cycles, default=2)
            return (blocks + np.random.default_rng(0).integers(2, size=blocks.max() + 1)[blocks // 2]) % 2
        has_two_years = history.year and history.values.shape[1] >= 1.25 * history.year
        return back // (history.year or 1) % 2 if has_two_years else self.points.series % 2

    def _pass(self, level: np.ndarray, weight: np.ndarray, n_groupings: int) -> tuple[list[Effect], np.ndarray]:
        is_additive = self.link.is_additive
        halves = {pace: self._halves(pace) for pace in {driver.pace for driver in self.drivers}}
        observed, fitted, effects = weight * self.y, weight * level, []
        # Drivers overlap, as promotions do with weekdays, so the effects on all series are fitted twice.
        for grouping in (0, *range(n_groupings)):
            is_single = grouping > 0 and grouping == len(self.groups) - 1
            for number, driver in enumerate(self.drivers):
                if is_single and driver.is_rare:
                    continue
                places, shape = self.groups[grouping] * driver.size + driver.states, (self.sizes[grouping], driver.size)
                sums = _sums(
                    2 * places + halves[driver.pace], shape, observed - fitted, weight if is_additive else fitted
                )
                if (change := _shrunk_change(_blurred(sums, driver.blur), driver.pace)).any():
                    factor = np.maximum(1 + change, _MIN_FACTOR)
                    fitted = fitted + weight * change.take(places) if is_additive else fitted * factor.take(places)
                    effects.append(
                        Effect(number, grouping, (change if is_additive else np.log(factor)).astype(np.float32))
                    )
        return effects, total_effect(effects, self.drivers, self.groups)


def _sums(places: np.ndarray, shape: tuple[int, int], *columns: np.ndarray) -> np.ndarray:
    """Each column's sums by group, state and half."""
    return np.array([np.bincount(places, column, 2 * shape[0] * shape[1]).reshape(*shape, 2) for column in columns])


def _blurred(sums: np.ndarray, blur: float) -> np.ndarray:
    from scipy.ndimage import gaussian_filter1d

    return gaussian_filter1d(sums, blur, axis=2, mode="wrap") if blur else sums


def _shrunk_change(sums: np.ndarray, pace: Pace) -> np.ndarray:
    """Each state's residual per mass, shrunk. The halves' product estimates the signal, and their gap the noise."""
    residuals, masses = sums
    mass, both = masses.sum(axis=-1), (masses > 1e-12 * masses.max()).all(axis=-1)
    if not both.any():
        return np.zeros(mass.shape)
    (a, b), precision = (residuals[both] / masses[both]).T, 1 / (1 / masses[both]).sum(axis=-1)
    noise, signal = np.mean(precision * np.square(a - b)), np.average(a * b, weights=precision)
    change, variance = divide(residuals.sum(axis=-1), mass, 0.0), divide(np.full(mass.shape, noise), mass, np.inf)
    # A slow driver's rare states hold a few periods of a few series, which may be odd for any reason.
    clear = 0 if pace == "slowly" else np.square(change) - _CLEAR * variance
    signals = np.maximum(np.full(mass.shape, max(signal, 0.0)), clear)
    return change * divide(signals, signals + variance, 0.0)
