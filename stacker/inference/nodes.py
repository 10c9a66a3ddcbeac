"""Fitted candidates, as the store keeps them."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import pyarrow

from stacker.core import Predictor, Table, Transform
from stacker.data import Schema


def pack(thing: Any) -> bytes:
    content = cloudpickle.dumps(thing)
    return len(content).to_bytes(8) + pyarrow.Codec("zstd", 1).compress(content, asbytes=True)


def unpack(packed: bytes) -> Any:
    return pickle.loads(pyarrow.Codec("zstd").decompress(packed[8:], int.from_bytes(packed[:8])))


@dataclass(frozen=True)
class FoldModel:
    """One fold's feature steps and learner."""

    transform: Transform
    predictor: Predictor

    def predict(self, table: Table) -> np.ndarray:
        """In blocks, since feature steps can make a table many times wider."""
        blocks = np.array_split(np.arange(len(table)), 1 + len(table) // 100_000)
        return np.vstack([self.predictor.predict(self.transform(table.take(rows))) for rows in blocks])


@dataclass(frozen=True)
class ModelNode:
    """The weighted mean of packed `FoldModel`s, in the metric's space."""

    schema: Schema
    folds: list[bytes]
    shares: list[float]

    def predict(self, table: Table) -> np.ndarray:
        return np.sum(
            [share * unpack(fold).predict(table) for fold, share in zip(self.folds, self.shares, strict=True)], axis=0
        )


@dataclass(frozen=True)
class BlendNode:
    """A fitted blend. `meta` makes its meta-features from the table and the predictions of the candidates in `needs`."""

    schema: Schema
    fitted: Any
    meta: Any
    needs: list[str]

    def predict(self, table: Table, members: Sequence[np.ndarray | None], needed: list[np.ndarray]) -> np.ndarray:
        return self.fitted.apply(members, meta=self.meta and self.meta(table, needed), table=table)
