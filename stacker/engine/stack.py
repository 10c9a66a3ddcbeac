"""A candidate and everything under it, loaded to predict new rows."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stacker.core import StackerError, Table
from stacker.engine.nodes import BlendNode, ModelNode, unpack
from stacker.engine.upgrades import made_with
from stacker.metrics import Metric
from stacker.store import Store


@dataclass(frozen=True)
class Stack:
    """A candidate's fitted models and blends, by key.

    `nodes` has each blend after its members. Members without weight are `None` in `members`, and not loaded.
    `origins` has the library versions that made each node, and its name. Older exports lack it.
    """

    nodes: dict[str, ModelNode | BlendNode]
    members: dict[str, list[str | None]]
    metric: Metric
    dtype: np.dtype
    origins: dict[str, tuple[dict[str, str], str]] | None = None

    @classmethod
    def load(cls, store: Store, key: str, metric: Metric) -> "Stack":
        stack = cls({}, {}, metric, store.predictions(key, "test").dtype, {})
        stack._load(store, key, {alias.key: name for name, alias in reversed(store.aliases().items())})
        return stack

    def _load(self, store: Store, key: str, names: dict[str, str]) -> None:
        if key in self.nodes:
            return
        record, packed = store.record(key), store.predictor(key)
        name = names.get(key, key)
        if record is None or packed is None:
            if record and record.kind == "import":
                raise StackerError(
                    f"{name!r} was imported as predictions, so it cannot predict new rows. Blend without it."
                )
            raise StackerError(f"The fitted models of {name!r} were pruned or damaged. Train it again.")
        assert self.origins is not None
        self.origins[key] = record.versions, repr(name)
        with made_with(*self.origins[key]):
            node = unpack(packed)
        if isinstance(node, BlendNode):
            keys = list(record.members.values())
            self.members[key] = [member if i in node.fitted.used else None for i, member in enumerate(keys)]
            for member in filter(None, [*self.members[key], *node.needs]):
                self._load(store, member, names)
        self.nodes[key] = node

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Predict new rows: `(n_rows, n_outputs)` in the target's units."""
        done: dict[str, np.ndarray] = {}
        tables: dict[str, Table] = {}
        for key, node in self.nodes.items():
            with made_with(*self.origins[key]) if self.origins else nullcontext():
                if (schema := repr(node.schema)) not in tables:
                    tables[schema] = node.schema.encode(frame)
                if isinstance(node, ModelNode):
                    done[key] = self.metric.from_space(node.predict(tables[schema]))
                else:
                    members = [done[member] if member else None for member in self.members[key]]
                    done[key] = node.predict(tables[schema], members, [done[needed] for needed in node.needs])
            # Blends were fitted on predictions as stored, and logits would magnify the difference.
            done[key] = done[key].astype(self.dtype)
        return done[key]
