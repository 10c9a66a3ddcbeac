"""Spells in which all series left their usual course and came back, as in a lockdown. They are no season or trend."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stacker.core import Table, Target
from stacker.forecasting.panel import Panel
from stacker.forecasting.series_history import History, divide

# With fewer years, nothing tells which of them was the odd one.
_MIN_YEARS = 3
# A shock's peak and its edges, in units of the departure that three quarters of all steps stay within.
_PEAK, _EDGE = 5.0, 1.0


def outside_shocks(panel: Panel, table: Table, target: Target) -> tuple[Table, Target]:
    """The rows that lie in no shock to the first target."""
    history, points = History.of(panel, table, target.values[:, 0])
    rows = np.flatnonzero(~np.isin(points.step, _shock_steps(history)))
    return (table.take(rows), target.take(rows)) if len(rows) < len(table) else (table, target)


def _shock_steps(history: History) -> np.ndarray:
    """The steps of the shocks that are over. One that lasts to the end may be a new level."""
    year, width = history.year, history.values.shape[1]
    if not year or width < _MIN_YEARS * year:
        return np.zeros(0, dtype=np.intp)
    scaled = replace(history, values=divide(history.values, history.sizes[:, None]))
    mean = pd.Series(scaled.pooled(np.zeros(len(history.series), dtype=np.intp)).values[0])
    mean = mean.rolling(max(1, year // 13), center=True, min_periods=1).mean()
    mean = mean if history.is_additive else np.log(mean.clip(lower=0.01))
    departure = mean - mean.rolling(year, center=True, min_periods=1).median()
    departure = (departure - departure.groupby(np.arange(width) % year).transform("median")).abs().fillna(0)
    usual = max(departure.quantile(0.75), 0.01)
    spells = (departure <= _EDGE * usual).cumsum().where(departure > _EDGE * usual)
    is_shock = (departure.groupby(spells).transform("max") > _PEAK * usual) & (spells != spells.iloc[-1])
    return history.start + np.flatnonzero(is_shock)
