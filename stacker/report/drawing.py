"""The plots' shared look, and users' text made safe for matplotlib."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY, PALE, INK = "#2a6fbb", "#d9772b", "#1d8a5b", "#7b8794", "#c9d6e6", "#1f2933"
COLOURS = (BLUE, ORANGE, GREEN, "#8e5bb5", "#c2404a", "#1ba3b5", "#8a6d3b", "#d670ad")

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "text.usetex": False,
    "text.parse_math": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ecf0",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "stacker",
}


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


def canvas(rows: int | None = None, height: float = 3.8, **grid: Any) -> tuple[Plot, Any]:
    """A figure and its axes: `height` inches high, or enough for `rows` lines of text. `grid` goes to `subplots`."""
    figure = Plot((7.2, height if rows is None else 1.1 + 0.22 * rows), layout="constrained")
    return figure, figure.subplots(**grid)


def label(text: object, max_length: int = 30) -> str:
    """One line of plain text. Matplotlib reads `$` as mathematics and hides legend entries that start with `_`."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    if len(line) > max_length:
        line = f"{line[: max_length * 2 // 3]}…{line[-(max_length // 3) :]}"
    return " " * line.startswith("_") + line.replace("$", r"\$")


def name_rows(axes: Axes, names: Iterable[str]) -> np.ndarray:
    """Label the y axis from the top down, and return the positions."""
    labels = [label(name) for name in names]
    axes.set_yticks(positions := np.arange(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x")
    return positions


def signed_bars(values: Mapping[str, float]) -> tuple[Plot, Axes]:
    """Bars labelled with their values, all to three digits of the largest."""
    figure, axes = canvas(len(values))
    colours = [BLUE if value >= 0 else ORANGE for value in values.values()]
    bars = axes.barh(name_rows(axes, values), list(values.values()), 0.7, color=colours)
    decimals = max(0, 2 - int(np.floor(np.log10(max(map(abs, values.values()), default=0) or 1))))
    axes.bar_label(bars, fmt=f"{{:z.{decimals}f}}", padding=3, fontsize=8)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.margins(x=0.18)
    return figure, axes


def name_points(axes: Axes, points: Mapping[str, tuple[float, float]]) -> None:
    """Name each point, in order, unless its name would cover an earlier one. Call it once the limits are set."""
    axes.autoscale_view()
    taken: list[np.ndarray] = []
    for name, point in points.items():
        place = (axes.transScale + axes.transLimits).transform(point)
        if 0 <= place[1] <= 1 and not any((np.abs(place - other) < (0.25, 0.06)).all() for other in taken):
            taken.append(place)
            side = "right" if place[0] > 0.7 else "left" if place[0] < 0.2 else "center"
            axes.annotate(label(name, 24), point, (0, 6), textcoords="offset points", ha=side, fontsize=8)
