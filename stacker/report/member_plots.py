"""Plots of how the members differ and what each adds."""

import numpy as np

from stacker.report.drawing import (
    BLUE,
    ORANGE,
    PALE,
    Plot,
    canvas,
    heat_map,
    label,
    legend,
    name_rows,
    signed_bars,
    title,
)
from stacker.report.evidence import Evidence


def correlation(evidence: Evidence) -> Plot:
    values, names = evidence.covariance.correlation.to_numpy(), [*map(evidence.short, evidence.team)]
    figure, axes = canvas(height=0.9 + 0.22 * max(len(names), 5))
    positions = heat_map(axes, names, np.where(np.eye(len(names)), np.nan, values), min(values.min(), 0.8))
    for i in positions:
        axes.text(i, i, str(i + 1), ha="center", va="center", fontsize=8, color=ORANGE, weight="bold")
    axes.set_xticks(positions, [str(i + 1) for i in positions], color=ORANGE, fontsize=8)
    title(figure, f"These {len(names)} are worth {evidence.covariance.effective_members:.2f} independent members")
    return figure


def ambiguity(evidence: Evidence) -> Plot:
    found = evidence.ambiguity
    figure, axes = canvas(len(found.members) + 3)
    positions = name_rows(axes, [*map(evidence.short, evidence.team)])
    axes.barh(positions, found.members["error"], 0.75, color=PALE, label="own error")
    axes.barh(positions, found.members["ambiguity"], 0.4, color=BLUE, label="ambiguity")
    axes.axvline(found.blend_error, color=ORANGE, label="error of their plain mean")
    regression, logs = evidence.data.target.task.is_regression, evidence.data.metric.space == "log1p"
    axes.set_xlabel("squared error" + (" of log1p" if logs else "" if regression else " of probabilities"))
    title(
        figure,
        f"Mean error {found.member_error:.3g}, less ambiguity {found.ambiguity:.3g}, leaves {found.blend_error:.3g}",
    )
    legend(figure, 3)
    return figure


def contribution(evidence: Evidence) -> Plot:
    figure, _ = signed_bars(evidence.contributions.rename(evidence.short).to_dict())
    title(figure, f"How much worse {label(evidence.smooth_metric.name)} is without the model")
    return figure
