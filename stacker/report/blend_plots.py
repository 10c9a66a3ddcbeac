"""Plots of a blend: its graph and its weights."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from stacker.core import StackerError
from stacker.leaderboard.blend_weights import member_weights, weigh
from stacker.report.drawing import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    PALE,
    PAPER,
    PEACH,
    WIDTH,
    Plot,
    canvas,
    labels,
    legend,
    signed_bars,
    title,
)
from stacker.report.evidence import MAX_MEMBERS, Evidence
from stacker.report.snippets import number
from stacker.store import Record

_MAX_NODES, _MAX_BARS, _MAX_PANELS, _MAX_LINES = 24, 20, 6, 6
# Inches: for the models' boxes, and for each level of blends.
_MODELS_WIDTH, _LEVEL_WIDTH = 2.0, 1.2

# From a member's key to its blend's, with the weight if the blend has weights.
Edge = tuple[str, str, float | None]


def _first(evidence: Evidence, suits: Callable[[Record], object], lacking: str) -> tuple[str, Record]:
    """The first blend that suits a plot, with its name."""
    for name, record in evidence.blends.items():
        if suits(record):
            return name, record
    named = evidence.candidate and evidence.record.members
    raise StackerError(f"{evidence.name!r} is no {lacking}." if named else f"There is no {lacking} yet.")


def _graph(evidence: Evidence, root: Record) -> tuple[dict[str, str], list[Edge]]:
    """Each node's text by key, and the edges. A blend's lighter members are gathered into one node."""
    texts, edges, waiting = {}, list[Edge](), [root]
    for record in waiting:
        gap, weights = "\n" if record.members else "  ", member_weights(record)
        texts[record.key] = evidence.label(evidence.resolver.name(record.key)) + gap + number(record.score, 4)
        rest, members = [], evidence.by_weight(weights or dict.fromkeys(record.members.values(), 1.0))
        for rank, (key, weight) in enumerate(members.items()):
            has_room = rank < MAX_MEMBERS and len(waiting) < _MAX_NODES
            is_new = all(other.key != key for other in waiting)
            if is_new and has_room and (found := evidence.store.record(key)):
                waiting.append(found)
            elif is_new:
                rest.append(weight)
                continue
            edges.append((key, record.key, weight if weights else None))
        if rest:
            texts[f"{record.key} rest"] = f"{len(rest)} more"
            edges.append((f"{record.key} rest", record.key, sum(rest) if weights else None))
    return texts, edges


def stack(evidence: Evidence) -> Plot:
    _, root = _first(evidence, bool, "blend")
    texts, edges = _graph(evidence, root)
    levels = dict.fromkeys(texts, 0)
    for _ in texts:
        for member, blend, _weight in edges:
            levels[blend] = max(levels[blend], levels[member] + 1)
    columns = defaultdict(list)
    for key in sorted(texts, key=lambda key: key.endswith(" rest")):
        columns[levels[key]].append(key)
    rows = max(3, *(len(keys) * (2 if level else 1) for level, keys in columns.items()))
    (figure, axes), boxes = canvas(height=0.2 + 0.25 * rows), {}
    # Each column's right edge. Long names need more room than a level has by default.
    widths = [max(0.4 + 0.068 * len(texts[key].split("\n")[0]) for key in columns[i]) for i in range(1, len(columns))]
    ends = np.cumsum([_MODELS_WIDTH, *np.maximum(widths, _LEVEL_WIDTH)])
    figure.set_figwidth(max(WIDTH, ends[-1]))
    axes.set(xlim=(0, ends[-1]), ylim=(1, 0))
    axes.set_axis_off()
    for level, keys in columns.items():
        for i, key in enumerate(keys):
            fill = PEACH if key == root.key else PALE if level else PAPER
            box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.5}
            style = {"ha": "right", "va": "center", "ma": "center", "fontsize": 8, "bbox": box, "in_layout": False}
            boxes[key] = axes.text(ends[level], (i + 0.5) / len(keys), texts[key], **style)
    heaviest = max((abs(weight or 0) for _, _, weight in edges), default=0) or 1
    for member, blend, weight in edges:
        colour = GREY if weight is None else BLUE if weight > 0 else ORANGE
        line = {"arrowstyle": "-", "color": colour, "alpha": 0.55, "linewidth": 0.7 + 4 * abs(weight or 0) / heaviest}
        # An edge that skips a level is bent, or it would hide behind that level's boxes and edges.
        line["connectionstyle"] = f"arc3,rad={0.12 * (levels[blend] - levels[member] > 1)}"
        axes.annotate("", (0, 0.5), (1, 0.5), boxes[blend], boxes[member], line, zorder=1, in_layout=False)
    return figure


def weights(evidence: Evidence) -> Plot:
    name, blend = _first(evidence, member_weights, "blend with weights")
    means = evidence.resolver.mean_weights(blend)
    used = [(evidence.short(model), weight) for model, weight in means.items() if weight]
    figure, _ = signed_bars(dict(used[:_MAX_BARS]))
    rest = [weight for _, weight in used[_MAX_BARS:]]
    hidden = f"; the {len(rest)} not shown sum to {sum(rest):.3f}" if rest else ""
    title(figure, f"{evidence.label(name)} uses {len(used)} of {len(means)} members{hidden}")
    return figure


def varies(blend: Record) -> bool:
    """Whether it is known how a blend's weights vary by row."""
    return bool(blend.weights and blend.weights.get("summaries"))


def meta_weights(evidence: Evidence) -> Plot:
    return weight_curves(evidence, _first(evidence, varies, "FWLS or Gated blend with meta-features")[0])


def weight_curves(evidence: Evidence, name: str) -> Plot:
    """The mean weights of the rows in bins along each meta-feature, for the members and meta-features that matter."""
    blend = evidence.records[name]
    assert blend.weights
    panels = [
        (f"{target}: {feature}" if target else feature, curve["points"], weigh(blend.weights, curve["means"]))
        for target, summary in blend.weights["summaries"].items()
        for feature, curve in summary["curves"].items()
    ]
    shown = sorted(panels, key=lambda panel: -np.ptp(panel[2], axis=1).sum())[:_MAX_PANELS]
    lines = np.argsort(-np.abs(np.hstack([values for _, _, values in shown])).max(axis=1))[:_MAX_LINES]
    width, height = min(2, len(shown)), -(-len(shown) // 2)
    figure, grid = canvas(height=1.2 + 1.6 * height, nrows=height, ncols=width, sharey=True, squeeze=False)
    for axes, text, (_, points, values) in zip(grid.flat, labels(panel[0] for panel in shown), shown, strict=False):
        pairs = zip(lines, COLOURS, strict=False)
        drawn = [axes.plot(points, values[t], "o-", ms=2.5, lw=1.2, color=colour)[0] for t, colour in pairs]
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set_xlabel(text)
        axes.locator_params(axis="x", nbins=3)
        axes.grid()
    for axes in grid.flat[len(shown) :]:
        axes.remove()
    keys, means = list(blend.members.values()), member_weights(blend)
    entries = [f"{evidence.label(evidence.resolver.name(keys[t]))} {means[keys[t]]:z.2f}" for t in lines]
    title(figure, f"Weights in {evidence.label(name)}; the legend has their means")
    legend(figure, handles=drawn, labels=entries)
    return figure
