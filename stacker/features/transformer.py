"""Any scikit-learn transformer as an in-fold step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stacker.core import Table, Target, Transform
from stacker.features.cloning import seeded_clone
from stacker.features.scaling import Scaler
from stacker.features.selecting import as_names


def with_sparse(table: Table, block: Any) -> Table:
    from scipy import sparse

    blocks = [block] if table.sparse is None else [table.sparse, block]
    return replace(table, sparse=sparse.hstack(blocks, format="csr", dtype=np.float32))


def reads_frames(estimator: Any) -> bool:
    """Whether it is a composite that does its own preprocessing, and so gets the user's original columns."""
    parts = [estimator, *(estimator.get_params().values() if hasattr(estimator, "get_params") else [])]
    return any(hasattr(part, name) for part in parts for name in ("named_steps", "transformers", "kw_args"))


@dataclass(frozen=True)
class FittedTransformer:
    transformer: Any
    columns: str | Sequence[str] | None
    scaler: Scaler | None

    def inputs(self, table: Table) -> Any:
        if self.scaler:
            return self.scaler.dense(table, limit=np.inf)
        if self.columns is None:
            return table.frame
        frame = table.select(as_names(self.columns)).frame
        return frame[self.columns] if hasattr(self.transformer, "build_analyzer") else frame[as_names(self.columns)]

    def append(self, table: Table, output: Any) -> Table:
        if hasattr(output, "tocsr"):
            return with_sparse(table, output)
        values = np.asarray(output, dtype=np.float64).reshape(len(table), -1)
        names = [f"{type(self.transformer).__name__}{k}" for k in range(values.shape[1])]
        return table.append(np.where(np.isfinite(values), values, np.nan), names)

    def __call__(self, table: Table) -> Table:
        return self.append(table, self.transformer.transform(self.inputs(table)))


@dataclass(frozen=True)
class Transformer:
    """Adds a transformer's output to the table.

    With `columns`, and for a Pipeline, ColumnTransformer or FunctionTransformer, it gets the original columns.
    Any other gets all columns imputed, encoded and scaled.
    """

    transformer: Any
    columns: str | Sequence[str] | None = None

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        bare = self.columns is None and not reads_frames(self.transformer)
        fitted = FittedTransformer(
            seeded_clone(self.transformer, seed), self.columns, Scaler.fit(table) if bare else None
        )
        return fitted.append(table, fitted.transformer.fit_transform(fitted.inputs(table), target.y)), fitted
