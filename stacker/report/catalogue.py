"""Every plot by name. The report's captions for them are in `page.html`."""

from typing import Any

import matplotlib

from stacker.core import StackerError, suggest
from stacker.engine.competition_data import CompetitionData
from stacker.report import blend_plots, error_plots, forecast_plot, member_plots, prediction_plots, score_plots
from stacker.report.drawing import STYLE, Plot
from stacker.report.evidence import Evidence
from stacker.store import Store

PLOTS = {
    "leaderboard": score_plots.leaderboard,
    "time": score_plots.time,
    "stack": blend_plots.stack,
    "weights": blend_plots.weights,
    "meta_weights": blend_plots.meta_weights,
    "contribution": member_plots.contribution,
    "correlation": member_plots.correlation,
    "ambiguity": member_plots.ambiguity,
    "importance": error_plots.importance,
    "confusion": error_plots.confusion,
    "calibration": prediction_plots.calibration,
    "residuals": prediction_plots.residuals,
    "forecast": forecast_plot.forecast,
    "drift": prediction_plots.drift,
    "public": score_plots.public,
}


def plot(
    name: str, data: CompetitionData, store: Store, rows: list[dict[str, Any]], candidate: str | None = None
) -> Plot:
    """One of `PLOTS` as a matplotlib figure, about the candidate named or else the recommended one."""
    if name not in PLOTS:
        raise StackerError(f"There is no plot {name!r}. {suggest(name, PLOTS)}")
    with matplotlib.rc_context(STYLE):
        return PLOTS[name](Evidence(data, store, rows, candidate))
