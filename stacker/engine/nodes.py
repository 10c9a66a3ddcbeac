"""Fitted candidates, as the store keeps them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow

from stacker.core import ALL_ROWS, Predictor, Table
from stacker.core.openmp import can_clash, needs_own_process, openmp_libraries
from stacker.data import Schema
from stacker.engine.upgrades import OTHER_PYTHON, LoadError
from stacker.store.code import StoringPickler, dumps
from stacker.store.migration import loads

# Up to this many rows, unpacking the fold models is most of the work of predicting.
_FEW_ROWS = 1000


def pack(thing: Any) -> bytes:
    """Pickle for the store and compress. The pickle's length comes first."""
    content = dumps(thing, to_store=True)
    return len(content).to_bytes(8) + pyarrow.Codec("zstd", 1).compress(content, asbytes=True)


def unpack(packed: bytes) -> Any:
    """Load what `pack` or `ModelNode.packed` gave."""
    try:
        return loads(_pickle_in(packed))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise LoadError(
            f"A stored model cannot be loaded ({cause}). "
            "It may come from other versions of Python or the libraries. Train it again.",
            cause,
        ) from error


def _pickle_in(packed: bytes) -> bytes:
    """Decompress, unless it is a bare pickle: a length starts with a zero byte, and a pickle does not."""
    pickled = packed
    if not packed[0]:
        pickled = pyarrow.Codec("zstd").decompress(packed[8:], int.from_bytes(packed[:8]), asbytes=True)
    # Another Python's bytecode loads, and then crashes the process or computes something else.
    if OTHER_PYTHON.get() and b"\x08CodeType" in pickled:
        raise ValueError("it holds your own code, compiled for another Python")
    return pickled


@dataclass(frozen=True)
class ModelNode:
    """The weighted mean of packed predictors, in the metric's space. `numbers` are the folds they were fitted in."""

    schema: Schema
    folds: list[bytes]
    shares: list[float]
    numbers: list[int]

    @classmethod
    def mean(cls, nodes: Sequence["ModelNode"]) -> "ModelNode":
        """One node that averages these."""
        folds, numbers = [fold for node in nodes for fold in node.folds], [k for node in nodes for k in node.numbers]
        return cls(nodes[0].schema, folds, [share / len(nodes) for node in nodes for share in node.shares], numbers)

    def packed(self) -> list[bytes]:
        """Serialise to byte chunks. Fold models are already compressed and are not copied."""
        chunks: list[bytes] = []
        StoringPickler(SimpleNamespace(write=chunks.append)).dump(self)
        return chunks

    def predict(self, table: Table) -> np.ndarray:
        return _predict_safely(self, lambda: _pickle_in(self.folds[0]) if self.folds else b"", table)

    def _predict(self, table: Table) -> np.ndarray:
        """Predict here. For few rows the fold models stay unpacked; for many, one at a time is in memory."""
        total = np.zeros(1)
        folds = self._unpacked if len(table) <= _FEW_ROWS else map(unpack, self.folds)
        for fold, share in zip(folds, self.shares, strict=True):
            total = total + share * fold.predict(table).astype(np.float64)
        return total

    @cached_property
    def _unpacked(self) -> list[Predictor]:
        return list(map(unpack, self.folds))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_unpacked"}

    def of_fold(self, number: int) -> "ModelNode":
        """The fold models that never saw this fold's validation rows. There are none if only a refit was kept."""
        if number == ALL_ROWS:
            return self
        folds = [fold for fold, own in zip(self.folds, self.numbers, strict=True) if own == number]
        return ModelNode(self.schema, folds, [1 / len(folds) for _ in folds], [number] * len(folds))


@dataclass(frozen=True)
class BlendNode:
    """A fitted blend. `meta` makes its meta-features from the table and the predictions of `needs`."""

    schema: Schema
    fitted: Any
    meta: Any
    needs: list[str]

    def predict(self, table: Table, members: Sequence[np.ndarray | None], needed: list[np.ndarray]) -> np.ndarray:
        return _predict_safely(self, lambda: dumps(self.fitted), table, members, needed)

    def _predict(self, table: Table, members: Sequence[np.ndarray | None], needed: list[np.ndarray]) -> np.ndarray:
        return self.fitted.apply(members, meta=self.meta and self.meta(table, needed), table=table)


def _predict_safely(node: ModelNode | BlendNode, pickled: Callable[[], bytes], *inputs: Any) -> np.ndarray:
    """Predict here, or in a worker if the libraries that the pickled model names could clash with others here."""
    if not (can_clash() and needs_own_process(libraries := openmp_libraries(pickled()))):
        return node._predict(*inputs)
    from stacker.parallel.calls import JobCall
    from stacker.parallel.processes import local_workers

    call = replace(JobCall.of(_predict, node, *inputs), openmp=libraries)
    return np.asarray(local_workers(1).submit_call(call).result())


def _predict(shared: None, node: ModelNode | BlendNode, *inputs: Any) -> np.ndarray:
    return node._predict(*inputs)
