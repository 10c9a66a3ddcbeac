"""Out-of-fold stacking for tabular competitions. Start with `Competition`.

The names are listed in `__init__.pyi`. They load on first use, so that the command starts quickly.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
