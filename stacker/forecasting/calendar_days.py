"""What the calendar says about a time, beyond the month and weekday that every date column comes with."""

import numpy as np
import pandas as pd
from dateutil.easter import easter

from stacker.core import Table
from stacker.forecasting.panel import Panel
from stacker.forecasting.public_holidays import holiday_distances
from stacker.forecasting.series_history import original_columns
from stacker.forecasting.timeline import YEAR

# Days further than this from a holiday are all alike.
HOLIDAY_REACH, EASTER_REACH = 10, 21
_LONGEST_STEPS = {"month": 100, "weekday": 6}


def calendar_parts(days: np.ndarray) -> dict[str, np.ndarray]:
    """The parts of each date by name, for days since 1970; NaN for an unknown day."""
    codes, distinct = pd.factorize(np.floor(days + 1e-6))
    dates = pd.DatetimeIndex(distinct.astype(np.int64).astype("M8[D]").astype("M8[s]"))
    years, own_year = np.unique(np.clip(dates.year, 1583, 4099), return_inverse=True)
    easters = np.array([easter(int(year)) for year in years], dtype="M8[D]").astype(float)
    parts = {
        "month": dates.month,
        "day": dates.day,
        "weekday": dates.day_of_week,
        # As in a leap year, so that a date keeps its number.
        "day_of_year": dates.day_of_year + (~dates.is_leap_year & (dates.month > 2)),
        "days_to_month_end": dates.days_in_month - dates.day,
        "days_from_easter": np.clip(distinct - easters[own_year], -EASTER_REACH, EASTER_REACH),
    }
    return {name: np.append(np.asarray(values, dtype=float), np.nan)[codes] for name, values in parts.items()}


def date_columns(panel: Panel, days: np.ndarray) -> dict[str, np.ndarray]:
    """The parts of the date that mean something at the panel's step."""
    parts = calendar_parts(days) if panel.timeline.is_dated else {}
    return {name: part for name, part in parts.items() if panel.timeline.step <= _LONGEST_STEPS.get(name, 14)}


def fourier_terms(days: np.ndarray, period: float, n: int) -> dict[str, np.ndarray]:
    """The sine and cosine of a period's first `n` harmonics."""
    codes, distinct = pd.factorize(days, use_na_sentinel=False)
    waves = {"sin": np.sin, "cos": np.cos}
    angles = 2 * np.pi * (distinct % period) / period
    return {f"{name}{k}": wave(k * angles)[codes] for k in range(1, n + 1) for name, wave in waves.items()}


def periods(panel: Panel) -> dict[str, float]:
    """The calendar's periods that hold several steps, in days."""
    timeline = panel.timeline
    named = {} if timeline.spelling == "count" else {"year": YEAR, "week": 7, "day": 1}
    return {name: days for name, days in named.items() if days > 2.5 * timeline.step}


def holiday_columns(table: Table, country: str, days: np.ndarray) -> dict[str, np.ndarray]:
    """The days since and until a public holiday in the country that the column `country` names."""
    since, until = holiday_distances(original_columns(table, [country])[country], days, HOLIDAY_REACH).T
    return {"days_since_holiday": since, "days_to_holiday": until}
