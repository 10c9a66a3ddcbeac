"""Plots of how the members differ and what each adds."""

import numpy as np

from stacker.report.drawing import BLUE, ORANGE, PALE, Plot, canvas, label, name_rows, signed_bars
from stacker.report.evidence import Evidence


def correlation(evidence: Evidence) -> Plot:
    values, names = evidence.covariance.correlation.to_numpy(), list(evidence.team)
    figure, axes = canvas(height=1.6 + 0.25 * len(names))
    positions = name_rows(axes, names)
    axes.pcolormesh(positions, positions, values, cmap="Blues", vmax=1, edgecolors="white", linewidth=0.5)
    for (i, j), value in np.ndenumerate(values):
        colour = "white" if 1 - value < 0.45 * (1 - values.min()) else "black"
        axes.text(j, i, f"{value:.2f}" * (i != j), ha="center", va="center", fontsize=7.5, color=colour)
    axes.set_xticks(positions, [label(name, 18) for name in names], rotation=35, ha="right", rotation_mode="anchor")
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.set_title(f"These {len(names)} are worth {evidence.covariance.effective_members:.2f} independent members")
    return figure


def ambiguity(evidence: Evidence) -> Plot:
    found = evidence.ambiguity
    figure, axes = canvas(len(found.members) + 2)
    positions = name_rows(axes, evidence.team)
    axes.barh(positions, found.members["error"], 0.75, color=PALE, label="own error")
    axes.barh(positions, found.members["ambiguity"], 0.4, color=BLUE, label="ambiguity")
    axes.axvline(found.blend_error, color=ORANGE, label="error of their plain mean")
    regression, logs = evidence.data.target.task.is_regression, evidence.data.metric.space == "log1p"
    axes.set_xlabel("squared error" + (" of log1p values" if logs else "" if regression else " of the probabilities"))
    axes.set_title(
        f"Mean error {found.member_error:.3g}, less ambiguity {found.ambiguity:.3g}, leaves {found.blend_error:.3g}"
    )
    figure.legend(loc="outside lower right", ncols=3)
    return figure


def contribution(evidence: Evidence) -> Plot:
    figure, axes = signed_bars(evidence.contributions.to_dict())
    axes.set_xlabel(f"how much worse {label(evidence.smooth_metric.name)} is without the member")
    return figure
