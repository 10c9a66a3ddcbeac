"""The MLflow UI, served on loopback."""

import json
import os
import socket
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from stacker.core import StackerError, log
from stacker.store import Store, Workspace
from stacker.tracking.destination import NOTE, OFFLINE, Destination
from stacker.tracking.tracker import PROCESS, sync
from stacker.tracking.views import LEADERBOARD, list_view

_LIGHT = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}

# The UI keeps these in the browser. Unset, each click leaves the model-training view, beside an open assistant.
# It forgets a saved view on Back and reload, so each experiment's view is put where it keeps the user's own. That is
# done once, and again if the port comes to serve another competition.
_PREFERENCES = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
for (const [id, store, view] of VIEWS) {
  const place = `MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`;
  if (localStorage[`stacker.view-${id}`] !== store + view) localStorage[place] = view;
  localStorage[`stacker.view-${id}`] = store + view;
}
</script><style>[data-assistant-ui] {display: none !important}</style>"""


def serve_ui(workspace: Workspace, port: int = 5000, competition: str | None = None) -> None:
    """Sync, print a link to the current competition's runs, and be MLflow's server until interrupted.

    Port 0 takes any free one. If `MLFLOW_TRACKING_URI` names a server, the link goes there and nothing is served.
    """
    current, destination = workspace.current(competition), Destination.of(workspace.root)
    if not destination.is_file:
        # Only a file's replacement is noticed; a server may have lost its runs since the last sync.
        current.keep_note(NOTE, {})
    for store in workspace.stores() if destination.is_file else [current]:
        sync(store)
    if destination.address.startswith(("http://", "https://")):
        print(f"{_link(str(destination), current)}&viewStateShareKey={LEADERBOARD}", flush=True)
        return
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise StackerError(f"Port {port} is taken or not allowed. Choose another with --port; 0 finds one.") from error
    PROCESS.kill()
    import uvicorn

    with listener, suppress(KeyboardInterrupt):
        # The app's start-up hook serves only MLflow's assistant and jobs.
        config = uvicorn.Config(_app(destination, workspace), lifespan="off", log_level="warning")
        log.info("The MLflow UI is ready. Ctrl-C stops it.")
        print(_link(f"http://127.0.0.1:{listener.getsockname()[1]}", current), flush=True)
        uvicorn.Server(config).run([listener])


def _link(server: str, store: Store) -> str:
    runs = f"{server.rstrip('/')}/#/experiments/{store.note(NOTE)['experiment']}/runs"
    return f"{runs}?workflowType=machine_learning"


def _preferences(workspace: Workspace) -> str:
    """The script that sets the UI up, with the list's view for each experiment."""
    ids = {store: (store.note(NOTE) or {}).get("experiment") for store in workspace.stores()}
    views = [(id, store.key, json.dumps(list_view(store.about))) for store, id in ids.items() if id]
    return _PREFERENCES.replace("VIEWS", json.dumps(views).replace("<", "\\u003c"))


def _app(destination: Destination, workspace: Workspace) -> Any:
    """MLflow's own ASGI app, without its assistant, which runs commands and calls language models."""
    os.environ.update(OFFLINE | _LIGHT)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
    with warnings.catch_warnings(action="ignore"):
        from mlflow import server
        from mlflow.server import constants, fastapi_app
        from starlette.responses import HTMLResponse

        os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = destination.uri
        os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = (workspace.root / "mlartifacts").as_uri()
        mlflow_app = fastapi_app.create_fastapi_app()
    index = (Path(server.__file__).parent / server.REL_STATIC_DIR / "index.html").read_text(encoding="utf-8")

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if scope["path"] == "/":
            await HTMLResponse(index.replace("</head>", f"{_preferences(workspace)}</head>"))(scope, receive, send)
        elif "/mlflow/assistant" in scope["path"]:
            await HTMLResponse(status_code=404)(scope, receive, send)
        else:
            await mlflow_app(scope, receive, send)

    return app
