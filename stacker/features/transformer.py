"""A scikit-learn transformer, or any object with `fit` and `transform`, as a feature step."""

import inspect
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from stacker.core import StackerError, Table, Target, Transform
from stacker.features.cloning import seeded_clone
from stacker.features.scaling import Scaler
from stacker.features.step import Columns, Step, as_names


@runtime_checkable
class SupportsTransform(Protocol):
    """An object with `transform`, and with `fit` or `fit_transform`."""

    def transform(self, X: Any, /) -> object: ...


def with_sparse(table: Table, block: Any) -> Table:
    """The table with more sparse features."""
    from scipy import sparse

    blocks = [block] if table.sparse is None else [table.sparse, block]
    return replace(table, sparse=sparse.hstack(blocks, format="csr", dtype=np.float32))


def reads_frames(estimator: Any) -> bool:
    """Whether it is a composite that does its own preprocessing, and so gets the user's original columns."""
    inner = [estimator, *(estimator.get_params().values() if hasattr(estimator, "get_params") else [])]
    return any(hasattr(each, name) for each in inner for name in ("named_steps", "transformers", "kw_args"))


def _weight_params(transformer: Any) -> list[str]:
    """The keywords under which a transformer, or the steps of a Pipeline, take sample weights."""
    if hasattr(transformer, "named_steps"):
        return [f"{name}__{param}" for name, step in transformer.steps for param in _weight_params(step)]
    for method in filter(None, (getattr(transformer, name, None) for name in ("fit_transform", "fit"))):
        if "sample_weight" in (params := inspect.signature(method).parameters):
            return ["sample_weight"]
        if all(param.kind != param.VAR_KEYWORD for param in params.values()):
            break
    return []


@dataclass(frozen=True)
class FittedTransformer:
    """A fitted `Transformer`. `added` names the columns to take, if the output is a frame that may repeat its input."""

    transformer: Any
    columns: Columns | None
    scaler: Scaler | None
    added: list[str] | None = None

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
        try:
            values = np.asarray(output if self.added is None else output[self.added], dtype=np.float64)
            values = values.reshape(len(table), -1)
        except (TypeError, ValueError) as error:
            raise StackerError(f"{self.transformer!r} must return numbers, with a row for each row: {error}") from error
        names = [str(name) for name in self.added or ()]
        names = names or [f"{type(self.transformer).__name__}{k}" for k in range(values.shape[1])]
        return table.append(np.where(np.isfinite(values), values, np.nan), names)

    def __call__(self, table: Table) -> Table:
        return self.append(table, self.transformer.transform(self.inputs(table)))


@dataclass(frozen=True)
class Transformer(Step):
    """Add a transformer's output to the columns. `features=` wraps a transformer in this by itself.

    A Pipeline, ColumnTransformer or FunctionTransformer gets the original frame, and so does a plain object of your
    own. Any other scikit-learn transformer gets the dense columns imputed, encoded and scaled.

    Parameters
    ----------
    transformer : object
        It has `transform(X)`, and `fit(X, y)` or `fit_transform(X, y)`. Each fold fits a copy, with the weights if it
        takes `sample_weight`. If a plain object returns a frame, the new and changed columns are added by name.
    columns : str or list of str, optional
        Give it just these columns, with their original values.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> comp.train(models.Linear(), [features.Transformer(PCA(1), ["mean area", "worst area"])]).score > 0.95
    True
    """

    transformer: SupportsTransform
    columns: Columns | None = None
    is_built_in = False

    def fit_step(self, table: Table, target: Target, seed: int) -> tuple[Table, Transform]:
        copy, is_plain = seeded_clone(self.transformer, seed), not hasattr(self.transformer, "get_params")
        is_scaled = self.columns is None and not is_plain and not reads_frames(copy)
        fitted = FittedTransformer(copy, self.columns, Scaler.fit(table) if is_scaled else None)
        weights = {} if target.weight is None else dict.fromkeys(_weight_params(copy), target.weight)
        if hasattr(copy, "fit_transform"):
            output = copy.fit_transform(fitted.inputs(table), target.y, **weights)
        else:
            copy.fit(fitted.inputs(table), target.y, **weights)
            output = copy.transform(fitted.inputs(table))
        if is_plain and isinstance(output, pd.DataFrame):
            given = fitted.inputs(table)
            fitted = replace(fitted, added=[name for name in output if not output[name].equals(given.get(name))])
        return fitted.append(table, output), fitted
