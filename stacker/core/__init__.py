"""The types that every other package speaks in."""

from stacker.core.atomic_files import write_atomically
from stacker.core.candidate_ref import CandidateRef
from stacker.core.errors import StackerError, log, require, suggest
from stacker.core.memo import Memo
from stacker.core.protocols import (
    ALL_ROWS,
    Context,
    FeatureStep,
    FitResult,
    FoldData,
    Model,
    Predictor,
    Transform,
)
from stacker.core.splits import Pair, Splits
from stacker.core.table import Column, Table
from stacker.core.task import Target, Task, as_public

__all__ = [
    "ALL_ROWS",
    "CandidateRef",
    "Column",
    "Context",
    "FeatureStep",
    "FitResult",
    "FoldData",
    "Memo",
    "Model",
    "Pair",
    "Predictor",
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
