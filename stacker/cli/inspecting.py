"""The output of `stacker inspect`."""

import json
from collections import defaultdict
from typing import Any

from stacker.data.raw_table import listed

_MAX_LINES = 40


def print_inspection(found: dict[str, Any], as_json: bool) -> None:
    """Print a description as JSON, or as headed lines. Each heading names the options that override it."""
    if as_json:
        print(json.dumps(found, indent=1))
        return
    rows, folds, by_kind = found["rows"], found["folds"], defaultdict(list)
    for name, kind in found["columns"].items():
        by_kind[kind].append(name)
    classes = f", with the classes {listed(found['classes'])}" if found["classes"] else ""
    sections = {
        "Rows": [f"{rows['train']:,} in train and {rows['test']:,} in test"],
        "Target (--target, --task)": [f"{found['target']!r}: {found['task']}{classes}"],
        "Id (--id)": [repr(found["id"]) if found["id"] else "none, so rows are numbered"],
        "Metric (--metric)": [found["metric"]],
        "Folds (--folds, --group, --time)": [f"{folds['kind']}: {folds['description']}, since {folds['why']}"],
        "Forecast (--series)": [found["forecast"] or "none"],
        "Columns (--type)": [
            *(f"{len(names)} {kind}: {listed(names, 12)}" for kind, names in by_kind.items()),
            *(f"unused: {name!r} {why}" for name, why in found["unused"].items()),
        ],
        "Joined (--join, --no-join)": _joins(found["joined"]),
        "Original data (--original, --no-original)": [each["note"].partition(": ")[2] for each in found["original"]],
        "Ignored files": [f"{each['file']} {each['reason']}" for each in found["ignored"]],
        "Warnings": found["warnings"],
    }
    for heading, lines in sections.items():
        more = [f"and {len(lines) - _MAX_LINES} more, which --json lists"] if len(lines) > _MAX_LINES else []
        print(heading)
        for line in [*lines[:_MAX_LINES], *more] or ["none"]:
            print(" ", "".join(filter(str.isprintable, line)))


def _joins(entries: list[dict[str, Any]]) -> list[str]:
    """A line for each join, with all the files that it stacks."""
    files = defaultdict(list)
    for join in entries:
        key = f"by {listed(join['key'])}" if join["key"] else "row by row"
        files[join["table"], f"to {join['to']} {key}, {join['how']}; columns: {join['columns']}"].append(join["file"])
    return [f"{', '.join(names)}: {text}" for (_, text), names in files.items()]
