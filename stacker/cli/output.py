"""Results for people and programs, on stdout."""

import json
from typing import Any

import typer
from rich.cells import cell_len


def _cells(row: dict[str, Any]) -> list[str]:
    score, spread = (
        "" if row[key] is None else f"{row[key]:{form}}" for key, form in (("score", "#.6g"), ("std", ".2g"))
    )
    notes = [*([] if row["public_score"] is None else [f"public {row['public_score']}"]), *row["tags"], row["notes"]]
    said = "".join(filter(str.isprintable, "; ".join(filter(None, notes))))
    return ["*" * row["recommended"], row["name"], row["kind"], score, spread, f"{row['seconds']:.1f}", said]


def print_leaderboard(
    rows: list[dict[str, Any]], metric: str, as_json: bool = False, max_rows: int | None = None
) -> None:
    """Print the leaderboard. It is padded by hand, as rich's tables take a second for some hundred rows."""
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    shown = [row for rank, row in enumerate(rows) if max_rows is None or rank < max_rows or row["recommended"]]
    table = [["", "name", "kind", metric, "fold std", "seconds", "notes"], *map(_cells, shown)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        padded = (
            gap + cell if 3 <= i <= 5 else cell + gap for i, (cell, gap) in enumerate(zip(cells, gaps, strict=True))
        )
        typer.secho("  ".join(padded).rstrip(), bold=cells is table[0] or bool(cells[0]))
    hidden = f"; `stacker leaderboard` lists {len(rows) - len(shown)} more" if len(shown) < len(rows) else ""
    print(f"* recommended{hidden}")
