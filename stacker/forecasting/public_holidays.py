"""Public holidays by country, from the `holidays` library, which needs no network."""

import re
import warnings
from functools import cache

import numpy as np
import pandas as pd

_MAX_COUNTRIES = 300


def _plain(name: object) -> str:
    return re.sub(r"[^a-z]", "", str(name).lower())


@cache
def _country_codes() -> dict[str, str]:
    """Each country's code, by its name and its ISO codes in plain letters."""
    from holidays.registry import COUNTRIES

    return {_plain(name): names[1] for module, names in COUNTRIES.items() for name in (module, *names)}


def country_code(name: object) -> str | None:
    return _country_codes().get(_plain(name))


def names_countries(name: str, column: pd.Series) -> bool:
    """Whether most of a column's values are countries. Codes such as CA count only if its name says so."""
    if column.dtype.kind != "O" or not 0 < len(values := column.dropna().unique()) <= _MAX_COUNTRIES:
        return False
    if not re.search("country|nation", name, re.IGNORECASE) and not all(len(str(value)) > 3 for value in values):
        return False
    return bool(np.mean([country_code(value) is not None for value in values]) > 0.7)


@cache
def _holidays_in(code: str, year: int) -> list[np.datetime64]:
    import holidays

    with warnings.catch_warnings(action="ignore"):  # Some calendars cover only some years.
        return [np.datetime64(day) for day in holidays.country_holidays(code, years=year)]


def holiday_distances(countries: pd.Series, days: np.ndarray, limit: int) -> np.ndarray:
    """The days since the last public holiday, and until the next, `(n_rows, 2)`; at most `limit`, NaN if unknown."""
    distances, (codes, names) = np.full((len(days), 2), np.nan), pd.factorize(countries)
    for position, code in enumerate(map(country_code, names)):
        if code and len(rows := np.flatnonzero((codes == position) & ~np.isnan(days))):
            own = np.floor(days[rows])
            years = np.unique(own).astype(np.int64).astype("M8[D]").astype("M8[Y]").astype(int) + 1970
            nearby = np.unique(years[:, None] + [-1, 0, 1]).clip(1, 9999).tolist()
            dates = np.array([day for year in nearby for day in _holidays_in(code, year)], dtype="M8[D]")
            marks = np.concatenate([[-np.inf], np.sort(dates).astype(float), [np.inf]])
            last, coming = marks[np.searchsorted(marks, own, "right") - 1], marks[np.searchsorted(marks, own)]
            distances[rows] = np.minimum(np.column_stack([own - last, coming - own]), limit)
    return distances
