"""MLflow, as a view of the store. Importing this package does not import MLflow."""

from stacker.tracking.export import export_model
from stacker.tracking.tracker import Tracker, sync
from stacker.tracking.ui import serve_ui

__all__ = ["Tracker", "export_model", "serve_ui", "sync"]
