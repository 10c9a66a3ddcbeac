"""Why a blend works, and which members it needs. Arithmetic on arrays.

`P` is `(n_rows, n_members)` or `(n_rows, n_members, n_outputs)`, as for `Blend.fit`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
