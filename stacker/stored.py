"""How stored models name this package's classes and functions: by name alone, wherever they are defined.

Stored pickles call `stacker.stored.find`, so that path is part of the workspace's format, and no other is.
"""

import re
from collections import defaultdict
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any


@cache
def _modules_by_name() -> dict[str, list[str]]:
    """Read from the source, since importing every module would load every learner's library."""
    package, found = Path(__file__).parent, defaultdict(list)
    for file in package.rglob("*.py"):
        module = ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        for name in re.findall(r"\n(?:class|def) (\w+)", file.read_text(encoding="utf-8")):
            found[name].append(module)
    return dict(found)


def name_of(thing: Any) -> str | None:
    """The stored name of one of this package's classes or functions; `None` for anything else.

    Where several modules define a name, as with `Linear`, the package's name comes first: "blends.Linear".
    """
    modules = _modules_by_name().get(name := thing.__qualname__, [])
    if thing.__module__ not in modules or thing is find:
        return None
    stored = name if len(modules) == 1 else f"{thing.__module__.split('.')[1]}.{name}"
    return stored if len(_modules_for(stored)) == 1 else None


def _modules_for(stored: str) -> list[str]:
    package, _, name = stored.rpartition(".")
    return [module for module in _modules_by_name().get(name, []) if package in ("", module.split(".")[1])]


def find(stored: str) -> Any:
    """The class or function with a stored name."""
    if len(modules := _modules_for(stored)) != 1:
        raise LookupError(f"this release of stacker has {len(modules)} things called {stored!r}")
    return getattr(import_module(modules[0]), stored.rpartition(".")[2])
