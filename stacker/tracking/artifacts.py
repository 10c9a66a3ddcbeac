"""The files attached to a candidate's run. Plots are plain HTML, which costs far less than matplotlib."""

import csv
import shutil
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from stacker.store import Alias, Record, Store
from stacker.tracking.views import RunLinks

_STYLE = (
    "body{font:14px system-ui,sans-serif;color:#1f2933;background:#fff;margin:20px}"
    "table{border-collapse:collapse;width:100%;max-width:760px}"
    "td{padding:3px 8px;white-space:nowrap}td+td{text-align:right}td:last-child{width:70%}"
    "div{height:14px;background:#2a6fbb}div.negative{background:#d9772b}"
)


def write_artifacts(folder: Path, store: Store, alias: Alias, record: Record, links: RunLinks) -> None:
    """Write a candidate's artifacts to a folder."""
    if record.recipe and (recipe := store.recipe(record.recipe)):
        (folder / ("recipe.py" if "\n" in recipe else "recipe.txt")).write_text(recipe, encoding="utf-8")
    if record.importance:
        _write_bars(folder / "importance.html", "Feature importance", record.importance)
    if record.members:
        rows = [(name, links.runs.get(key)) for name, key in links.resolver.members(record).items()]
        _write_table(folder / "members.csv", ["member", "run_id"], rows)
    if weights := links.resolver.table(record, rename=True):
        values = zip(weights["members"], weights["values"], strict=True)
        _write_table(folder / "weights.csv", ["member", *weights["terms"]], [(name, *row) for name, row in values])
    if means := links.resolver.mean_weights(record):
        _write_bars(folder / "weights.html", "Mean weights of the models", means)
    for submission in (store.folder / "submissions" / Path(name).name for name in alias.submissions):
        if submission.exists():
            shutil.copyfile(submission, folder / f"submission-{submission.name}")


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gains an apostrophe."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value for value in row]
            for row in (header, *rows)
        )


def _write_bars(path: Path, title: str, values: dict[str, float]) -> None:
    """Write a bar chart as HTML."""
    low, high = min(0, *values.values()), max(0, *values.values())
    percent = 100 / (high - low or 1)
    rows = [
        f"<tr><td>{escape(name)}<td>{value:.3f}<td><div class='{'negative' if value < 0 else ''}' "
        f"style='margin-left:{(min(value, 0) - low) * percent:.1f}%;width:{abs(value) * percent:.1f}%'></div>"
        for name, value in sorted(values.items(), key=lambda item: -item[1])
    ]
    page = f"<!doctype html><meta charset='utf-8'><style>{_STYLE}</style><h3>{escape(title)}</h3>"
    path.write_text(f"{page}<table>{''.join(rows)}</table>", encoding="utf-8")
