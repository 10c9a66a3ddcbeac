"""MLflow, as a view of the store. Importing this package does not import MLflow.

The names are listed in `__init__.pyi`. They load on first use, so that a command can start MLflow's process before
pandas is imported.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
