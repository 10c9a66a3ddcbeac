"""Fitted candidates, as the store keeps them."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow

from stacker.core import ALL_ROWS, Predictor, StackerError, Table
from stacker.data import Schema
from stacker.store.code import dumps

_FEW = 1000


def pack(thing: Any) -> bytes:
    content = dumps(thing)
    return len(content).to_bytes(8) + pyarrow.Codec("zstd", 1).compress(content, asbytes=True)


def unpack(packed: bytes) -> Any:
    """What `pack` or `ModelNode.packed` gave. A length starts with a zero byte, and a bare pickle does not."""
    try:
        if packed[0]:
            return pickle.loads(packed)
        return pickle.loads(pyarrow.Codec("zstd").decompress(packed[8:], int.from_bytes(packed[:8])))
    except Exception as error:
        raise StackerError(
            f"A stored model cannot be loaded ({type(error).__name__}: {error}). "
            "It may come from other versions of Python or the libraries. Train it again."
        ) from error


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
        pickle.dump(self, SimpleNamespace(write=pieces.append), 5)
        return pieces

    def predict(self, table: Table) -> np.ndarray:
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
        return self.fitted.apply(members, meta=self.meta and self.meta(table, needed), table=table)
