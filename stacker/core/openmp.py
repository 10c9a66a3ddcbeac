"""macOS's OpenMP clash: PyTorch and the boosters each load a `libomp`, and a process with both crashes on threads."""

import sys
from collections.abc import Iterable

# Words that show, in a pickle, that it may run a library. The network and some steps rank columns with LightGBM.
_WORDS = {
    "torch": (b"torch", b"Network"),
    "lightgbm": (b"lightgbm", b"stacker.features", b"Network"),
    "xgboost": (b"xgboost",),
}


def can_clash() -> bool:
    return sys.platform == "darwin"


def openmp_libraries(pickled: bytes) -> frozenset[str]:
    """The clashing libraries that a pickle may run; none where they do not clash."""
    return frozenset(name for name, words in _WORDS.items() if can_clash() and any(word in pickled for word in words))


def safe_threads(threads: int, libraries: Iterable[str] = ("lightgbm",)) -> int:
    """The threads that these libraries may use in this process, beside those that it has loaded."""
    present = {*libraries, *(name for name in _WORDS if name in sys.modules)}
    return 1 if can_clash() and "torch" in present and len(present) > 1 else threads


def needs_own_process(libraries: frozenset[str]) -> bool:
    """Whether running these clashing libraries would bring PyTorch into this process, or a booster beside it."""
    return "torch" in libraries or (bool(libraries) and "torch" in sys.modules)
