"""The types that every other package speaks in."""

from stacker.core.errors import StackerError, log, require, suggest
from stacker.core.files import write_atomically
from stacker.core.memo import Memo
from stacker.core.protocols import ALL_ROWS, Context, FeatureStep, Fit, Model, Part, Predictor, Setting, Transform
from stacker.core.splits import Pair, Splits
from stacker.core.table import Column, Table
from stacker.core.task import Target, Task, as_public

__all__ = [
    "ALL_ROWS",
    "Column",
    "Context",
    "FeatureStep",
    "Fit",
    "Memo",
    "Model",
    "Pair",
    "Part",
    "Predictor",
    "Setting",
    "Splits",
    "StackerError",
    "Table",
    "Target",
    "Task",
    "Transform",
    "as_public",
    "log",
    "require",
    "suggest",
    "write_atomically",
]
