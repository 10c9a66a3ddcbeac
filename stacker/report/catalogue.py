"""Every plot by name, with the words that go with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib

from stacker.core import StackerError, suggest
from stacker.engine.competition_data import CompetitionData
from stacker.report import blend_plots, member_plots, prediction_plots, score_plots
from stacker.report.drawing import STYLE, Plot
from stacker.report.evidence import Evidence
from stacker.store import Store


class PlotEntry(NamedTuple):
    """A plot's function, its title, and a sentence on how to read it."""

    draw: Callable[[Evidence], Plot]
    title: str
    reading: str


PLOTS = {
    "leaderboard": PlotEntry(
        score_plots.leaderboard,
        "Which gaps are real",
        "Gaps, each with the margin that luck could explain. A bar that crosses the line is a tie.",
    ),
    "time": PlotEntry(score_plots.time, "Score against time", "Candidates on the line are beaten by nothing cheaper."),
    "stack": PlotEntry(
        blend_plots.stack,
        "The stack",
        "Members feed the blends to their right, each with its CV score. Thicker is heavier; orange is negative.",
    ),
    "weights": PlotEntry(
        blend_plots.weights,
        "Weights",
        "Similar members share their weight, so a small one does not make a member useless: see its contribution.",
    ),
    "meta_weights": PlotEntry(
        blend_plots.meta_weights,
        "Weights along each meta-feature",
        "A rising line is a member that the blend trusts more where the meta-feature is high. Flat lines add nothing.",
    ),
    "contribution": PlotEntry(
        member_plots.contribution,
        "What each member adds",
        "A linear blend of the leading members, cross-fitted without each in turn. Near zero, the others replace it.",
    ),
    "correlation": PlotEntry(
        member_plots.correlation,
        "Error correlation",
        "Members near 1 miss the same rows. A pale row with a good score is what a blend needs.",
    ),
    "ambiguity": PlotEntry(
        member_plots.ambiguity,
        "Ambiguity",
        "Ambiguity is a member's distance from the members' mean. Averaging cuts the error by just that much.",
    ),
    "calibration": PlotEntry(
        prediction_plots.calibration,
        "Calibration",
        "Out-of-fold rows in equal bins, with two standard errors. Calibrated probabilities lie on the dashed line.",
    ),
    "residuals": PlotEntry(
        prediction_plots.residuals,
        "Residuals",
        "Out-of-fold rows, and their mean in equal groups with two standard errors. A bend from zero is a bias.",
    ),
    "drift": PlotEntry(
        prediction_plots.drift,
        "Train-to-test drift",
        "A bar past its mark differs by more than noise. Test predictions often spread a little less than OOF ones.",
    ),
    "public": PlotEntry(
        score_plots.public,
        "CV against public score",
        "Points that rise together mean that CV can be trusted to choose. On the dashed line the two are equal.",
    ),
}


def plot(
    name: str, data: CompetitionData, store: Store, rows: list[dict[str, Any]], candidate: str | None = None
) -> Plot:
    """One of `PLOTS` as a matplotlib figure, about the candidate named or else the recommended one."""
    if name not in PLOTS:
        raise StackerError(f"There is no plot {name!r}. {suggest(name, PLOTS)}")
    with matplotlib.rc_context(STYLE):
        return PLOTS[name].draw(Evidence(data, store, rows, candidate))
