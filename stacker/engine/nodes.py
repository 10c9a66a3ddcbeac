"""Fitted candidates, as the store keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow

from stacker.core import ALL_ROWS, Predictor, Table, log
from stacker.core.openmp import can_clash, needs_own_process, openmp_libraries
from stacker.data import Schema
from stacker.engine.upgrades import OTHER_PYTHON, LoadError
from stacker.store.code import StoringPickler, dumps
from stacker.store.migration import loads

_FEW = 1000


def pack(thing: Any) -> bytes:
    content = dumps(thing, to_store=True)
    return len(content).to_bytes(8) + pyarrow.Codec("zstd", 1).compress(content, asbytes=True)


def unpack(packed: bytes) -> Any:
    """What `pack` or `ModelNode.packed` gave. A length starts with a zero byte, and a bare pickle does not."""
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
        folds, numbers = [fold for node in nodes for fold in node.folds], [k for node in nodes for k in node.numbers]
        return cls(nodes[0].schema, folds, [share / len(nodes) for node in nodes for share in node.shares], numbers)

    def packed(self) -> list[bytes]:
        """Its pickle in pieces. The folds are large and compressed already, so they are among them as they are."""
        pieces: list[bytes] = []
        StoringPickler(SimpleNamespace(write=pieces.append)).dump(self)
        return pieces

    def predict(self, table: Table) -> np.ndarray:
        if can_clash() and self.folds and needs_own_process(pickled := _pickle_in(self.folds[0])):
            return _predict_in_worker(pickled, self, table)
        return self._predict(table)

    def _predict(self, table: Table) -> np.ndarray:
        """For few rows unpacking is most of the work, so it is done once. For many, a fold at a time is in memory."""
        total = np.zeros(1)
        for fold, share in zip(
            self._unpacked if len(table) <= _FEW else map(unpack, self.folds), self.shares, strict=True
        ):
            total = total + share * fold.predict(table).astype(np.float64)
        return total

    @cached_property
    def _unpacked(self) -> list[Predictor]:
        return list(map(unpack, self.folds))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_unpacked"}

    def of_fold(self, number: int) -> "ModelNode":
        """The part of it that never saw this fold's held-out rows. It has no `folds` if only a refit was kept."""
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
        if can_clash() and needs_own_process(pickled := dumps(self.fitted)):
            return _predict_in_worker(pickled, self, table, members, needed)
        return self._predict(table, members, needed)

    def _predict(self, table: Table, members: Sequence[np.ndarray | None], needed: list[np.ndarray]) -> np.ndarray:
        return self.fitted.apply(members, meta=self.meta and self.meta(table, needed), table=table)


def _predict_in_worker(pickled: bytes, node: ModelNode | BlendNode, *inputs: Any) -> np.ndarray:
    """Predict in a process that keeps the libraries of `pickled` apart from those that they clash with."""
    from stacker.parallel.calls import JobCall
    from stacker.parallel.processes import local_workers

    call = replace(JobCall.of(_predict, node, *inputs), imports=(), openmp=openmp_libraries(pickled))
    return np.asarray(local_workers(1).submit_call(call, None, log.warning).result())


def _predict(shared: None, node: ModelNode | BlendNode, *inputs: Any) -> np.ndarray:
    return node._predict(*inputs)
