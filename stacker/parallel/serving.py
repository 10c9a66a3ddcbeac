"""The handler of a worker process: it runs a job as if in the process that submitted it."""

import os
import sys
from collections.abc import Callable
from typing import Any

from stacker.parallel.calls import JobCall
from stacker.parallel.child_process import set_environment
from stacker.parallel.shared_memory import Address, load
from stacker.store.origins import is_users

# The modules that are known to be no helpers of the user's.
_LIBRARIES = set(sys.modules)


def handle(
    started: Callable[[], None], address: Address | None, call: JobCall, sent: float, surroundings: tuple[Any, ...]
) -> Any:
    """Run a call on the shared data at `address`, in the parent's folder, import path and environment."""
    _forget_helpers()
    folder, sys.path[:], environment = surroundings
    os.chdir(folder)
    set_environment(environment)
    run, shared = call.load(sent), address and load(address)
    started()
    return run(shared)


def _forget_helpers() -> None:
    """Unload the user's modules that the last job imported, since their files may have been edited."""
    names = set(sys.modules) - _LIBRARIES
    tops = {name for name in names if "." not in name and getattr(sys.modules[name], "__file__", None)}
    helpers = set(filter(is_users, tops))
    for name in names:
        if name.partition(".")[0] in helpers:
            del sys.modules[name]
        else:
            _LIBRARIES.add(name)
