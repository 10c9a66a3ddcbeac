"""Post-processing a candidate's predictions with the user's function. The result is stored as a blend of one member."""

import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stacker.blends.arrays import numbers
from stacker.blends.blend_data import as_valid
from stacker.core import StackerError, Task, as_public, log
from stacker.engine.blend_jobs import outcome_of
from stacker.engine.nodes import BlendNode, pack
from stacker.engine.session import Session
from stacker.engine.source_code import code_of
from stacker.store import Record
from stacker.store.keys import blend_key


@dataclass(frozen=True)
class Mapped:
    """The user's function, in the form that `BlendNode` expects of a fitted blend."""

    function: Callable[[np.ndarray], Any]
    task: Task
    used = (0,)

    def apply(self, members: Sequence[np.ndarray], meta: object = None, table: object = None) -> np.ndarray:
        if not len(given := as_public(members[0]).astype(np.float64)):
            return members[0]
        if (output := self.function(given)) is None or np.shape(output) != given.shape:
            got = "nothing" if output is None else f"shape {np.shape(output)}"
            raise StackerError(f"The function of map returned {got} for shape {given.shape}. Return the same shape.")
        output = numbers(output, "The output of map's function").reshape(members[0].shape)
        highest = np.inf if self.task.kind == "multiclass" else 1 + 1e-6
        if not self.task.is_regression and not -1e-6 <= output.min() <= output.max() <= highest:
            raise StackerError(
                f"The function of map must return probabilities, not {output.min():g} to {output.max():g}. Clip them."
            )
        return as_valid(self.task, output)

    def checked(self, predictions: np.ndarray) -> np.ndarray:
        """As `apply`, but refuse a function whose result for a row changes with the other rows."""
        whole, order = self.apply([predictions]), np.argsort(predictions[:, 0])
        for rows in (*np.array_split(order, 2), order[:1], order[-1:]):
            if not np.allclose(self.apply([predictions[rows]]), whole[rows], rtol=1e-9, atol=1e-12):
                raise StackerError(
                    "The function of map gives a row another result among other rows, so test would be treated "
                    "unlike train. Work out means, ranks and quantiles beforehand, and use those numbers in it."
                )
        return whole


def map_candidate(session: Session, function: Any, member_name: str, member: Record, name: str) -> Record:
    """Apply a function to a candidate's predictions and score the result, unless the store holds it."""
    if not callable(function):
        raise StackerError(f"map takes a function of the predictions, such as np.round, not {function!r}.")
    data, store, began = session.data, session.store, time.time()
    mapped, members = Mapped(function, data.target.task), {member_name: member.key}
    try:
        packed = pack(BlendNode(data.schema, mapped, None, []))
    except (TypeError, pickle.PicklingError) as error:
        raise StackerError(
            f"The function of map cannot be stored ({error}). It must not use a competition, a candidate or an open "
            "file: work out the numbers that it needs beforehand."
        ) from error
    if found := store.reusable(key := blend_key(mapped, members, {}, 0)):
        return session.point(name, found)

    def work() -> tuple[np.ndarray | None, np.ndarray]:
        test, covered = store.predictions(member.key, "test"), data.splits.covered
        if member.is_unscored:
            return None, mapped.checked(test)
        oof = store.predictions(member.key, "oof").astype(np.float64)
        oof[covered] = mapped.checked(oof[covered])
        return oof, mapped.apply([test])

    (oof, test), reads = session.watch(name, function, work)
    record = Record(
        key,
        "blend",
        "Map",
        {"function": getattr(function, "__name__", type(function).__name__)},
        seconds=time.time() - began,
        columns=member.columns,
        reads=reads,
        members=members,
        role="map",
        code=code_of([function]),
    )
    record = session.keep(name, outcome_of(data, record, oof, test, [packed]))
    if record.score is not None:
        log.info("%s: %s %.5f, from %.5f", name, data.metric.name, record.score, member.score)
    return record
