"""Candidates' names."""

from typing import Any

from stacker.core import StackerError
from stacker.store.fingerprint import inspect_code


def name_for(given: str | None, family: str, settings: Any) -> str:
    """The user's name; or one that is the same for the same settings, so a rerun does not pile up candidates."""
    if given is None:
        return f"{family.lower()}_{inspect_code(settings).digest[:5]}"
    if not isinstance(given, str) or not given.strip() or len(given) > 200 or not given.isprintable():
        raise StackerError(f"A candidate's name must be 1 to 200 printable characters, not {given!r}.")
    return given
