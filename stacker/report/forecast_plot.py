"""A forecast's history, backtests and test predictions over time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from stacker.core import StackerError, Table
from stacker.forecasting.panel import Panel
from stacker.forecasting.series_history import Grouping, original_columns
from stacker.report.drawing import BLUE, GREY, ORANGE, Plot, canvas, label, legend
from stacker.report.evidence import Evidence

_LARGEST, _MAX_POINTS = 3, 400


def forecast(evidence: Evidence) -> Plot:
    data, key = evidence.data, evidence.record.key
    if (panel := data.train.panel) is None:
        raise StackerError("This competition is no forecast of series. Plot 'drift' to see how test differs.")
    series = Grouping.of(data.train, panel.series)
    past = _by_row(panel, data.train, series, data.target.values)
    backtests = _by_row(panel, data.train, series, evidence.store.predictions(key, "oof"))
    future = _by_row(panel, data.test, series, evidence.store.predictions(key, "test")) if len(data.test) else past[:0]
    lines = [("history", GREY, past), *(("backtest", BLUE, backtests.take(rows)) for _, rows in data.splits.pairs)]
    lines.append(("forecast", ORANGE, future))
    largest = past.groupby("series")["value"].sum().nlargest(_LARGEST).index if panel.series else []
    figure, grid = canvas(height=0.6 + 1.2 * (1 + len(largest)), nrows=1 + len(largest), sharex=True, squeeze=False)
    span, target = past["step"].max() + panel.horizon, data.target.task.names[0]
    # Whole days or weeks are averaged, so that the short seasons do not make a long plot a blur.
    width = next((n for n in (1, *panel.timeline.cycles) if span / n <= _MAX_POINTS), int(span // _MAX_POINTS) + 1)
    for axes, number in zip(grid[:, 0], [None, *largest], strict=True):
        for name, colour, rows in lines:
            _draw(axes, panel, rows if number is None else rows[rows["series"] == number], width, name, colour)
        title = f"{target}, in total" if number is None else _name(panel, data.train, past, number)
        axes.set_title(
            label(title, 30 if number is None else 55)
            + (f" (means of {width} steps)" if width > 1 and number is None else "")
        )
    handles = dict(zip(*reversed(grid[0, 0].get_legend_handles_labels()), strict=True))
    legend(figure, 3, handles=list(handles.values()))
    if panel.timeline.is_dated:
        grid[-1, 0].xaxis.set_major_locator(ticks := AutoDateLocator(maxticks=7))
        grid[-1, 0].xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    return figure


def _by_row(panel: Panel, table: Table, series: Grouping, values: np.ndarray) -> pd.DataFrame:
    steps = panel.timeline.steps(original_columns(table, panel.timeline.columns))
    return pd.DataFrame({"series": series(table), "step": steps, "value": values[:, 0].astype(float)})


def _name(panel: Panel, table: Table, rows: pd.DataFrame, number: int) -> str:
    row = original_columns(table.take(np.flatnonzero(rows["series"] == number)[:1]), panel.series)
    return ", ".join(f"{name} {column.iloc[0]}" for name, column in row.items())


def _draw(axes: Axes, panel: Panel, rows: pd.DataFrame, width: int, name: str, colour: str) -> None:
    """The rows' total at each step, averaged over `width` steps."""
    totals = rows.groupby("step", as_index=False)["value"].sum()
    spans = totals.groupby(totals["step"] // width)
    # Part of a week, at either end of a line, would look like a spike.
    points, is_whole = spans.mean(), spans.size() >= spans.size().median()
    is_whole.iloc[1:-1] = True
    points = points[is_whole]
    times = panel.timeline.times_at(points["step"].to_numpy())
    axes.plot(times, points["value"].to_numpy(), color=colour, linewidth=1, label=name, marker="." * (len(points) == 1))
