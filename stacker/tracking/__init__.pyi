from .export import export_model as export_model
from .tracker import PROCESS as PROCESS
from .tracker import Tracker as Tracker
from .tracker import sync as sync
from .ui import serve_ui as serve_ui
