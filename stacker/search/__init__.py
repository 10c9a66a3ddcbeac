"""What to train next, and what to submit.

The leaderboard must answer at once, so what trains is imported on first use.
"""

from stacker.lazy import on_first_use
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

__getattr__ = on_first_use(__name__, _HOMES)
