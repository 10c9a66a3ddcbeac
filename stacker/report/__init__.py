"""The HTML report, its plots, and how competitions and candidates display in a notebook.

The names are listed in `__init__.pyi`. They load on first use, since the plots' libraries are slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
