"""The process that talks to MLflow. It reads one request a line and answers each with an error's text, or ""."""

import faulthandler
import gc
import json
import os
import sys
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

# It ends after this many seconds without a request or without progress, so nobody waits on it for ever.
_PATIENCE = 120


def _progress() -> None:
    faulthandler.dump_traceback_later(_PATIENCE, exit=True)


def _listen(requests: SimpleQueue[str]) -> None:
    """Its input closes when its parent ends, however that happens."""
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)


def _cause(error: BaseException) -> str:
    """The innermost error: "Connection refused" says more than the layers around it."""
    inner = error.__cause__ or error.__context__
    return _cause(inner) if inner else f"{type(error).__name__}: {error}"


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    requests: SimpleQueue[str] = SimpleQueue()
    Thread(target=_listen, args=[requests], daemon=True).start()
    _progress()
    # Collecting garbage during the imports and the first sync would make them half as slow again.
    gc.disable()
    from stacker.store import Store
    from stacker.tracking import database
    from stacker.tracking.destination import Destination
    from stacker.tracking.mirror import Mirror

    mirrors: dict[str, Mirror] = {}
    births: dict[Destination, int | None] = {}
    while request := requests.get():
        _progress()
        folder, address, is_file = json.loads(request)
        store, destination, answer = Store(Path(folder)), Destination(address, is_file), ""
        try:
            if store.about:
                if is_file:
                    database.create(destination)
                if request not in mirrors:
                    mirrors[request] = Mirror(store, destination, _progress)
                if births.setdefault(destination, birth := destination.birth()) != birth:
                    os._exit(0)  # MLflow holds on to the file that was replaced; a new process will not.
                mirrors[request].sync()
        except Exception as error:
            answer = _cause(error)
        print(json.dumps(answer), file=answers, flush=True)
        if not gc.isenabled():
            gc.freeze()
            gc.enable()


if __name__ == "__main__":
    main()
