"""Time budgets, and the limits of a tuning study."""

import re
from dataclasses import dataclass

from stacker.core import StackerError

_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_TERM = r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*"


def seconds_in(budget: str | float) -> float:
    """Read a budget as seconds. It is a number, or text such as "90s", "10m" or "1h30m"."""
    text = str(budget).lower()
    terms = re.findall(_TERM, text)
    if not re.sub(_TERM, "", text) and all(unit in _UNITS for _, unit in terms):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in terms)
        if seconds > 0:
            return seconds
    raise StackerError(f"The budget {budget!r} is not a positive time. Write it like 90s, 10m or 2h.")


@dataclass(frozen=True)
class Limits:
    """A study's maximum trials and wall time. With neither limit, it runs 20 trials."""

    trials: int | None = None
    budget: str | float | None = None

    def __post_init__(self) -> None:
        if self.trials is not None and self.trials < 1:
            raise StackerError(f"trials must be 1 or more, not {self.trials}.")

    @property
    def seconds(self) -> float:
        return float("inf") if self.budget is None else seconds_in(self.budget)

    @property
    def max_trials(self) -> float:
        return self.trials or (20 if self.budget is None else float("inf"))


def folds_for(rows: int, columns: int, outputs: int, capacity: float) -> int:
    """Ten folds where `capacity` core-seconds can train the whole zoo on them with time to spare, else five."""
    return 10 if 100 <= rows <= 5000 * capacity / ((columns + 20) * outputs**0.5) else 5
