"""A trained candidate as the teacher of `PseudoLabels` or `FromMargins`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker.core import Context, FitResult, FoldData, StackerError, Table
from stacker.models import learners
from stacker.models.learner import Learner
from stacker.store import Record


class StoredTeacher(Learner):
    """A candidate's stored fold models, which serve as teachers without being trained again.

    record, node : the candidate's record, and its fitted models
    identity : that of the `CompetitionData` it was trained on
    """

    is_wrapper = reads_columns = True

    def __init__(self, record: Record, node: Any, identity: str) -> None:
        self.node, self.label = node, f"{record.family}@{record.key[:6]}"
        self.libraries = learners().get(record.family, Learner).libraries
        self.identity, self.columns, self.inherited_reads = identity, record.columns, [record.reads]
        self.original_key, self.uses_original = record.original, bool(record.original)

    def __repr__(self) -> str:
        return self.label

    def fit(self, folds: Sequence[FoldData], context: Context) -> FitResult:
        if (data := context.data) is None or self.identity != data.identity:
            raise StackerError(f"The teacher {self} was trained on other rows, folds or metric. Train it here.")
        if self.uses_original and self.original_key != data.original_key:
            raise StackerError(f"The teacher {self} was trained with other original data. Train it again.")
        changed = [name for name, (digest, _) in self.columns.items() if data.columns.get(name, [""])[0] != digest]
        if changed := changed or [c.name for c in self.node.schema.columns if c.name not in data.train.names]:
            raise StackerError(f"The teacher {self} needs {changed[0]!r} as it was then. Train it on these features.")
        nodes = [self.node.of_fold(fold.number) for fold in folds]
        if not all(node.folds for node in nodes):
            raise StackerError(
                f"The teacher {self} kept only its refit on all rows, which would leak. Train it with refit=0, "
                "or give the model itself as the teacher."
            )
        return FitResult([_TeacherPredictor(node) for node in nodes])


@dataclass(frozen=True)
class _TeacherPredictor:
    """A stored model, for tables that have gained columns since."""

    node: Any

    def predict(self, table: Table) -> np.ndarray:
        schema = self.node.schema
        values = table.values[:, [table.position(column.name) for column in schema.columns]]
        return self.node.predict(Table(values, schema.columns, table.frame[schema.names]))
