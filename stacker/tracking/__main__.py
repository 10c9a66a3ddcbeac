"""The process that talks to MLflow. It reads one request a line, and answers each with any error and warning."""

import faulthandler
import gc
import json
import os
import sys
from pathlib import Path

from stacker.core.lifetime import exit_with, ignore_stop_signals

# It ends after this many seconds without a request or without progress, so nobody waits on it for ever.
_PATIENCE = 120


def _progress() -> None:
    faulthandler.dump_traceback_later(_PATIENCE, exit=True)


def _cause(error: BaseException) -> str:
    """The innermost error: "Connection refused" says more than the layers around it."""
    inner = error.__cause__ or error.__context__
    return _cause(inner) if inner else f"{type(error).__name__}: {error}"


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    ignore_stop_signals()
    exit_with(int(sys.argv[1]))
    _progress()
    # Collecting garbage during the imports and the first sync would make them half as slow again.
    gc.disable()
    from stacker.store import Store
    from stacker.tracking import database
    from stacker.tracking.destination import Destination
    from stacker.tracking.mirror import Mirror

    mirrors: dict[str, Mirror] = {}
    births: dict[Destination, int | None] = {}
    while request := sys.stdin.readline():
        _progress()
        folder, address, is_file = json.loads(request)
        store, destination, data, warning = Store(Path(folder)), Destination(address, is_file), "", ""
        try:
            if store.about:
                is_unusable = destination.belongs_to(store) and database.is_unusable(destination)
                if destination in births and (is_unusable or births[destination] != destination.birth()):
                    os._exit(0)  # MLflow holds on to the file that it opened; a new process will not.
                if is_file:
                    warning = database.create(destination, is_unusable)
                if request not in mirrors:
                    mirrors[request] = Mirror(store, destination, _progress)
                births[destination] = destination.birth()
                mirrors[request].sync()
        except Exception as error:
            data = _cause(error)
        print(json.dumps([data, warning]), file=answers, flush=True)
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
    os._exit(0)


if __name__ == "__main__":
    main()
