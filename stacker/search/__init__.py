"""What to train next, and what to submit.

The leaderboard must answer at once, so what trains is imported on first use.
"""

from importlib import import_module
from typing import Any

from stacker.search.budget import Limits, seconds_in
from stacker.search.ranking import COLUMNS, current, find, fresh, leaderboard, members, recommended, relabel, select

_HOMES = {"auto": "planner", "name_for": "naming", "tune": "tuning"}

__all__ = [
    "COLUMNS",
    "Limits",
    "current",
    "find",
    "fresh",
    "leaderboard",
    "members",
    "recommended",
    "relabel",
    "seconds_in",
    "select",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
