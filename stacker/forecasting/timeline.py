"""A regular time axis: reading times as days, however they are written, and numbering its steps."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

YEAR = 365.2425
_UNIT_DAYS = {"year": YEAR, "quarter": YEAR / 4, "month": YEAR / 12, "week": 7.0, "day": 1.0, "hour": 1 / 24}
_PERIOD = r"^(\d{4})\W?([WwQqMm]?)(\d{1,2})$"
_PERIOD_UNITS = {"w": "week", "q": "quarter"}
_NUMBER_FORMATS = {"%Y%m%d": (19000101, 21001231), "%Y%m": (190001, 210012)}


@dataclass(frozen=True)
class Timeline:
    """Times that lie a fixed step apart. Some steps may have no rows, as weekends do among business days.

    columns : the time column, or a year with its month and day, month, week or quarter
    spelling : "dates", "parts", "periods" (2021-W07), a format of numbers, a counted unit such as "week", or "count"
    start, step : the first time and the step, in days since 1970. Under "count" they are in the column's own units.
    """

    columns: tuple[str, ...]
    spelling: str
    start: float = 0.0
    step: float = 1.0

    @classmethod
    def infer(cls, frame: pd.DataFrame, columns: tuple[str, ...]) -> "Timeline | None":
        """The axis of these rows' times; `None` unless nearly all lie on one that they mostly fill."""
        distinct = frame[list(columns)].drop_duplicates().dropna()
        spelling = _spelling(distinct) if len(distinct) >= 8 else None
        if spelling is None:
            return None
        days = np.unique(cls(columns, spelling).days(distinct))
        if len(days := days[~np.isnan(days)]) < 8:
            return None
        step = float(np.quantile(np.diff(days), 0.3, method="lower"))
        if spelling != "count":
            # Months differ in length, and a time in days is not exact.
            step = next((size for size in _UNIT_DAYS.values() if abs(step / size - 1) < 0.085), step)
            step = round(step * 86_400) / 86_400
        if step <= 0:
            return None
        steps = (days - days[-1]) / step
        is_regular = (np.abs(steps - steps.round()) < 0.2).mean() >= 0.95 and len(days) > -0.2 * steps[0]
        return cls(columns, spelling, days[-1] + step * round(steps[0]), step) if is_regular else None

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
            return _days_of_dates(pd.to_datetime(values.astype(str), format="mixed", errors="coerce", utc=True))
        if self.spelling == "periods":
            year, letter, number = (part for _, part in values.astype(str).str.extract(_PERIOD).items())
            unit = _PERIOD_UNITS.get("".join(letter.dropna()[:1]).lower()) or _unit(self.columns[0]) or "month"
            return _days_of_parts({"year": _numbers(year), unit: _numbers(number)})
        if self.spelling in _NUMBER_FORMATS:
            texts = pd.Series(_numbers(values)).map("{:.0f}".format).astype(str)
            return _days_of_dates(pd.to_datetime(texts, format=self.spelling, errors="coerce"))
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
        return self.steps_in(364 if self.step <= 14 else YEAR)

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
        units = _UNIT_DAYS | {"minute": 1 / 1440, "second": 1 / 86_400}
        unit = next(name for name, days in units.items() if name == "second" or _is_whole(self.step / days))
        count = round(self.step / units[unit])
        return f"{count} {unit}{'s' * (count > 1)}"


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
        formats = (each for each, (low, high) in _NUMBER_FORMATS.items() if low <= min(numbers) <= max(numbers) <= high)
        spelling = next(formats, None)
        if spelling and not np.isnan(Timeline((name,), spelling).days(distinct)).any():
            return spelling
        return _unit(name) or "count"
    return "periods" if values.astype(str).str.fullmatch(_PERIOD).all() else "dates"


def _numbers(column: pd.Series) -> np.ndarray:
    """Numbers as they are, and the names of months as 1 to 12."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    codes, values = pd.factorize(column)
    texts = pd.Series(values).astype(str)
    months = pd.to_datetime(texts.str[:3].where(texts.str.isalpha()), format="%b", errors="coerce").dt.month
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float, na_value=np.nan)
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
