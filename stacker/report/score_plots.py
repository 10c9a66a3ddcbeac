"""Plots of the candidates' scores."""

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from stacker.report.drawing import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PAPER,
    Plot,
    canvas,
    label,
    legend,
    name_points,
    name_rows,
    title,
)
from stacker.report.evidence import Evidence

_MAX_RANKED = 20
_VERDICTS = {
    "better": ("clearly better", GREEN),
    "level": ("too close to call", BLUE),
    "worse": ("clearly worse", GREY),
    "flagged": ("flagged, so in doubt", COLOURS[4]),
}


def _fence(shortfalls: np.ndarray) -> float:
    """How far behind a candidate may be and still be drawn in place, so that a hopeless one squashes nothing."""
    return float(min(shortfalls.max(), 4 * np.quantile(shortfalls, 0.7) or np.inf))


def leaderboard(evidence: Evidence) -> Plot:
    names = [name for rank, name in enumerate(evidence.records) if rank < _MAX_RANKED or name == evidence.name]
    gaps = np.array([evidence.gaps[name].difference for name in names])
    margins = np.nan_to_num([evidence.gaps[name].margin for name in names], posinf=0)
    figure, axes = canvas(len(names) + 3)
    verdicts = np.array([evidence.verdict(name) if name != evidence.name else "itself" for name in names])
    positions = name_rows(axes, [*map(evidence.short, names)])
    reach = _fence((np.abs(gaps) + margins)[verdicts != "flagged"])
    inside = np.abs(gaps) <= reach
    for verdict, (text, colour) in _VERDICTS.items():
        if (chosen := inside & (verdicts == verdict)).any():
            axes.errorbar(
                gaps[chosen], positions[chosen], xerr=margins[chosen], fmt="o", ms=4, color=colour, label=text
            )
    box = {"facecolor": PAPER, "edgecolor": "none", "pad": 1}
    for gap, position, verdict in zip(gaps[~inside], positions[~inside], verdicts[~inside], strict=True):
        text = f"{gap:+.3g}" + ", flagged" * (verdict == "flagged")
        text, side = (f"← {text}", "left") if gap < 0 else (f"{text} →", "right")
        style = {"ha": side, "va": "center", "fontsize": 8, "color": _VERDICTS[verdict][1]}
        axes.text(float(gap > 0), position, text, transform=axes.get_yaxis_transform(), bbox=box, **style)
    axes.plot(0, names.index(evidence.name), "*", ms=12, color=ORANGE, zorder=3)
    axes.axvline(0, color=ORANGE, linewidth=0.8)
    better = "right" if evidence.sign > 0 else "left"
    title(figure, f"{label(evidence.data.metric.name)} gap to {evidence.label(evidence.name)}; {better} is better")
    if axes.containers:
        legend(figure)
    return figure


def time(evidence: Evidence) -> Plot:
    records = {name: r for name, r in evidence.records.items() if not r.flags or name == evidence.name}
    points = {name: (max(evidence.cost(r), 0.01), evidence.score(name)) for name, r in records.items()}
    groups = {name: r.family if r.kind == "model" else f"{r.kind}s" for name, r in records.items()}
    common = list(dict.fromkeys(groups.values()))[: len(COLOURS)]
    groups = {name: group if group in common else "others" for name, group in groups.items()}
    best = next(iter(points.values()))[1]
    worst = best - evidence.sign * _fence(np.abs([score - best for _, score in points.values()]))
    inside = {name: point for name, point in points.items() if evidence.sign * (point[1] - worst) >= -1e-12}
    figure, axes = canvas(height=4)
    for group, colour in (*zip(common, COLOURS, strict=False), ("others", GREY)):
        if some := [point for name, point in inside.items() if groups[name] == group]:
            marker = "D" if group == "blends" else "o"
            axes.plot(*np.transpose(some), marker, ms=5, alpha=0.8, color=colour, label=label(group, 16))
    front: dict[str, tuple[float, float]] = {}
    for name, point in sorted(inside.items(), key=lambda item: (-evidence.sign * item[1][1], item[1][0])):
        if evidence.records[name].kind != "import" and all(point[0] < cost for cost, _ in front.values()):
            front[name] = point
    if front:
        axes.step(
            *np.transpose([*front.values()]), where="pre", color=GREY, lw=0.8, zorder=1, label="best for the time"
        )
    axes.plot(
        *points[evidence.name], "*", ms=13, color=ORANGE, markeredgecolor=INK, label=evidence.label(evidence.name)
    )
    axes.set(xscale="log", xlabel="seconds to train, with any members")
    axes.set_ylabel(f"{label(evidence.data.metric.name)} (up is better)")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    if np.ptp(np.log10([cost for cost, _ in inside.values()])) < 2:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_inverted(evidence.sign < 0)
    axes.margins(0.06, 0.1)
    axes.grid()
    if len(inside) < len(points):
        axes.set_title(f"{len(points) - len(inside)} far worse not shown", color=GREY)
    name_points(axes, {evidence.label(name): point for name, point in front.items() if name != evidence.name})
    legend(figure, 3)
    return figure


def public(evidence: Evidence) -> Plot:
    known, metric = evidence.public, label(evidence.data.metric.name)
    figure, axes = canvas()
    axes.plot(known["score"], known["public_score"], "o", color=BLUE)
    axes.margins(0.15)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim(), xlabel=f"CV {metric}", ylabel=f"public {metric}")
    axes.axline((known["score"].mean(),) * 2, slope=1, color=GREY, linestyle="--", linewidth=0.8)
    axes.locator_params(nbins=4)
    axes.grid()
    gap = f"Public less CV: {(known['public_score'] - known['score']).mean():+.3g} on average"
    agreement = known.corr("spearman").iloc[0, 1] if len(known) > 2 else np.nan
    title(figure, gap if np.isnan(agreement) else f"{gap}; rank correlation {agreement:.2f}")
    name_points(axes, {evidence.label(name): (score, shown) for name, score, shown in known.itertuples()})
    return figure
