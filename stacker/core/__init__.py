"""The types that every other package speaks in."""

from stacker.core.errors import StackerError, log, require, suggest
from stacker.core.files import write_atomically
from stacker.core.protocols import Context, FeatureStep, Fit, Model, Part, Predictor, Transform
from stacker.core.splits import Pair, Splits
from stacker.core.table import Column, Table
from stacker.core.task import Target, Task

__all__ = [
    "Column",
    "Context",
    "FeatureStep",
    "Fit",
    "Model",
    "Pair",
    "Part",
    "Predictor",
    "Splits",
    "StackerError",
    "Table",
    "Target",
    "Task",
    "Transform",
    "log",
    "require",
    "suggest",
    "write_atomically",
]
