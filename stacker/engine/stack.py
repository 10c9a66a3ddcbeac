"""A candidate and everything under it, loaded to predict new rows."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import cast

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
        tables: dict[str, Table] = {}

        def table(key: str) -> Table:
            if (schema := repr(self.nodes[key].schema)) not in tables:
                tables[schema] = self.nodes[key].schema.encode(frame)
            return tables[schema]

        def of_model(key: str) -> np.ndarray:
            return self.metric.from_space(cast(ModelNode, self.nodes[key]).predict(table(key)))

        return self.combine(of_model, table)

    def combine(self, of_model: Callable[[str], np.ndarray], table: Callable[[str], Table]) -> np.ndarray:
        """Pass the models' predictions up through the blends. Both functions take a node's key.

        of_model : a model's predictions, in the target's units
        table : the rows as a blend sees them
        """
        done: dict[str, np.ndarray] = {}
        for key, node in self.nodes.items():
            with made_with(*self.origins[key]) if self.origins else nullcontext():
                if isinstance(node, ModelNode):
                    done[key] = of_model(key)
                else:
                    members = [done[member] if member else None for member in self.members[key]]
                    done[key] = node.predict(table(key), members, [done[needed] for needed in node.needs])
            # Blends were fitted on predictions as stored, and logits would magnify the difference.
            done[key] = done[key].astype(self.dtype)
        return done[key]
