"""Plots of a blend: its graph and its weights."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from stacker.core import StackerError
from stacker.leaderboard.entries import role_of
from stacker.report.drawing import BLUE, COLOURS, GREY, ORANGE, PALE, Plot, canvas, label, signed_bars
from stacker.report.evidence import MAX_MEMBERS, Evidence
from stacker.report.snippets import number
from stacker.report.weights import weights_by_target
from stacker.store import Record

_MAX_NODES, _MAX_BARS, _MAX_PANELS, _MAX_LINES = 24, 20, 6, 6

# From a member's key to its blend's, with the weight if the blend has weights.
Edge = tuple[str, str, float | None]


def _first(evidence: Evidence, suits: Callable[[Record], object], lacking: str) -> tuple[str, Record]:
    """The first blend that suits a plot, with its name."""
    for name, record in evidence.blends.items():
        if suits(record):
            return name, record
    named = evidence.candidate and evidence.record.members
    raise StackerError(f"{evidence.name!r} is no {lacking}." if named else f"There is no {lacking} yet.")


def _graph(evidence: Evidence, name: str, root: Record) -> tuple[dict[str, str], list[Edge]]:
    """Each node's text by key, and the edges. A blend's lighter members are gathered into one node."""
    texts, edges, waiting = {}, list[Edge](), [(name, root)]
    for name, record in waiting:
        texts[record.key] = f"{label(name, 24)}  {number(record.score, 4)}"
        rest = []
        for rank, (member, weight) in enumerate(evidence.members(record).items()):
            key, has_room = record.members[member], rank < MAX_MEMBERS and len(waiting) < _MAX_NODES
            is_new = all(other.key != key for _, other in waiting)
            if is_new and has_room and (found := evidence.store.record(key)):
                waiting.append((member, found))
            elif is_new:
                rest.append(weight)
                continue
            edges.append((key, record.key, weight if record.weights else None))
        if rest:
            texts[f"{record.key} rest"] = f"{len(rest)} more"
            edges.append((f"{record.key} rest", record.key, sum(rest) if record.weights else None))
    return texts, edges


def stack(evidence: Evidence) -> Plot:
    name, root = _first(evidence, bool, "blend")
    texts, edges = _graph(evidence, name, root)
    levels = dict.fromkeys(texts, 0)
    for _ in texts:
        for member, blend, _weight in edges:
            levels[blend] = max(levels[blend], levels[member] + 1)
    columns = defaultdict(list)
    for key in sorted(texts, key=lambda key: key.endswith(" rest")):
        columns[levels[key]].append(key)
    (figure, axes), boxes = canvas(height=0.5 + 0.3 * max(3, *map(len, columns.values()))), {}
    figure.set_figwidth(max(7.2, 2.7 * len(columns)))
    axes.set(xlim=(-0.4, len(columns) - 0.6), ylim=(1, 0))
    axes.set_axis_off()
    for level, keys in columns.items():
        for i, key in enumerate(keys):
            fill = "#fbe3cd" if key == root.key else PALE if level else "#f3f5f8"
            box = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.5}
            side = "center" if level else "right"
            place = level + 0.25 * (not level), (i + 0.5) / len(keys)
            boxes[key] = axes.text(*place, texts[key], ha=side, va="center", fontsize=8, bbox=box, in_layout=False)
    heaviest = max((abs(weight or 0) for _, _, weight in edges), default=0) or 1
    for member, blend, weight in edges:
        colour = GREY if weight is None else BLUE if weight > 0 else ORANGE
        line = {"arrowstyle": "-", "color": colour, "alpha": 0.55, "linewidth": 0.7 + 4 * abs(weight or 0) / heaviest}
        # An edge that skips a level is bent, or it would hide behind that level's boxes and edges.
        line["connectionstyle"] = f"arc3,rad={0.12 * (levels[blend] - levels[member] > 1)}"
        axes.annotate("", (0, 0.5), (1, 0.5), boxes[blend], boxes[member], line, zorder=1, in_layout=False)
    return figure


def weights(evidence: Evidence) -> Plot:
    name, blend = _first(evidence, lambda record: record.weights, "blend with weights")
    used = list(evidence.members(blend).items())
    rest = [weight for _, weight in used[_MAX_BARS:]]
    figure, axes = signed_bars(dict(used[:_MAX_BARS]))
    varies = blend.weights and len(blend.weights["terms"]) > 1
    axes.set_xlabel("typical weight" if varies else "weight")
    hidden = f"; the {len(rest)} not shown sum to {sum(rest):.3f}" if rest else ""
    axes.set_title(f"{label(name)} uses {len(used)} of {len(blend.members)} members{hidden}")
    return figure


def _varies(blend: Record) -> bool:
    return bool(blend.weights) and any(own.profiles for own in weights_by_target(blend).values())


def meta_weights(evidence: Evidence) -> Plot:
    name, blend = _first(evidence, _varies, "FWLS or Gated blend with meta-features")
    assert blend.weights
    members = blend.weights["members"]
    panels = [
        (f"{target}: {feature}" if target else feature, points, own.typical[:, None] + added - added.mean(1)[:, None])
        for target, own in weights_by_target(blend).items()
        for feature, (points, added) in own.profiles.items()
    ]
    panels = sorted(panels, key=lambda panel: -np.ptp(panel[2], axis=1).sum())[:_MAX_PANELS]
    lines = np.argsort(-np.abs(np.hstack([values for _, _, values in panels])).max(axis=1))[:_MAX_LINES]
    width = 2 if len(panels) == 4 else min(3, len(panels))
    height = -(-len(panels) // width)
    figure, grid = canvas(height=1.2 + 1.9 * height, nrows=height, ncols=width, sharey=True, squeeze=False)
    for axes, (feature, points, values) in zip(grid.flat, panels, strict=False):
        drawn = [axes.plot(points, values[t], color=colour)[0] for t, colour in zip(lines, COLOURS, strict=False)]
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set_xlabel(label(feature, 24) + ("" if role_of(blend) == "gated" else "\n(deviations from its mean)"))
        axes.grid()
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    grid[0, 0].set_ylabel(f"weight in {label(name, 20)}")
    figure.legend(drawn, [label(members[t], 24) for t in lines], loc="outside lower center", ncols=3)
    return figure
