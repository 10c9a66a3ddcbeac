"""Out-of-fold stacking for tabular competitions.

Names load on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import Any

from stacker.lazy import on_first_use

__version__ = "0.1.0"

_HOMES = {
    "Candidate": "candidate",
    "Competition": "competition",
    "Folds": "folds",
    "StackerClassifier": "estimators",
    "StackerError": "core",
    "StackerRegressor": "estimators",
}
_PACKAGES = ("blends", "diagnostics", "features", "metrics", "models")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    return import_module(f"{__name__}.{name}") if name in _PACKAGES else on_first_use(__name__, _HOMES)(name)


def __dir__() -> list[str]:
    return __all__
