"""Columns from the calendar, for a forecast."""

from dataclasses import dataclass
from numbers import Integral

from stacker.core import StackerError, Table, Target, Transform
from stacker.features.step import Step, with_columns
from stacker.forecasting.calendar_days import date_columns, fourier_terms, holiday_columns, periods
from stacker.forecasting.panel import Panel, panel_of
from stacker.forecasting.series_history import original_columns


@dataclass(frozen=True)
class Calendar(Step):
    """Add the parts of the date, the days from Easter and from public holidays, and Fourier terms, for a forecast.

    Parameters
    ----------
    fourier : int, default 2
        How many harmonics of the year, the week and the day to add, as far as the step is shorter than they are.
    country : str or False, optional
        The column that names each row's country, by its English name or ISO code. By default it is inferred; `False`
        adds no public holidays.
    """

    fourier: int = 2
    country: str | bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.fourier, Integral) or not 0 <= self.fourier <= 100:
            raise StackerError(f"Calendar's fourier must be a whole number from 0 to 100, not {self.fourier!r}.")
        if self.country is not False and not isinstance(self.country, str | None):
            raise StackerError(f"Calendar's country must be a column's name or False, not {self.country!r}.")

    def _fit(self, table: Table, target: Target, seed: int) -> Transform:
        panel = panel_of(table, "Calendar")
        if isinstance(self.country, str):
            table.position(self.country)
            if not panel.timeline.is_dated:
                raise StackerError("Public holidays need dates, and this time is a count. Leave country out.")
        country = self.country if isinstance(self.country, str) else panel.country if self.country is None else None
        return _FittedCalendar(panel, self.fourier, country)


@dataclass(frozen=True)
class _FittedCalendar:
    panel: Panel
    fourier: int
    country: str | None

    def __call__(self, table: Table) -> Table:
        timeline = self.panel.timeline
        days = timeline.days(original_columns(table, timeline.columns))
        made = date_columns(self.panel, days)
        if self.country:
            made |= holiday_columns(table, self.country, days)
        for name, period in periods(self.panel).items():
            made |= {f"{name}_{term}": wave for term, wave in fourier_terms(days, period, self.fourier).items()}
        # A date column has brought some of these with it.
        named = {f"{timeline.columns[0]}.{name}": values for name, values in made.items()}
        new = {name: values for name, values in named.items() if name not in table.names}
        return with_columns(table, list(new.values()), list(new))
