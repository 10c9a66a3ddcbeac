"""macOS's OpenMP clash: PyTorch and the boosters each load a `libomp`, and a process with both crashes on threads."""

import sys
from collections.abc import Iterable

_CLASHING = ("torch", "lightgbm", "xgboost")


def can_clash() -> bool:
    """Whether this platform has the clash."""
    return sys.platform == "darwin"


def openmp_libraries(pickled: bytes, declared: Iterable[str] = ()) -> frozenset[str]:
    """The clashing libraries that a pickle may run; none where they do not clash.

    The user's code and stored fold models declare nothing, so the libraries that the pickle names count too.
    """
    if not can_clash():
        return frozenset()
    # A stored network holds plain arrays, so its pickle does not name PyTorch.
    known = {*declared, "torch"} if b"NetworkPredictor" in pickled else set(declared)
    return frozenset(name for name in _CLASHING if name in known or name.encode() in pickled)


def safe_threads(threads: int, libraries: Iterable[str] = ("lightgbm",)) -> int:
    """The threads that these libraries may use in this process, beside those that it has loaded."""
    present = {*libraries, *(name for name in _CLASHING if name in sys.modules)}
    return 1 if can_clash() and "torch" in present and len(present) > 1 else threads


def needs_own_process(libraries: frozenset[str]) -> bool:
    """Whether running these clashing libraries would bring PyTorch into this process, or a booster beside it."""
    return "torch" in libraries or (bool(libraries) and "torch" in sys.modules)
