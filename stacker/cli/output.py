"""Results for people and programs, on stdout."""

import json
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_leaderboard(rows: list[dict[str, Any]], metric: str, as_json: bool = False, most: int | None = None) -> None:
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    table = Table(box=None, header_style="bold", pad_edge=False)
    for heading in ("", "name", "kind", metric, "fold std", "seconds", "notes"):
        table.add_column(heading, justify="right" if heading in (metric, "fold std", "seconds") else "left")
    shown = [row for rank, row in enumerate(rows) if most is None or rank < most or row["recommended"]]
    for row in shown:
        score, spread = (
            "" if row[key] is None else f"{row[key]:.{digits}g}" for key, digits in (("score", 6), ("std", 2))
        )
        notes = [*([] if row["public_score"] is None else [f"public {row['public_score']}"]), row["notes"]]
        cells = "*" * row["recommended"], row["name"], row["kind"], score, spread, f"{row['seconds']:.1f}"
        table.add_row(*map(Text, (*cells, "; ".join(filter(None, notes)))), style="bold" if row["recommended"] else "")
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)
    hidden = f"; `stacker leaderboard` lists {len(rows) - len(shown)} more" if len(shown) < len(rows) else ""
    console.print(f"* recommended{hidden}", markup=False)
