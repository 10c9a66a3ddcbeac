"""The MLflow UI, served on loopback."""

import os
import socket
from contextlib import suppress
from urllib.parse import urlencode

from stacker.core import StackerError, log
from stacker.store import Store, Workspace
from stacker.tracking.destination import NOTE, OFFLINE, Destination
from stacker.tracking.process import PROCESS
from stacker.tracking.tracker import sync

_COLUMNS = ["metrics.`cv_score`", "metrics.`cv_std`", "metrics.`public_score`", "metrics.`seconds`"]
_COLUMNS += ["params.`family`", "params.`kind`", "params.`features`"]
_LIGHT = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


def link(server: str, store: Store) -> str:
    """The address of a synced store's runs, best first, in the model-training view."""
    view = {
        "workflowType": "machine_learning",
        "orderByKey": _COLUMNS[0],
        "orderByAsc": "false" if store.about["greater_is_better"] else "true",
        "selectedColumns": ",".join(_COLUMNS),
    }
    return f"{server.rstrip('/')}/#/experiments/{store.note(NOTE)['experiment']}/runs?{urlencode(view)}"


def serve_ui(workspace: Workspace, port: int = 5000) -> None:
    """Sync, print a link to the current competition's runs, and be MLflow's server until interrupted.

    Port 0 takes any free one. If `MLFLOW_TRACKING_URI` names a server, the link goes there and nothing is served.
    """
    current, destination = workspace.current(), Destination.of(workspace.root)
    if not destination.is_file:
        # Only a file's replacement is noticed; a server may have lost its runs since the last sync.
        current.keep_note(NOTE, {})
    for store in workspace.stores() if destination.is_file else [current]:
        sync(store)
    PROCESS.stop()
    if destination.address.startswith(("http://", "https://")):
        print(link(str(destination), current), flush=True)
        return
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise StackerError(f"Port {port} is taken or not allowed. Choose another with --port; 0 finds one.") from error
    os.environ.update(OFFLINE | _LIGHT)
    import uvicorn
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = destination.uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = (workspace.root / "mlartifacts").as_uri()
    # The app's start-up hook serves only MLflow's assistant and jobs.
    config = uvicorn.Config("mlflow.server.fastapi_app:app", lifespan="off", log_level="warning")
    config.load()
    with listener, suppress(KeyboardInterrupt):
        log.info("The MLflow UI is ready. Ctrl-C stops it.")
        print(link(f"http://127.0.0.1:{listener.getsockname()[1]}", current), flush=True)
        uvicorn.Server(config).run([listener])
