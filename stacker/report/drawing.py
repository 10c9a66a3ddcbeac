"""The plots' shared look, and users' text made safe for matplotlib."""

import io
import textwrap
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from stacker.report.shortening import MAX_LENGTH, shorten

BLUE, ORANGE, GREEN, GREY, PALE, INK = "#2a6fbb", "#d9772b", "#1d8a5b", "#7b8794", "#c9d6e6", "#1f2933"
COLOURS = (BLUE, ORANGE, GREEN, "#8e5bb5", "#c2404a", "#1ba3b5", "#8a6d3b", "#d670ad")
GRID, PAPER, PEACH = "#e8ecf0", "#f3f5f8", "#fbe3cd"
# What the report's style sheet turns each colour into on a dark page.
DARK = {BLUE: "#62a3ea", GREEN: "#43bd88", GREY: "#93a0ae", PALE: "#3a4c63", INK: "#e2e8ef"}
DARK |= {GRID: "#2c3540", PAPER: "#252d37", PEACH: "#5a3a1e", COLOURS[4]: "#f0868e"}

# Inches. On a phone that is 350 pixels, in which the text can still be read.
WIDTH = 4.4
_TITLE_LENGTH = 60

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "text.usetex": False,
    "text.parse_math": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9,
    "figure.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "stacker",
}


class Plot(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=130)
        return buffer.getvalue()


def canvas(rows: int | None = None, height: float = 3.3, **grid: Any) -> tuple[Plot, Any]:
    """A figure and its axes: `height` inches high, or enough for `rows` lines of text. `grid` goes to `subplots`."""
    figure = Plot((WIDTH, height if rows is None else 0.9 + 0.2 * rows), layout="constrained")
    return figure, figure.subplots(**grid)


def labels(texts: Iterable[object], max_length: int = MAX_LENGTH) -> list[str]:
    """Short lines of plain text, distinct if the texts are.

    Matplotlib reads `$` as mathematics and hides legend entries that start with `_`.
    """
    lines = ["".join(character if character.isprintable() else " " for character in str(text)) for text in texts]
    short = shorten(lines, max_length)
    return [" " * line.startswith("_") + short[line].replace("$", r"\$") for line in lines]


def label(text: object, max_length: int = MAX_LENGTH) -> str:
    return labels([text], max_length)[0]


def title(figure: Plot, text: str) -> None:
    """Put wrapped text above the whole figure, since long names leave the axes narrow."""
    lines = textwrap.fill(text, _TITLE_LENGTH, break_long_words=False, break_on_hyphens=False)
    figure.suptitle(lines, x=0.01, ha="left")


def legend(figure: Plot, ncols: int = 2, **entries: Any) -> None:
    figure.legend(loc="outside lower center", ncols=ncols, fontsize=8, columnspacing=1, handlelength=1.5, **entries)


def name_rows(axes: Axes, names: Collection[str]) -> np.ndarray:
    """Label the y axis from the top down, and return the positions."""
    axes.set_yticks(positions := np.arange(len(names)), labels(names), fontsize=8.5)
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=3)
    axes.grid(axis="x")
    return positions


def heat_map(axes: Axes, names: Collection[str], values: np.ndarray, low: float = 0) -> np.ndarray:
    """A square matrix of fractions, written as percentages and shaded from `low` to 1. Returns the positions.

    The shade is an opacity, so that one colour of text can be read on all cells, on a light page and a dark one.
    """
    positions = name_rows(axes, names)
    shades = np.nan_to_num(0.04 + 0.5 * (values - low) / (1 - low or 1)).clip(0, 1)
    axes.pcolormesh(positions, positions, to_rgba_array([BLUE] * values.size, shades.ravel()).reshape(*values.shape, 4))
    for (i, j), value in np.ndenumerate(values):
        axes.text(j, i, "" if np.isnan(value) else f"{100 * value:z.0f}", ha="center", va="center", fontsize=8)
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return positions


def signed_bars(values: Mapping[str, float]) -> tuple[Plot, Axes]:
    """Bars labelled with their values, all to three digits of the largest."""
    figure, axes = canvas(len(values))
    colours = [BLUE if value >= 0 else ORANGE for value in values.values()]
    bars = axes.barh(name_rows(axes, values), list(values.values()), 0.7, color=colours)
    decimals = max(0, 2 - int(np.floor(np.log10(max(map(abs, values.values()), default=0) or 1))))
    axes.bar_label(bars, fmt=f"{{:z.{decimals}f}}", padding=3, fontsize=8)
    axes.axvline(0, color=GREY, linewidth=0.8)
    # The labels give the values, so the axis only needs room for them.
    low, high = min(0, *values.values()), max(0, *values.values())
    room = (0.2 + 0.05 * decimals) * (high - low or 1)
    axes.set(xlim=(low - room * (1.3 if low < 0 else 0.05), high + room * (1.3 if low < 0 else 1)), xticks=[])
    axes.spines[["left", "bottom"]].set_visible(False)
    return figure, axes


def name_points(axes: Axes, points: Mapping[str, tuple[float, float]]) -> None:
    """Write each point's label, in order, unless it would cover an earlier one. Call it once the limits are set."""
    axes.autoscale_view()
    taken: list[np.ndarray] = []
    for name, point in points.items():
        place = (axes.transScale + axes.transLimits).transform(point)
        if 0 <= place[1] <= 1 and not any((np.abs(place - other) < (0.5, 0.07)).all() for other in taken):
            taken.append(place)
            side = "right" if place[0] > 0.7 else "left" if place[0] < 0.3 else "center"
            axes.annotate(name, point, (0, 6), textcoords="offset points", ha=side, fontsize=8)
