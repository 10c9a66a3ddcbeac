"""The report: one HTML file that needs no script and no network."""

import io
import warnings
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style

from stacker.core import StackerError, write_atomically
from stacker.core.atomic_files import check_writable
from stacker.engine.competition_data import CompetitionData
from stacker.report.advice import next_steps
from stacker.report.catalogue import PLOTS
from stacker.report.drawing import STYLE
from stacker.report.evidence import Evidence
from stacker.report.snippets import describe, number
from stacker.store import Store


def write_report(data: CompetitionData, store: Store, rows: list[dict[str, Any]], path: str | PathLike[str]) -> Path:
    """Write the report, given the leaderboard's `rows`. A plot that does not apply is listed with the reason."""
    check_writable(path := Path(path).expanduser())
    evidence = Evidence(data, store, rows)
    drawn, skipped = _draw(evidence)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["number"] = number
    template = environment.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    sound = [name for name, record in evidence.records.items() if not record.flags and name != evidence.name]
    level = [name for name in sound if evidence.verdict(name) == "level"]
    page = template.render(
        about=store.about,
        summary=describe(store.about),
        evidence=evidence,
        single=next((name for name in sound if not evidence.records[name].members), None),
        rivals=len(level),
        leader=next((name for name in level if evidence.sign * evidence.gaps[name].difference > 0), None),
        steps=next_steps(evidence),
        drawn=drawn,
        skipped=skipped,
    )
    with write_atomically(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return path


def _draw(evidence: Evidence) -> tuple[dict[str, str], dict[str, str]]:
    """By name: the SVG of each plot that applies, and the reason for each that does not."""
    drawn, skipped = {}, {}
    other_task = "calibration" if evidence.data.target.task.is_regression else "residuals"
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The browser sets the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for name in (name for name in PLOTS if name != other_task):
            try:
                PLOTS[name](evidence).savefig(svg := io.StringIO(), format="svg", metadata=no_metadata)
                drawn[name] = svg.getvalue()[svg.getvalue().index("<svg") :]
            except StackerError as reason:
                skipped[name] = str(reason)
    return drawn, skipped
