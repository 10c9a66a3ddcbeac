"""How the package talks to its user: one error type and one logger."""

import logging
import sys
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class StackerError(ValueError):
    """A user's mistake. The message names the cause and the fix; the command prints it and exits 2."""


class _ToStderr(logging.Handler):
    """Prints to `sys.stderr`, looked up at each message, since progress displays and notebooks replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A closed terminal must not end a run.
            print(self.format(record), file=sys.stderr)


log = logging.getLogger("stacker")
log.addHandler(_ToStderr())
log.setLevel(log.level or logging.INFO)
log.propagate = False


def suggest(name: object, known: Iterable[object], most: int = 12) -> str:
    """The closing sentence of an "unknown name" message: the nearest known name, or else the known names."""
    names = [str(item) for item in known]
    if close := get_close_matches(str(name), names, n=1):
        return f"Did you mean {close[0]!r}?"
    if not names:
        return "There are none yet."
    return f"Choose from {', '.join(map(repr, names[:most]))}{', ...' if len(names) > most else '.'}"


def require(module: str, extra: str) -> Any:
    """Import a module that comes with an extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise StackerError(
            f"{module} is not installed. Install stacker's {extra!r} extra: pip install '.[{extra}]' in its checkout."
        ) from error
