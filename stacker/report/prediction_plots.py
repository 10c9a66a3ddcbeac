"""Plots that check a candidate's predictions: against the truth, and on the test rows."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from stacker.blends.blend_data import thin
from stacker.core import StackerError, Target
from stacker.report.drawing import BLUE, GREY, INK, ORANGE, PALE, WIDTH, Plot, canvas, label, name_rows
from stacker.report.evidence import Evidence

_MAX_POINTS, _MAX_COLUMNS = 1200, 12


def _scored_rows(evidence: Evidence) -> tuple[np.ndarray, Target]:
    """Predictions and target in the metric's space."""
    rows, metric = evidence.data.splits.scored, evidence.data.metric
    oof = evidence.oof[rows]
    return metric.to_space(oof), metric.target_in_space(evidence.data.target.take(rows))


def _plotted(evidence: Evidence, predictions: np.ndarray) -> tuple[np.ndarray, str]:
    """The numbers that are plotted for each row's predictions, and their axis label."""
    task = evidence.data.target.task
    if task.kind == "multiclass":
        return predictions.max(axis=1, keepdims=True), "probability of the likeliest class"
    if task.is_regression:
        name = label(task.names[0], 20)
        return predictions[:, :1], f"log1p of {name}" if evidence.data.metric.space == "log1p" else name
    positive = "a label" if task.kind == "multilabel" else label(task.classes[1], 20)
    return predictions, f"probability of {positive}"


def _binned(axes: Axes, x: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> None:
    """The weighted mean of `y` in bins of `x` that hold equal numbers of rows, with two standard errors."""
    w = np.ones(x.size) if weight is None else np.repeat(weight, x.shape[1])
    x, y = x.ravel().astype(float), y.ravel().astype(float)
    bins = np.quantile(x, np.linspace(0, 1, np.clip(len(x) // 60, 2, 15) + 1)[1:-1]).searchsorted(x)
    terms = pd.DataFrame({"w": w, "x": w * x, "y": w * y, "yy": w * y * y, "ww": w * w})
    sums = terms.groupby(bins).sum().query("w > 0")
    means = sums.div(sums["w"], axis=0)
    errors = np.sqrt((means["yy"] - means["y"] ** 2).clip(lower=0) * means["ww"] / sums["w"])
    axes.errorbar(means["x"], means["y"], 2 * errors, fmt="o-", ms=4, lw=1, color=BLUE, zorder=3)


def calibration(evidence: Evidence) -> Plot:
    if evidence.data.target.task.is_regression:
        raise StackerError("Calibration is for classes, and this task is regression. Plot 'residuals'.")
    oof, target = _scored_rows(evidence)
    proba, meaning = _plotted(evidence, oof)
    happened = oof.argmax(axis=1) == target.codes if target.task.kind == "multiclass" else target.values
    figure, axes = canvas()
    axes.axline((0.5, 0.5), slope=1, color=GREY, linestyle="--", linewidth=0.8)
    _binned(axes, proba, happened, target.weight)
    axes.set(title=evidence.label(evidence.name), xlabel=f"predicted {meaning}", ylabel="how often it came true")
    axes.grid()
    return figure


def residuals(evidence: Evidence) -> Plot:
    if not evidence.data.target.task.is_regression:
        raise StackerError("Residuals are for regression, and this task has classes. Plot 'calibration'.")
    oof, target = _scored_rows(evidence)
    predicted, meaning = _plotted(evidence, oof)
    errors, some = target.values[:, :1] - predicted, thin(np.arange(len(oof)), _MAX_POINTS)
    figure, axes = canvas()
    axes.plot(predicted[some], errors[some], ".", ms=3, color=GREY, alpha=0.4)
    axes.axhline(0, color=INK, linestyle="--", linewidth=0.8)
    _binned(axes, predicted, errors, target.weight)
    axes.set(title=evidence.label(evidence.name), xlabel=f"predicted {meaning}", ylabel="actual less predicted")
    axes.grid()
    return figure


def _percent(share: float, _position: float) -> str:
    return f"{100 * share:g}%"


def drift(evidence: Evidence) -> Plot:
    columns = evidence.drift.head(_MAX_COLUMNS).sort_values("distance", ascending=False)
    # Subfigures, or the room for the columns' names would narrow the histogram too.
    figure = Plot((WIDTH, (height := 1.1 + 0.2 * len(columns)) + 2.1), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=[height, 2.1])
    upper, lower = (figure.add_subfigure(grid[i]).add_subplot() for i in range(2))
    positions, beyond = name_rows(upper, columns.index), columns["distance"] > columns["noise"]
    upper.barh(positions, columns["distance"], 0.7, color=[ORANGE if far else PALE for far in beyond])
    upper.plot(columns["noise"], positions, "|", ms=11, color=INK)
    upper.xaxis.set_major_formatter(_percent)
    upper.set(title="Columns", xlabel="share of test rows that differ")

    test = evidence.data.metric.to_space(evidence.store.predictions(evidence.record.key, "test"))
    (on_train, meaning), (on_test, _) = _plotted(evidence, _scored_rows(evidence)[0]), _plotted(evidence, test)
    edges = np.histogram_bin_edges(np.concatenate([on_train, on_test]).astype(float), 20)
    train_shares, test_shares = (np.histogram(values, edges)[0] / values.size for values in (on_train, on_test))
    lower.stairs(train_shares, edges, label="train (OOF)", linewidth=1.5, color=PALE, fill=True)
    lower.stairs(test_shares, edges, label="test", linewidth=1.5, color=BLUE)
    lower.yaxis.set_major_formatter(_percent)
    lower.set(title=f"Predictions of {evidence.label(evidence.name)}", xlabel=meaning, ylabel="share of rows")
    lower.legend(fontsize=8)
    return figure
