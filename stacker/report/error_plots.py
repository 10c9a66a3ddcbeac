"""Plots of what a candidate relies on, and of which classes it mistakes."""

import numpy as np
import pandas as pd

from stacker.core import StackerError
from stacker.metrics import decisions
from stacker.report.drawing import (
    BLUE,
    INK,
    ORANGE,
    PALE,
    Plot,
    canvas,
    heat_map,
    label,
    labels,
    legend,
    name_rows,
    title,
)
from stacker.report.evidence import Evidence

_MAX_COLUMNS, _MAX_CLASSES = 20, 9


def importance(evidence: Evidence) -> Plot:
    table, is_own = evidence.importance
    shown = table.head(_MAX_COLUMNS)
    figure, axes = canvas(len(shown) + 1)
    colours = [BLUE if name in evidence.useful_columns else PALE for name in shown.index]
    margins = {"xerr": 2 * shown["error"].fillna(0), "error_kw": {"ecolor": INK, "linewidth": 0.8}}
    axes.barh(name_rows(axes, shown.index), shown["importance"], 0.7, color=colours, **margins)
    metric = evidence.data.metric if is_own else evidence.smooth_metric
    axes.set_xlabel(f"{label(metric.name, 16)} worsens by")
    subject = evidence.label(evidence.name) if is_own else "a small LightGBM on the same columns"
    title(figure, f"Of {subject}" + f"; the first {len(shown)} of {len(table)}" * (len(shown) < len(table)))
    return figure


def confusion(evidence: Evidence) -> Plot:
    data, task = evidence.data, evidence.data.target.task
    if task.is_regression and (data.metric.form != "labels" or len(task.names) > 1):
        raise StackerError("A confusion matrix is for classes, and this task is regression. Plot 'residuals'.")
    rows = data.splits.scored
    truth, predicted = data.target.values[rows], decisions.labels(task, evidence.oof[rows], evidence.record.decision)
    if task.kind == "multilabel":
        return _by_label(evidence, truth > 0, predicted > 0)
    levels, codes = np.unique(np.hstack([truth, predicted]), return_inverse=True)
    names = [f"{level:g}" if task.is_regression else str(task.classes[int(level)]) for level in levels]
    counts = np.zeros((len(levels), len(levels)))
    np.add.at(counts, tuple(codes.reshape(-1, 2).T), 1)
    note = ""
    if len(names) > _MAX_CLASSES + 1:
        note = f"; the {_MAX_CLASSES} most mistaken of {len(names)} classes"
        counts, names = _most_mistaken(counts, names)
    totals = counts.sum(axis=1)
    shares = counts / np.maximum(totals, 1)[:, None]
    figure, axes = canvas(height=1.8 + 0.22 * max(len(names), 4))
    positions = heat_map(axes, [f"{name} ({total:,.0f})" for name, total in zip(names, totals, strict=True)], shares)
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if len("".join(names)) > 22 else {}
    axes.set_xticks(positions, labels(names, 14), **slant)
    axes.set(xlabel="predicted, in % of the true class", ylabel="true (rows)")
    title(figure, f"{evidence.label(evidence.name)} labels {np.mean(truth == predicted):.1%} rightly{note}")
    return figure


def _most_mistaken(counts: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """The matrix for the classes with the most errors, with the rest gathered into one."""
    kept = np.sort(np.argsort(counts.diagonal() - counts.sum(axis=1), kind="stable")[:_MAX_CLASSES])
    own = np.eye(len(names))[kept]
    gather = np.vstack([own, 1 - own.sum(axis=0)])
    return gather @ counts @ gather.T, [*(names[i] for i in kept), "the rest"]


def _by_label(evidence: Evidence, truth: np.ndarray, predicted: np.ndarray) -> Plot:
    """Each label's recall and precision, the worst first."""
    hits = (truth & predicted).sum(axis=0)
    rates = {"recall": hits / truth.sum(axis=0).clip(1), "precision": hits / predicted.sum(axis=0).clip(1)}
    table = pd.DataFrame(rates, list(evidence.data.target.task.names)).sort_values("recall").head(_MAX_COLUMNS)
    figure, axes = canvas(len(table) + 3)
    positions = name_rows(axes, table.index)
    for shift, (name, colour) in zip((-0.2, 0.2), {"recall": BLUE, "precision": ORANGE}.items(), strict=True):
        axes.barh(positions + shift, 100 * table[name], 0.38, color=colour, label=name)
    axes.set(xlim=(0, 100), xlabel="%")
    title(figure, f"{evidence.label(evidence.name)}: {len(table)} of {len(hits)} labels, the most missed first")
    legend(figure)
    return figure
