"""Booster parameters that name columns, translated to positions in the encoded table."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from stacker.core import StackerError, Table


def _whole_columns(table: Table) -> list[int]:
    return [i for i, column in enumerate(table.columns) if column.source is None]


def position(table: Table, column: Any) -> int:
    """A column's place in the table, from its name or its place among the features before any were cut into parts."""
    if str(column) in table.names or not str(column).isdigit():
        return table.position(str(column))
    if int(column) >= len(whole := _whole_columns(table)):
        raise StackerError(f"There is no feature column number {column}: there are {len(whole)}. Give its name.")
    return whole[int(column)]


def positions(table: Table, columns: Any) -> list[int]:
    """From a list, or from text such as "name:a,b"."""
    columns = columns.removeprefix("name:").split(",") if isinstance(columns, str) else columns
    return [position(table, column) for column in columns if column != ""]


def per_column(table: Table, name: str, given: Any, default: float = 0) -> list[Any]:
    """A value for each column, from a dict by column, a list, or text such as "(1,0,-1)" or "a:1,b:-1"."""
    if isinstance(given, str):
        items = [item.strip().rpartition(":") for item in given.strip("()[] ").split(",") if item.strip()]
        given = {column or i: json.loads(value.lstrip("+")) for i, (column, _, value) in enumerate(items)}
    values = np.full(len(table.columns) + (0 if table.sparse is None else table.sparse.shape[1]), default)
    if isinstance(given, dict):
        places, given = positions(table, given), list(given.values())
    elif len(places := list(range(len(values))) if len(given) == len(values) else _whole_columns(table)) < len(given):
        raise StackerError(f"{name} has {len(given)} values for {len(places)} feature columns. Give a dict by name.")
    values[places[: len(given)]] = given
    return values.tolist()


def interaction_groups(table: Table, given: Any) -> list[list[int]]:
    """The groups of columns that may interact. A column's parts, such as a date's month, go with it."""
    if isinstance(given, str):
        given = json.loads(given if given.replace(" ", "").startswith("[[") else f"[{given}]")
    groups = [{table.names[i] for i in positions(table, group)} for group in given]
    return [[i for i, column in enumerate(table.columns) if {column.name, column.source} & group] for group in groups]


def refuse_monotone(params: dict[str, Any], table: Table, categories: Iterable[int]) -> None:
    """Raise `StackerError` for a monotone constraint on a category, on which LightGBM would abort the process."""
    signs = params.get("monotone_constraints")
    for name in (table.names[i] for i in categories if signs and signs[i]):
        raise StackerError(f"{name!r} is a category, so it cannot be monotone. Give it as numbers, in their order.")


def with_constraints(params: dict[str, Any], table: Table) -> dict[str, Any]:
    """The parameters with their monotone and interaction constraints by position."""
    params = dict(params)
    if (name := "monotone_constraints") in params:
        params[name] = per_column(table, name, params[name])
        refuse_monotone(params, table, (i for i, column in enumerate(table.columns) if column.kind == "category"))
    if (name := "interaction_constraints") in params:
        params[name] = interaction_groups(table, params[name])
    return params
