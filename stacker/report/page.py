"""The report: one HTML file that needs no script and no network."""

import io
import warnings
from contextlib import suppress
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
import pandas as pd

from stacker.analysis.segments import worst_rows
from stacker.core import StackerError, write_atomically
from stacker.core.atomic_files import check_writable
from stacker.engine.competition_data import CompetitionData
from stacker.leaderboard.finalists import finalists
from stacker.leaderboard.history import file_label
from stacker.report.advice import next_steps
from stacker.report.blend_plots import varies, weight_curves
from stacker.report.catalogue import PLOTS
from stacker.report.drawing import DARK, STYLE, WIDTH, Plot
from stacker.report.evidence import Evidence
from stacker.report.snippets import describe, number
from stacker.store import Store

_MAX_CURVES, _MAX_COLUMNS, _MAX_CELL = 8, 4, 60


def write_report(
    data: CompetitionData,
    store: Store,
    rows: list[dict[str, Any]],
    path: str | PathLike[str],
    ids: np.ndarray | None = None,
) -> Path:
    """Write the report, given the leaderboard's `rows` and the training rows' `ids`.

    A plot that does not apply is listed with the reason.
    """
    check_writable(path := Path(path).expanduser())
    evidence = Evidence(data, store, rows)
    drawn, skipped = _draw(evidence)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"number": number, "file_label": file_label, "cell": _cell}
    template = environment.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    sound = [name for name, record in evidence.records.items() if not record.flags and name != evidence.name]
    page = template.render(
        about=store.about,
        summary=describe(store.about),
        evidence=evidence,
        n_models=len(evidence.by_weight(evidence.resolver.shares(evidence.record))),
        single=next((name for name in sound if not evidence.records[name].members), None),
        rivals=sum(evidence.verdict(name) == "level" for name in sound),
        finalists=_finalists(store),
        steps=next_steps(evidence),
        worst=_worst_rows(evidence, ids),
        drawn=drawn,
        skipped=skipped,
        dark=DARK,
    )
    with write_atomically(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return path


def _finalists(store: Store) -> dict[str, str]:
    try:
        return finalists(store)
    except StackerError:
        return {}


def _worst_rows(evidence: Evidence, ids: np.ndarray | None) -> pd.DataFrame:
    """The rows with the largest losses, by id or else position, with their values in the columns that matter most."""
    table, columns = worst_rows(evidence.data, evidence.oof), list(evidence.segments["column"][:1])
    with suppress(StackerError):
        columns += evidence.useful_columns
    frame = evidence.data.train.take(table.index.to_numpy()).frame.set_axis(table.index)
    shown = [name for name in dict.fromkeys(columns) if name in frame][:_MAX_COLUMNS]
    table = table.assign(
        **{name: table[name].map("{:.3g}".format) for name in ("probability", "loss") if name in table}
    )
    table = pd.concat([table.rename(columns={"probability": "P(target)"}), frame[shown]], axis=1)
    return table if ids is None else table.set_axis(pd.Index(ids[table.index], name="id"))


def _cell(value: object, digits: int = 6) -> str:
    """A value of the user's data, short enough for a table."""
    text = "" if pd.isna(value) else f"{value:.{digits}g}" if isinstance(value, float | np.floating) else str(value)
    return text if len(text) <= _MAX_CELL else f"{text[: _MAX_CELL - 1]}…"


def _draw(evidence: Evidence) -> tuple[dict[str, list[str]], dict[str, str]]:
    """By name: the SVGs of each plot that applies, and the reason for each that does not."""
    drawn, skipped = {}, {}
    is_regression, has_labels = evidence.data.target.task.is_regression, evidence.data.metric.form == "labels"
    other_tasks = ["calibration", *["confusion"] * (not has_labels)] if is_regression else ["residuals"]
    other_tasks += ["forecast"] * (evidence.data.train.panel is None)
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The browser sets the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for name in (name for name in PLOTS if name not in other_tasks):
            try:
                drawn[name] = [_svg(PLOTS[name](evidence))]
            except StackerError as reason:
                skipped[name] = str(reason)
        for name in [name for name, record in evidence.blends.items() if varies(record)][1:_MAX_CURVES]:
            drawn["meta_weights"].append(_svg(weight_curves(evidence, name)))
    return drawn, skipped


def _svg(figure: Plot) -> str:
    """A figure as an element. One that is wider than the others scrolls, since it could not be read if it shrank."""
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(file := io.StringIO(), format="svg", metadata=no_metadata, transparent=True)
    style = f"min-width: {figure.get_figwidth() * 72:.0f}px" if figure.get_figwidth() > WIDTH else ""
    return f'<svg style="{style}"{file.getvalue().partition("<svg")[2]}'
