"""Results for people and programs, on stdout."""

import json
import textwrap
from collections.abc import Container, Sequence
from typing import Any

import typer
from rich.cells import cell_len

from stacker.leaderboard import history
from stacker.leaderboard.finalists import finalists
from stacker.store import Store, Workspace


def _print_table(header: list[str], rows: Sequence[list[str]], numbers: Container[int]) -> None:
    """Print rows whose first cell is a star or empty. They are padded by hand, as rich is slow for hundreds."""
    table = [["".join(filter(str.isprintable, cell)) for cell in cells] for cells in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        pairs = enumerate(zip(cells, gaps, strict=True))
        padded = (gap + cell if i in numbers else cell + gap for i, (cell, gap) in pairs)
        typer.secho("  ".join(padded).rstrip(), bold=cells is table[0] or bool(cells[0]))


def _print_words(text: str) -> None:
    print(textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False))


def _number(value: float | None, form: str = "#.6g") -> str:
    return "" if value is None else format(value, form)


def _cells(row: dict[str, Any]) -> list[str]:
    public = [] if row["public_score"] is None else [f"public {row['public_score']}"]
    notes = "; ".join(filter(None, [*row["submitted"], *public, *row["tags"], row["notes"]]))
    numbers = _number(row["score"]), _number(row["std"], ".2g"), _number(row["seconds"], ".1f")
    return ["*" * row["recommended"], row["name"], row["kind"], *numbers, notes]


def print_leaderboard(
    rows: list[dict[str, Any]], metric: str, as_json: bool = False, max_rows: int | None = None
) -> None:
    """Print the leaderboard, and why its star is not on the top row."""
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    shown = [row for rank, row in enumerate(rows) if max_rows is None or rank < max_rows or row["recommended"]]
    _print_table(["", "name", "kind", metric, "fold std", "seconds", "notes"], [*map(_cells, shown)], (3, 4, 5))
    hidden = f"; `stacker leaderboard` lists {len(rows) - len(shown)} more" if len(shown) < len(rows) else ""
    print(f"* recommended{hidden}")
    for row in shown[1:]:
        if row["reason"]:
            _print_words(row["reason"])


def print_submissions(store: Store, as_json: bool) -> None:
    """Print the history of submissions, oldest first."""
    rows = history.submissions(store)
    if as_json:
        print(json.dumps(rows, indent=1))
    elif not rows:
        print("Nothing has been submitted yet. `stacker submit` writes a file.")
    else:
        header = ["", "time", "file", "candidate", f"CV {store.about['metric']}", "public"]
        _print_table(header, [*map(_submission_cells, rows)], (4, 5))


def _submission_cells(row: history.Submission) -> list[str]:
    scores = _number(row["score"]), _number(row["public_score"], "")
    return ["", row["time"] or "", history.file_label(row), row["name"], *scores]


def print_finalists(store: Store, as_json: bool) -> None:
    """Print the two finalists, each with its reason."""
    rows = [{"name": name, "reason": reason} for name, reason in finalists(store).items()]
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    for place, row in enumerate(rows, 1):
        typer.secho(f"{place}. {row['name']}", bold=True)
        _print_words(row["reason"])


def print_competitions(workspace: Workspace, as_json: bool) -> None:
    """Print a workspace's competitions, the one that commands work on first."""
    stores, names = workspace.stores()[::-1] or [workspace.current()], workspace.names()
    rows = [
        {
            "name": names[store.key],
            **{fact: store.about[fact] for fact in ("task", "metric", "n_rows", "n_folds")},
            "n_candidates": sum(not alias.archived for alias in store.aliases().values()),
            "current": store is stores[0],
        }
        for store in stores
    ]
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    table = [["*" * row["current"], *map(str, [*row.values()][:-1])] for row in rows]
    _print_table(["", "name", "task", "metric", "rows", "folds", "candidates"], table, (4, 5, 6))
    print("* commands work on this one; `stacker competitions --competition NAME` switches")
