"""A regular time axis: reading times as days, however they are written, and numbering its steps."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

YEAR = 365.2425
_UNIT_DAYS = {"year": YEAR, "quarter": YEAR / 4, "month": YEAR / 12, "week": 7.0, "day": 1.0, "hour": 1 / 24}
_PERIOD = r"^(\d{4})\W?([WwQqMm]?)(\d{1,2})$"
_PERIOD_UNITS = {"w": "week", "q": "quarter"}
# A count with a word before it, such as d_1913 or Week 7.
LABELLED_COUNT = r"^([A-Za-z]+)[_ ]?(\d+)$"
NUMBER_FORMATS = {"%Y%m%d%H": (1990010100, 2100123123), "%Y%m%d": (19000101, 21001231), "%Y%m": (190001, 210012)}
# The units of Unix time in a day. Numbers are taken for it if they then lie between 1990 and 2037.
_UNIX_UNITS, _UNIX_DAYS = {"unix seconds": 86_400, "unix milliseconds": 86_400_000}, (20 * YEAR, 68 * YEAR)
# Half weeks, and the weeks, thirds of months and half months that start anew each year.
_UNEVEN_STEPS = (3.5, YEAR / 52, YEAR / 36, YEAR / 24)
# The least share of an axis' steps that have rows. Office hours fill about a fifth.
_MIN_FILLED = 0.1


@dataclass(frozen=True)
class Timeline:
    """Times that lie a fixed step apart. Some steps may have no rows, as weekends do among business days.

    columns : the time column, or a year with its month and day, month, week or quarter
    spelling : "dates", "parts", "periods" (2021-W07), a format of numbers, a unit of Unix time, a counted unit such as
        "week", or "count"
    start, step : the first time and the step, in days since 1970. Under "count" they are in the column's own units.
    """

    columns: tuple[str, ...]
    spelling: str
    start: float = 0.0
    step: float = 1.0

    @classmethod
    def infer(cls, frame: pd.DataFrame, columns: tuple[str, ...]) -> "Timeline | None":
        """The axis of these rows' times; `None` unless nearly all lie on one that is not mostly empty."""
        distinct = frame[list(columns)].drop_duplicates().dropna()
        spelling = _spelling(distinct) if len(distinct) >= 8 else None
        if spelling is None:
            return None
        days = np.unique(cls(columns, spelling).days(distinct))
        if len(days := days[~np.isnan(days)]) < 8:
            return None
        axes = {step: (days - days[-1]) / step for step in _likely_steps(days, spelling)}
        fitting = [step for step, steps in axes.items() if _is_near_whole(steps)]
        if not fitting:
            uneven = [step for step, steps in axes.items() if _is_one_by_one(steps)]
            fitting = sorted(uneven, key=lambda step: abs(step - np.diff(days).mean()))
        if not fitting:
            return None
        step = fitting[0]
        return cls(columns, spelling, days[-1] + step * round(axes[step][0]), step)

    def days(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's time in days since 1970; NaN if it has none."""
        first = frame[self.columns[0]]
        if self.spelling == "parts":
            parts = {_unit(name.lower().replace("year", "")) or "year": _numbers(frame[name]) for name in self.columns}
            return _days_of_parts(parts)
        if first.dtype.kind == "M":
            return _days_of_dates(first)
        codes, values = pd.factorize(first)
        return np.append(self._days_of_values(pd.Series(values)), np.nan)[codes]

    def _days_of_values(self, values: pd.Series) -> np.ndarray:
        if self.spelling == "dates":
            return _days_of_dates(dates_of_texts(values.astype(str)))
        if self.spelling == "periods":
            year, letter, number = (part for _, part in values.astype(str).str.extract(_PERIOD).items())
            unit = _PERIOD_UNITS.get("".join(letter.dropna()[:1]).lower()) or _unit(self.columns[0]) or "month"
            return _days_of_parts({"year": _numbers(year), unit: _numbers(number)})
        if self.spelling in NUMBER_FORMATS:
            return _days_of_dates(dates_of_numbers(pd.Series(_numbers(values)), self.spelling))
        if self.spelling in _UNIX_UNITS:
            return _numbers(values) / _UNIX_UNITS[self.spelling]
        return _numbers(values) * _UNIT_DAYS.get(self.spelling, 1.0)

    def steps(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's position on the axis, as a whole float; NaN if it has no time."""
        return np.round((self.days(frame) - self.start) / self.step)

    def days_at(self, steps: np.ndarray) -> np.ndarray:
        return self.start + self.step * steps

    def times_at(self, steps: np.ndarray) -> np.ndarray:
        """The steps as dates, or as the counts that the column holds."""
        days = self.days_at(steps)
        return (
            (86_400 * days).astype(np.int64).astype("M8[s]")
            if self.is_dated
            else days / _UNIT_DAYS.get(self.spelling, 1)
        )

    @property
    def is_dated(self) -> bool:
        """Whether its times are days of the calendar, rather than counted from some beginning."""
        return self.spelling not in (*_UNIT_DAYS, "count")

    @property
    def year(self) -> int | None:
        """The steps back to the same time last year: 52 weeks, which keeps the weekday, or else 12 months."""
        return self.steps_in(364) or self.steps_in(YEAR)

    @property
    def cycles(self) -> list[int]:
        """The steps in a day and in a week, where each holds several."""
        return [steps for days in (1, 7) if (steps := self.steps_in(days))]

    def steps_in(self, days: float) -> int | None:
        """How many steps make so many days, if that is about a whole number above one."""
        steps = days / self.step
        return round(steps) if self.spelling != "count" and steps > 1.5 and abs(steps - round(steps)) < 0.1 else None

    def __str__(self) -> str:
        if self.spelling == "count":
            return f"{self.step:g}"
        if self.step in _UNEVEN_STEPS:
            return f"{self.step:.1f} days"
        units = _UNIT_DAYS | {"minute": 1 / 1440, "second": 1 / 86_400}
        unit = next(name for name, days in units.items() if name == "second" or _is_whole(self.step / days))
        count = round(self.step / units[unit])
        return f"{count} {unit}{'s' * (count > 1)}"


def dates_of_texts(texts: pd.Series) -> pd.Series:
    """Dates in any spelling, or NaT. Jan-15 is January 2015, as spreadsheets write it."""
    spelling = "%b-%y" if texts.str.fullmatch(r"[A-Za-z]{3}-\d\d").all() else "mixed"
    return pd.to_datetime(texts, format=spelling, errors="coerce", utc=True)


def dates_of_numbers(numbers: pd.Series, spelling: str) -> pd.Series:
    """Numbers in one of `NUMBER_FORMATS` as dates, or NaT."""
    return pd.to_datetime(numbers.round().astype("Int64").astype("string"), format=spelling, errors="coerce")


def _likely_steps(days: np.ndarray, spelling: str) -> list[float]:
    """The steps to try for these sorted times, the likeliest first."""
    usual, mean = float(np.quantile(np.diff(days), 0.3, method="lower")), float(np.diff(days).mean())
    if spelling == "count":
        return [usual]
    # Months differ in length, and a time in days is not exact.
    units = [size for size in _UNIT_DAYS.values() if abs(usual / size - 1) < 0.085]
    even = [round(step * 86_400) / 86_400 for step in (*units, usual)]
    # Four weeks are nearly a month, but only one of the two fits exactly.
    even.sort(key=lambda step: not np.allclose(np.diff(days), step))
    return [step for step in even if step > 0] + [step for step in _UNEVEN_STEPS if abs(mean / step - 1) < 0.02]


def _is_near_whole(steps: np.ndarray) -> bool:
    """Whether nearly all times lie on a step, and enough of the steps have one."""
    return bool((np.abs(steps - steps.round()) < 0.2).mean() >= 0.95 and len(steps) > _MIN_FILLED * np.ptp(steps))


def _is_one_by_one(steps: np.ndarray) -> bool:
    """Whether each step is the nearest to exactly one time, however unevenly they are spaced."""
    return bool((np.diff(steps.round()) == 1).all())


def _is_whole(number: float) -> bool:
    return number > 0.5 and abs(number - round(number)) < 1e-4


def _unit(name: str) -> str | None:
    """The finest unit that a column's name mentions."""
    return next((unit for unit in reversed(_UNIT_DAYS) if re.search(unit, name, re.IGNORECASE)), None)


def _spelling(distinct: pd.DataFrame) -> str | None:
    if distinct.shape[1] > 1:
        return "parts"
    name, values = next(iter(distinct.items()))
    if values.dtype.kind == "M":
        return "dates"
    if not np.isnan(numbers := _numbers(values)).any():
        formats = (each for each, (low, high) in NUMBER_FORMATS.items() if low <= min(numbers) <= max(numbers) <= high)
        spelling = next(formats, None)
        if spelling and not np.isnan(Timeline((name,), spelling).days(distinct)).any():
            return spelling
        first, last = _UNIX_DAYS
        units = (unit for unit, n in _UNIX_UNITS.items() if first * n <= min(numbers) <= max(numbers) <= last * n)
        return next(units, None) or _unit(name) or _unit(re.sub("^d_", "day", str(values.iloc[0]))) or "count"
    return "periods" if values.astype(str).str.fullmatch(_PERIOD).all() else "dates"


def _numbers(column: pd.Series) -> np.ndarray:
    """Numbers as they are, those of labels such as d_7, and the names of months as 1 to 12."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    codes, values = pd.factorize(column)
    texts = pd.Series(values).astype(str)
    months = pd.to_datetime(texts.str[:3].where(texts.str.isalpha()), format="%b", errors="coerce").dt.month
    digits = texts.str.replace(LABELLED_COUNT, r"\2", regex=True)
    numbers = pd.to_numeric(digits, errors="coerce").to_numpy(float, na_value=np.nan)
    return np.append(np.where(np.isnan(numbers), months.to_numpy(float, na_value=np.nan), numbers), np.nan)[codes]


def _days_of_dates(dates: pd.Series) -> np.ndarray:
    return (dates.dt.tz_localize(None).to_numpy("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _days_of_parts(parts: dict[str, np.ndarray]) -> np.ndarray:
    """The first day of each year's quarter, month or ISO week, or that month's given day."""
    months = 12 * (parts["year"] - 1970) + parts.get("month", 1) - 1 + 3 * (parts.get("quarter", 1) - 1)
    days = np.nan_to_num(months).astype(np.int64).astype("M8[M]").astype("M8[D]").astype(float)
    if "week" in parts:
        # The first week holds 4 January, and 1970 began on a Thursday.
        days += 3 - (days + 6) % 7 + 7 * (parts["week"] - 1)
    return np.where(np.isnan(months), np.nan, days + parts.get("day", 1) - 1)
