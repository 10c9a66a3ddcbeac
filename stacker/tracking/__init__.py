"""MLflow, as a view of the store. Importing this package does not import MLflow.

Names load on first use, so that a command can start MLflow's process before pandas is imported.
"""

from typing import TYPE_CHECKING

from stacker.lazy import on_first_use

if TYPE_CHECKING:
    from stacker.tracking.export import export_model
    from stacker.tracking.sync_process import PROCESS
    from stacker.tracking.tracker import Tracker, sync
    from stacker.tracking.ui import serve_ui

_HOMES = {
    "PROCESS": "sync_process",
    "Tracker": "tracker",
    "export_model": "export",
    "serve_ui": "ui",
    "sync": "tracker",
}

__all__ = ["PROCESS", "Tracker", "export_model", "serve_ui", "sync"]

__getattr__ = on_first_use(__name__, _HOMES)
