"""Out-of-fold stacking for tabular competitions.

Names load on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Candidate": "competition",
    "Competition": "competition",
    "Folds": "folds",
    "StackerClassifier": "estimators",
    "StackerError": "core",
    "StackerRegressor": "estimators",
}
_PACKAGES = ("blends", "diagnostics", "features", "metrics", "models")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
