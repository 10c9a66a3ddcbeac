"""Candidates' names."""

from stacker.core import StackerError
from stacker.store.keys import settings_digest


def name_for(given: str | None, family: str, settings: object) -> str:
    """Check the name that the user gave, or make one from the settings, so that a rerun adds no new candidate."""
    if given is None:
        return f"{family.lower()}_{settings_digest(settings)}"
    if not isinstance(given, str) or not given.strip() or len(given) > 200 or not given.isprintable():
        raise StackerError(f"A candidate's name must be 1 to 200 printable characters, not {given!r}.")
    return given
