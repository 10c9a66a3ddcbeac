"""One small adapter for each learner, and the techniques that wrap them. The names are listed in `__init__.pyi`."""

import sys

import lazy_loader

from stacker.models.learner import Learner

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def learners() -> dict[str, type[Learner]]:
    """The exported learners by name, for the command, the cache keys and the tests. Each declares its libraries."""
    exported = {name: getattr(sys.modules[__name__], name) for name in __all__}
    return {name: kind for name, kind in exported.items() if Learner in getattr(kind, "__mro__", ()) and kind.libraries}
